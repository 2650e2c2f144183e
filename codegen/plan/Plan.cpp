#include "codegen/plan/Plan.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

namespace rnnc {

bool isKnownOnEntry(const Extent &extent) {
  bool isKnown = true;
  extent.forEachSymbol([&](StringRef name) { isKnown &= !isStepSymbol(name); });
  return isKnown;
}

Ref Ref::at(const Extent &position) const {
  Ref row = advance(0, position);
  row.layout.strides.erase(row.layout.strides.begin());
  return row;
}

Ref Ref::advance(unsigned axis, const Extent &count) const {
  Ref moved = *this;
  moved.layout.offset += layout.strides[axis] * count;
  return moved;
}

Ref Ref::withLeadingAxis(const Extent &stride) const {
  Ref stacked = *this;
  stacked.layout.strides.insert(stacked.layout.strides.begin(), stride);
  return stacked;
}

Kernel Kernel::copy(ArrayRef<Extent> shape, const Ref &from, const Ref &to) {
  Kernel kernel{Shape(shape), 1};
  kernel.inputs.push_back({0, from});
  kernel.outputs.push_back({0, to});
  return kernel;
}

void Kernel::forEachRef(function_ref<void(Ref &)> visit) {
  for (Sum &sum : sums) {
    for (Term &term : sum.terms) {
      for (Ref *ref :
           {&term.lhs, &term.rhs, &term.lhsScale, &term.rhsScale, &term.early})
        if (*ref)
          visit(*ref);
    }
    if (sum.init)
      visit(sum.init);
  }
  for (Transfer &transfer : llvm::concat<Transfer>(inputs, outputs))
    visit(transfer.ref);
}

void Step::forEachBody(function_ref<void(Steps &)> visit) {
  this->visit(llvm::makeVisitor(
      [&](Branch &branch) { visit(branch.then), visit(branch.otherwise); },
      [](Kernel &) {}, [](Let &) {}, [](Write &) {}, [](Sort &) {},
      [](Quantize &) {}, [&](auto &step) { visit(step.body); }));
}

void Step::forEachRef(function_ref<void(Ref &)> visit) {
  this->visit(llvm::makeVisitor(
      [&](Kernel &kernel) { kernel.forEachRef(visit); },
      [&](While &loop) { visit(loop.guard); },
      [&](Read &read) { visit(read.source); },
      [&](Write &write) { visit(write.target); },
      [&](Team &team) { visit(team.pool); },
      [&](Branch &branch) { visit(branch.condition); },
      [&](Sort &sort) { visit(sort.keys), visit(sort.order); },
      [&](Quantize &row) {
        visit(row.source), visit(row.target), visit(row.scale);
        if (row.shifts)
          visit(row.shifts);
      },
      [](auto &) {}));
}

void Step::walk(function_ref<void(Step &)> visit) {
  visit(*this);
  forEachBody([&](Steps &body) {
    for (Step &inner : body)
      inner.walk(visit);
  });
}

SmallVector<Kernel *> Step::getSlices() {
  SmallVector<Kernel *> slices{getIf<Kernel>()};
  if (auto *phase = getIf<Phase>())
    for (Step &part : phase->body)
      if (Steps &body = part.getIf<Group>()->body; body.size() == 1)
        slices.push_back(body[0].getIf<Kernel>());
  llvm::erase(slices, nullptr);
  return slices;
}

Ref Plan::allocate(Type element, ArrayRef<Extent> shape) {
  return {addBuffer({Buffer::Kind::Workspace, element, Shape(shape)}),
          Layout::rowMajor(shape)};
}

Extent Plan::getWorkspaceBytes() const {
  Extent total;
  for (ArrayRef<Buffer *> slot : slots) {
    Extent size;
    // A maximum of many cannot prove that it covers each, and would nest again.
    llvm::StringSet<> seen;
    for (const Buffer *buffer : slot) {
      Extent bytes = buffer->getElementBytes();
      for (const Extent &extent : buffer->shape)
        bytes *= Extent::max(extent, 0);
      if (bytes.isStatic() || seen.insert(bytes.str()).second)
        size = Extent::max(size, bytes + buffer->offset);
    }
    total += size.ceilDiv(kBufferAlignment) * kBufferAlignment;
  }
  // The caller's pointer may have any alignment.
  return total == 0 ? 1 : total + kBufferAlignment;
}

} // namespace rnnc
