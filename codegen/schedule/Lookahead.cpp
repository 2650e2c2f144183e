#include "codegen/schedule/Lookahead.h"

#include "codegen/schedule/Schedule.h"

namespace rnnc {

/// A scan does half a step's products in vain, which a short one cannot repay.
constexpr int64_t kFewestStepsAhead = 4;

Ref getAtNextStep(const Ref &carried, const Kernel &kernel) {
  Ref next = carried;
  next.layout.offset = carried.layout.offset.substitute(
      *kernel.parity.trySymbol(), 1 - kernel.parity);
  return next;
}

bool feedsItself(const Kernel &kernel, const Kernel::Term &term) {
  if (kernel.stepsDone == 0 || kernel.shape.empty() || term.depth.size() != 1 ||
      term.depth[0] != kernel.shape.back() || term.lhsScale ||
      !isPackable(term.rhs, kernel.shape, term.depth) ||
      !term.lhs.buffer->element.isF32())
    return false;
  Ref next = getAtNextStep(term.lhs, kernel);
  Shape &strides = next.layout.strides;
  if (next == term.lhs || strides[strides.size() - 2] != 0)
    return false;
  strides.erase(strides.end() - 2);
  return llvm::any_of(kernel.outputs, [&](const Kernel::Transfer &output) {
    for (auto [extent, a, b] :
         llvm::zip(kernel.shape, strides, output.ref.layout.strides))
      if (extent != 1 && a != b)
        return false;
    return output.ref.buffer == next.buffer &&
           output.ref.layout.offset == next.layout.offset;
  });
}

/// Whether the step may store to the buffer.
static bool storesTo(Step &step, const Buffer *buffer) {
  bool found = false;
  step.walk([&](Step &inner) {
    if (auto *kernel = inner.getIf<Kernel>())
      for (const Kernel::Transfer &output : kernel->outputs)
        found |= output.ref.buffer == buffer;
    else
      inner.forEachRef([&](Ref &ref) { found |= ref.buffer == buffer; });
  });
  return found;
}

static void offerInCell(Plan &plan, Steps &cell, Kernel &kernel,
                        const Target &target, const LetLimits &limits) {
  SmallVector<Kernel::Term *> terms;
  int64_t bytes = 0;
  for (Kernel::Sum &sum : kernel.sums) {
    for (Kernel::Term &term : sum.terms) {
      // Nothing may change the state afterwards, as a finished sequence does.
      if (!feedsItself(kernel, term) || llvm::count_if(cell, [&](Step &step) {
                                          return storesTo(step,
                                                          term.lhs.buffer);
                                        }) != 1)
        continue;
      terms.push_back(&term);
      bytes += (term.depth[0] * term.depth[0]).getStatic() *
               term.rhs.buffer->getElementBytes();
    }
  }
  if (bytes <= target.l1Bytes)
    return;
  // The terms of one row lie side by side, behind one pointer.
  Shape shape = kernel.shape;
  shape.back() *= static_cast<int64_t>(terms.size());
  // A thread's share of a batch is not known on entry, but the batch is.
  Ref early = plan.allocate(terms[0]->lhs.buffer->element, limits.bound(shape));
  for (Kernel::Term *term : terms) {
    term->early = early;
    early.layout.offset += kernel.shape.back();
  }
}

static void offerInSteps(Plan &plan, Steps &steps, const Target &target,
                         LetLimits &limits) {
  for (Step &step : steps) {
    limits.note(step);
    step.forEachBody(
        [&](Steps &body) { offerInSteps(plan, body, target, limits); });
    if (auto *loop = step.getIf<Loop>();
        loop && loop->count.staticOr(kFewestStepsAhead) >= kFewestStepsAhead)
      for (Step &inner : loop->body)
        for (Kernel *kernel : inner.getSlices())
          offerInCell(plan, loop->body, *kernel, target, limits);
  }
}

void offerLookahead(Plan &plan, const Target &target) {
  LetLimits limits;
  if (!target.isMicrocontroller)
    for (Steps *steps : {&plan.steps, &plan.emptyChunk})
      offerInSteps(plan, *steps, target, limits);
}

} // namespace rnnc
