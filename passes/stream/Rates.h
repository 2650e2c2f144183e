// Counts of frames, as functions of the length of the input.
//
// After strides and repeats, such a count is a line with a ripple on it that
// repeats itself. So one period of values tells all about it, exactly, where a
// symbolic proof would give up.

#ifndef RNNC_PASSES_STREAM_RATES_H
#define RNNC_PASSES_STREAM_RATES_H

#include "ir/extent/Extent.h"

namespace rnnc {

/// The symbol for the length of a whole sequence, where that is not a number.
/// No dim can have this name, and none of the rewritten model may mention it.
constexpr StringLiteral kLength = "$length";

/// What the extent is for all long sequences: `max(length - 4, 0)` settles to
/// `length - 4`.
Extent settle(const Extent &extent);

/// The count for a sequence of this length. Any other symbol is taken as 1.
int64_t countAt(const Extent &count, int64_t length);

/// So many more steps of input always give so many more frames.
struct Rate {
  int64_t steps, frames;

  /// The frames of so many steps, rounded down, as if they came evenly.
  Extent getShare(const Extent &length) const {
    return (length * frames).floorDiv(steps);
  }
};
/// The period of a count. None if it is too long to go through, or if the count
/// depends on more than the length.
std::optional<Rate> findRate(const Extent &count);

struct Ripple {
  int64_t low, high;
};
/// The least and the most that an extent is for long sequences whose length is
/// a multiple of `grain`. None unless it has a period, over which it stays put.
std::optional<Ripple> findRipple(const Extent &extent, int64_t grain = 1);

/// The fewest steps by which the input must go on, for `arrived` to reach what
/// `wanted` was at its end. This holds for any length from `least` on.
std::optional<int64_t> findWait(const Extent &arrived, const Extent &wanted,
                                int64_t least);

/// The least length, from 1 on, at which a count that grows is not negative.
int64_t findLeastLength(const Extent &count);

} // namespace rnnc

#endif // RNNC_PASSES_STREAM_RATES_H
