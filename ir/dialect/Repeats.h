// Broadcasts of an axis whose extent `n` is 1 in some calls only. A view reads
// it with the step `min(1, n - 1)`: 0 repeats its one element, and 1 walks it.

#ifndef RNNC_IR_DIALECT_REPEATS_H
#define RNNC_IR_DIALECT_REPEATS_H

#include "ir/extent/Extent.h"

namespace rnnc {

/// An attribute of `rnn.require at_most 1, DIM`: the extent that the dim takes
/// if the caller leaves it 0. It is the only extent that needs no broadcast.
constexpr llvm::StringLiteral kDefaultExtentAttr = "default_extent";

inline Extent getRepeatStep(const Extent &extent) {
  return Extent::min(extent - 1, 1);
}

/// Whether the step looks like one from `getRepeatStep`. This is a guess, fit
/// only for choosing the faster of two correct ways.
inline bool isRepeatStep(const Extent &step) {
  return !step.isStatic() &&
         step.substitute([](StringRef) { return Extent(1 << 16); }) == 1;
}

} // namespace rnnc

#endif // RNNC_IR_DIALECT_REPEATS_H
