// Which memory steps touch, and so which may run at once.

#ifndef RNNC_CODEGEN_THREADS_DEPENDENCE_H
#define RNNC_CODEGEN_THREADS_DEPENDENCE_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// The buffers of a step and of all that it contains.
struct BufferUse {
  BufferUse() = default;
  explicit BufferUse(Step &step) { add(step); }
  void add(Step &step);

  /// Whether the order of two steps matters. Two steps of a block that write to
  /// one buffer fill different parts of a concatenation; `inBlock` says so.
  bool conflictsWith(const BufferUse &other, bool inBlock) const;

  SmallPtrSet<Buffer *, 8> read, written;
  /// Whether indices from memory decide where it reads or writes.
  bool isIndexed = false;
};

/// One array of a kernel, with the extent of each of its axes.
struct KernelArray {
  const Ref &ref;
  Shape extents;
  bool isWritten;
};
void forEachArray(Kernel &kernel,
                  function_ref<void(const KernelArray &)> visit);

/// Sees the buffer as `rows` rows of `stride` elements, over and over. Says if
/// the array lies within the first of those rows. It is known to be in bounds
/// when it is moved on to any of the others.
bool staysInRow(const KernelArray &array, const Extent &stride,
                const Extent &rows);

} // namespace rnnc

#endif // RNNC_CODEGEN_THREADS_DEPENDENCE_H
