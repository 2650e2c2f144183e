// After a stride, the number of frames in a chunk depends on the state. Arrays
// then have room for the most that can arrive, and a scalar counts them.

#include "ir/dialect/Integer.h"
#include "passes/stream/Streamer.h"

namespace rnnc {

Value Streamer::getCount(const Clock &clock) {
  return clock.count ? clock.count : b.scalar(clock.capacity);
}

/// For each frame of a chunk, a number that is positive unless it is junk.
Value Streamer::getIsReal(const Clock &clock, int64_t lead) {
  const Extent extent = clock.capacity + lead;
  const Value end = b.apply<arith::AddIOp>({clock.count, b.scalar(lead)});
  return b.apply<arith::SubIOp>(
      {b.broadcast(end, extent), b.iota(extent, b.getI64Type())});
}

/// `chosen` where the integer condition, which is broadcast, is positive.
Value Streamer::select(Value condition, Value chosen, Value otherwise) {
  return b.map({b.broadcast(condition, shapeOf(chosen)), chosen, otherwise},
               [](ImplicitLocOpBuilder &s, ValueRange x) {
                 return Integer(s, x[0]).is(Cmp::sgt, 0).select(x[1], x[2]);
               });
}

Value Streamer::zeroJunk(const Track &track) {
  if (!track.clock.count)
    return track.chunk;
  const Value isReal = b.reshape(
      b.insertAxis(getIsReal(track.clock, track.lead), 0, track.outer),
      track.getChunkExtent());
  return select(b.spreadAlong(isReal, track.axis, shapeOf(track.chunk)),
                track.chunk, b.zeros(typeOf(track.chunk)));
}

/// `count` frames from position `start + offset`. Those past the end are junk.
Value Streamer::readFrames(Value array, unsigned axis, Value start,
                           const Extent &offset, const Extent &count) {
  const Value first = b.apply<arith::AddIOp>({start, b.scalar(offset)});
  const Value last = b.scalar(shapeOf(array)[axis] - 1);
  const Value positions = b.apply<arith::AddIOp>(
      {b.broadcast(first, count), b.iota(count, b.getI64Type())});
  const Value inside =
      b.apply<arith::MinSIOp>({positions, b.broadcast(last, count)});
  return b.moveAxis(b.gather(b.moveAxis(array, axis, 0), inside), 0, axis);
}

/// Makes the clock count every `stride`th frame, from frame `delay` of the
/// stream on. Returns how many frames of the chunk come before the first such.
Value Streamer::divide(Clock &clock, int64_t stride, int64_t delay) {
  const Value wait = addScalarState(delay), arrived = clock.count;
  clock.count =
      b.map({arrived, wait}, [&](ImplicitLocOpBuilder &s, ValueRange x) {
        const Integer due = (Integer(s, x[0]) - x[1]).apply<arith::MaxSIOp>(0);
        return (due + (stride - 1)).apply<arith::DivSIOp>(stride);
      });
  closeState(wait, b.map({arrived, wait, clock.count},
                         [&](ImplicitLocOpBuilder &s, ValueRange x) {
                           return Integer(s, x[2]) * stride + x[1] - x[0];
                         }));
  return wait;
}

void Streamer::multiply(Clock &clock, const Extent &factor) {
  clock.total *= factor;
  clock.capacity *= factor;
  if (clock.count && factor != 1)
    clock.count = b.apply<arith::MulIOp>({clock.count, b.scalar(factor)});
}

} // namespace rnnc
