// Broadcasts that only the run can tell. An axis of extent `n` is read with the
// step `min(1, n - 1)`, so its one element is repeated if it has no more.

#ifndef RNNC_IR_DIALECT_REPEATS_H
#define RNNC_IR_DIALECT_REPEATS_H

#include "ir/extent/Extent.h"

namespace rnnc {

/// On an `rnn.require at_most 1, DIM`: the extent that the dim takes if the
/// caller leaves it 0. It is the only one at which no axis is repeated.
constexpr llvm::StringLiteral kDefaultExtentAttr = "default_extent";

inline Extent getRepeatStep(const Extent &extent) {
  return Extent::min(extent - 1, 1);
}

/// Whether a step depends on the call, but is 1 for long axes. This is for
/// choosing the faster of two right ways, and proves nothing.
inline bool isRepeatStep(const Extent &step) {
  return !step.isStatic() &&
         step.substitute([](StringRef) { return Extent(1 << 16); }) == 1;
}

} // namespace rnnc

#endif // RNNC_IR_DIALECT_REPEATS_H
