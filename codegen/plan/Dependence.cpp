#include "codegen/plan/Dependence.h"

#include "runtime/rnnc_runtime.h"

namespace rnnc {

static void forEachUse(Kernel &kernel,
                       function_ref<void(const ArrayUse &)> visit) {
  const auto terms = getTerms(kernel);
  kernel.forEachRef([&](Ref &ref) {
    ArrayUse array{ref, kernel.shape, false};
    for (const Kernel::Transfer &output : kernel.outputs)
      array.isWritten |= &ref == &output.ref;
    for (const Kernel::Fold &fold : kernel.folds)
      array.isWritten |= &ref == &fold.ref;
    for (const Kernel::Term &term : terms) {
      array.isWritten |= &ref == &term.headStart;
      if (&ref == &term.lhs || &ref == &term.rhs)
        llvm::append_range(array.extents, term.depth);
    }
    visit(array);
  });
}

static void forEachUse(Transform &transform,
                       function_ref<void(const ArrayUse &)> visit) {
  const bool isInverse = transform.isInverse, isReal = transform.isReal;
  Shape signal = transform.frames, spectrum = transform.frames;
  signal.append({transform.length, isReal ? 1 : 2});
  spectrum.append({isReal ? transform.length.floorDiv(2) + 1 : transform.length,
                   transform.givesPower ? 1 : 2});
  visit({transform.input, isInverse ? spectrum : signal, false});
  visit({transform.output, isInverse ? signal : spectrum, true});
  if (transform.window)
    visit({transform.window, signal, false});
  if (transform.scratch)
    visit({transform.scratch, transform.scratch.buffer->shape, true});
  if (transform.table)
    visit({transform.table, transform.table.buffer->shape, false});
}

void forEachUse(Step &step, function_ref<void(const ArrayUse &)> visit) {
  step.visit(llvm::makeVisitor(
      [&](Kernel &kernel) { forEachUse(kernel, visit); },
      [&](Transform &transform) { forEachUse(transform, visit); },
      [&](Write &write) { visit({write.target, {}, true}); },
      [&](Sort &sort) {
        visit({sort.keys, {sort.count}, false});
        visit({sort.order, {sort.count}, true});
      },
      [&](Quantize &row) {
        visit({row.source, {row.count}, false});
        if (row.shifts)
          visit({row.shifts, {row.count}, false});
        visit({row.target, {row.target.buffer->shape.back()}, true});
        if (row.scale)
          visit({row.scale, {}, true});
      },
      [&](Upload &upload) { visit({upload.target, {}, true}); },
      // The steps inside it are what use its carries and lengths.
      [](Scan &) {},
      [&](auto &) {
        step.forEachRef([&](Ref &ref) { visit({ref, {}, false}); });
      }));
}

bool canFail(Step &step) {
  auto *compare = step.getIf<Compare>();
  auto *kernel = step.getIf<Kernel>();
  auto *read = step.getIf<Read>();
  return (read && read->status) || (compare && compare->status) ||
         (kernel && kernel->inFixedPoint);
}

void Effects::add(Step &step) {
  step.walk([&](Step &inner) {
    forEachUse(inner, [&](const ArrayUse &array) {
      (array.isWritten ? written : read).insert(array.ref.buffer);
    });
    if (auto *index = inner.getIf<Read>())
      isIndexed |= index->status != RNNC_ERROR_LENGTH;
    mayFail |= canFail(inner);
    readsStatus |= inner.stopsByItself();
  });
}

bool Effects::conflictsWith(const Effects &other, bool writeApart) const {
  auto meet = [](const auto &a, const auto &b) {
    return llvm::any_of(a, [&](Buffer *buffer) { return b.contains(buffer); });
  };
  return meet(written, other.read) || meet(read, other.written) ||
         (!writeApart && meet(written, other.written));
}

bool areSameElements(const ArrayUse &a, const ArrayUse &b) {
  return a.extents == b.extents && a.ref.layout.offset == b.ref.layout.offset &&
         llvm::all_of(llvm::seq(a.extents.size()), [&](size_t axis) {
           return a.extents[axis] == 1 ||
                  a.ref.layout.strides[axis] == b.ref.layout.strides[axis];
         });
}

bool copiesOntoItself(Step &step) {
  auto *copy = step.getIf<Kernel>();
  if (!copy || copy->numValues != 1 || copy->inputs.size() != 1 ||
      copy->outputs.size() != 1)
    return false;
  const Ref &from = copy->inputs[0].ref, &to = copy->outputs[0].ref;
  const bool isOneState = from.buffer->kind == Buffer::Kind::State &&
                          to.buffer->kind == Buffer::Kind::State &&
                          from.buffer->index == to.buffer->index;
  return (from.buffer == to.buffer || isOneState) &&
         areSameElements({from, copy->shape, false}, {to, copy->shape, true});
}

/// Whether the step runs once, and for one position after another.
static bool goesByPosition(Step &step) {
  if (auto *channels = step.getIf<Channels>())
    return llvm::all_of(channels->body, goesByPosition);
  return step.getIf<Kernel>();
}

static bool canOverwrite(Step &outer, const Buffer *before, const Buffer *after,
                         bool &isOverwritten) {
  if (auto *group = outer.getIf<Group>())
    return llvm::all_of(group->body, [&](Step &step) {
      return canOverwrite(step, before, after, isOverwritten);
    });
  bool isSafe = true;
  SmallVector<ArrayUse, 2> reads, writes;
  outer.walk([&](Step &step) {
    forEachUse(step, [&](const ArrayUse &array) {
      if (array.ref.buffer == after && array.isWritten)
        writes.push_back(array);
      if (array.ref.buffer == before)
        reads.push_back(array), isSafe &= !isOverwritten;
    });
    isOverwritten |= !writes.empty();
  });
  for (const ArrayUse &read : reads)
    for (const ArrayUse &write : writes)
      isSafe &= goesByPosition(outer) && areSameElements(read, write);
  return isSafe;
}

bool canOverwrite(Steps &steps, const Buffer *before, const Buffer *after) {
  bool isOverwritten = false;
  return llvm::all_of(steps, [&](Step &step) {
    return canOverwrite(step, before, after, isOverwritten);
  });
}

bool staysInRow(const ArrayUse &array, const Extent &stride,
                const Extent &rows) {
  const Extent period = stride * rows;
  if (period == product(array.ref.buffer->shape))
    return true;
  if (stride.staticOr(0) <= 0)
    return false;

  const Layout &layout = array.ref.layout;
  for (const Extent::Term &term : layout.offset.getTerms())
    if (!Extent::fromTerm(term).exactDiv(period))
      return false;
  Extent start = layout.offset.getConstantTerm();
  if (period.isStatic())
    start = start.mod(period);
  int64_t low = start.getStatic(), high = low;
  for (auto [extent, step] : llvm::zip(array.extents, layout.strides)) {
    if (extent == 1 || step == 0 || step.exactDiv(period))
      continue;
    const Extent span = step * (extent - 1);
    if (!span.isStatic())
      return false;
    (span.getStatic() < 0 ? low : high) += span.getStatic();
  }
  return low >= 0 && high < stride.getStatic();
}

} // namespace rnnc
