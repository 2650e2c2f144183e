#include "codegen/threads/Dependence.h"

#include "runtime/rnnc_runtime.h"

namespace rnnc {

void forEachArray(Kernel &kernel,
                  function_ref<void(const KernelArray &)> visit) {
  kernel.forEachRef([&](Ref &ref) {
    KernelArray array{ref, kernel.shape, false};
    for (const Kernel::Transfer &output : kernel.outputs)
      array.isWritten |= &ref == &output.ref;
    for (const Kernel::Sum &sum : kernel.sums)
      for (const Kernel::Term &term : sum.terms)
        if (&ref == &term.lhs || &ref == &term.rhs)
          llvm::append_range(array.extents, term.depth);
    visit(array);
  });
}

void BufferUse::add(Step &step) {
  step.walk([&](Step &inner) {
    if (auto *kernel = inner.getIf<Kernel>())
      return forEachArray(*kernel, [&](const KernelArray &array) {
        (array.isWritten ? written : read).insert(array.ref.buffer);
      });
    if (auto *write = inner.getIf<Write>()) {
      written.insert(write->target.buffer);
      return;
    }
    if (auto *sort = inner.getIf<Sort>())
      written.insert(sort->order.buffer);
    if (auto *index = inner.getIf<Read>())
      isIndexed |= index->status == RNNC_ERROR_INDEX;
    inner.forEachRef([&](Ref &ref) { read.insert(ref.buffer); });
  });
}

bool BufferUse::conflictsWith(const BufferUse &other, bool inBlock) const {
  auto meet = [](const auto &a, const auto &b) {
    return llvm::any_of(a, [&](Buffer *buffer) { return b.contains(buffer); });
  };
  const bool writesApart = inBlock && !isIndexed && !other.isIndexed;
  return meet(written, other.read) || meet(read, other.written) ||
         (!writesApart && meet(written, other.written));
}

bool staysInRow(const KernelArray &array, const Extent &stride,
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
