// Joins overlapping frames into one signal.

#ifndef RNNC_IR_DIALECT_OVERLAPADD_H
#define RNNC_IR_DIALECT_OVERLAPADD_H

#include "ir/dialect/ArrayBuilder.h"

namespace rnnc {

/// Turns `frames[..., frame, tap]` into `signal[..., sample]`, where each
/// element is added at `frame * hop + tap`. Gives `length` samples from `start`
/// on, which may reach less than one hop beyond the last frame.
///
/// Each hop of the signal is the sum of a window that slides over the frames,
/// so nothing is scattered, and it streams as a convolution does.
Value overlapAndAdd(ArrayBuilder &b, Value frames, int64_t hop,
                    const Extent &start, const Extent &length);

/// Joins `before` and `after` zeros to the ends of an axis.
Value padWithZeros(ArrayBuilder &b, Value x, unsigned axis,
                   const Extent &before, const Extent &after);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_OVERLAPADD_H
