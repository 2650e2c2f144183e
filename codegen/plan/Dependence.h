// Which memory steps touch, and so which of them may run at once, on the
// threads of a CPU or in one launch of a GPU.

#ifndef RNNC_CODEGEN_PLAN_DEPENDENCE_H
#define RNNC_CODEGEN_PLAN_DEPENDENCE_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// One array of a step, with the extent of each of its axes.
struct ArrayUse {
  const Ref &ref;
  Shape extents;
  bool isWritten;
};
/// Visits what the step itself reads and writes, but not those inside it.
void forEachUse(Step &step, function_ref<void(const ArrayUse &)> visit);

/// Whether the step itself makes a check that can fail the call.
bool canFail(Step &step);

/// What some steps, and all that they contain, do to memory.
struct Effects {
  Effects() = default;
  explicit Effects(Step &step) { add(step); }
  void add(Step &step);

  /// Whether the order of the two matters. Two operations of a model that write
  /// to one buffer fill different parts of it, such as those of a
  /// concatenation. Where the caller knows that, `writeApart` says so.
  bool conflictsWith(const Effects &other, bool writeApart) const;

  SmallPtrSet<Buffer *, 8> read, written;
  /// Whether indices from memory decide where they read or write.
  bool isIndexed = false;
  /// Whether they may record a failure, and whether they look for one.
  bool mayFail = false, readsStatus = false;
};

/// Whether the two have the same offset at each position. Their buffers may
/// differ.
bool areSameElements(const ArrayUse &a, const ArrayUse &b);

/// Whether the step is a copy that changes nothing. A state and its next value
/// may have become the same memory.
bool copiesOntoItself(Step &step);

/// The shape of one half of a carry.
inline ArrayRef<Extent> getCarryShape(const Ref &carry) {
  return ArrayRef(carry.buffer->shape).drop_front(carry.buffer->parity != 0);
}

/// Whether the steps may write `after` into the memory of `before`: each
/// element of that is read for the last time by the position that replaces it,
/// or earlier.
bool canOverwrite(Steps &steps, const Buffer *before, const Buffer *after);

/// Takes the buffer as `rows` rows of `stride` elements, repeated as often as
/// it takes, and says whether the array lies within the first row of each
/// repeat. The array must stay in bounds when it is moved on to any of the
/// other rows.
bool staysInRow(const ArrayUse &array, const Extent &stride,
                const Extent &rows);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_DEPENDENCE_H
