// A history keeps the last frames of earlier chunks. A short one is copied in
// front of each chunk. A long one, of which a call reads little, is a ring: a
// call overwrites the oldest frames, and leaves the others where they are.

#include "ir/dialect/External.h"
#include "ir/dialect/Integer.h"
#include "passes/stream/Streamer.h"

namespace rnnc {

/// Compares rough counts of cycles: for two copies of the whole history, and
/// for going row by row through what is read and written.
static bool isRingFaster(const Track &track, int64_t size, int64_t runs) {
  constexpr int64_t kBytesPerCycle = 32, kCyclesPerRow = 2, kCyclesPerRun = 40;
  constexpr int64_t kTypicalChunk = 16;
  const ArrayType row = getResizedType(track.chunk, track.axis, 1);
  const int64_t bytes =
      row.getNumElements().staticOr(0) * row.getElementBytes();
  const int64_t rows =
      std::min(size, track.clock.capacity.staticOr(kTypicalChunk));
  return runs > 0 &&
         (runs + 1) * (kCyclesPerRun +
                       rows * (kCyclesPerRow + bytes / kBytesPerCycle)) <
             2 * size * bytes / kBytesPerCycle;
}

/// Where a ring holds the frames at these positions, counted from its oldest.
static Value findSlots(ArrayBuilder &b, Value head, Value positions,
                       int64_t size) {
  return b.map({b.broadcast(head, shapeOf(positions)), positions},
               [&](ImplicitLocOpBuilder &s, ValueRange x) {
                 const Integer slot = Integer(s, x[0]) + x[1];
                 return slot.is(Cmp::slt, size).select(slot, slot - size);
               });
}

/// `count` positions from `first` on. No chunk has more than an i32 can count.
static Value countFrom(ArrayBuilder &b, Value first, const Extent &count) {
  const Type i32 = b.getI32Type();
  return b.map({b.broadcast(first, count), b.iota(count, i32)},
               [&](ImplicitLocOpBuilder &s, ValueRange x) {
                 return Integer(s, x[1]) +
                        arith::TruncIOp::create(s, i32, x[0]).getResult();
               });
}

bool Streamer::isRing(Value array) const {
  const auto *entry = histories.find(array);
  return entry != histories.end() && entry->second.head;
}

/// The frames at some positions, with time as the first axis. A position past
/// the end gives junk.
Value Streamer::readRows(Value array, unsigned axis, Value positions) {
  auto clamp = [&](int64_t first, const Extent &count) {
    const Value last = b.extents(count - 1, ArrayType::get({}, b.getI32Type()));
    return b.map({positions, b.broadcast(last, shapeOf(positions))},
                 [&](ImplicitLocOpBuilder &s, ValueRange x) {
                   return (Integer(s, x[0]) - first).max(0).min(x[1]);
                 });
  };
  if (!isRing(array))
    return b.gather(b.moveAxis(array, axis, 0), clamp(0, shapeOf(array)[axis]),
                    /*inRange=*/true);
  const History ring = histories.lookup(array);
  const Value recent = clamp(ring.size, shapeOf(ring.chunk)[axis]);
  const Value earlier = b.gather(
      ring.state, findSlots(b, ring.head, clamp(0, ring.size), ring.size),
      /*inRange=*/true);
  const Value isRecent =
      b.map(positions, [&](ImplicitLocOpBuilder &s, ValueRange x) {
        return Integer(s, x[0]) - (ring.size - 1);
      });
  return select(b.spreadAlong(isRecent, 0, shapeOf(earlier)),
                readRows(ring.chunk, axis, recent), earlier);
}

/// `count` frames from the position `offset`, plus `start` unless that is null.
/// They must lie within the array, unless it is a ring.
Value Streamer::readFrames(Value array, unsigned axis, Value start,
                           const Extent &offset, const Extent &count) {
  const Value first = start ? b.apply<arith::AddIOp>({start, b.scalar(offset)})
                            : b.scalar(offset);
  if (isRing(array) && start)
    return b.moveAxis(readRows(array, axis, countFrom(b, first, count)), 0,
                      axis);
  if (isRing(array)) {
    const History ring = histories.lookup(array);
    const Extent old = Extent::min(Extent::max(ring.size - offset, 0), count);
    SmallVector<Value, 2> parts;
    if (old != 0)
      parts.push_back(
          b.gather(ring.state,
                   findSlots(b, ring.head, countFrom(b, first, old), ring.size),
                   /*inRange=*/true));
    if (old != count)
      parts.push_back(b.moveAxis(readFrames(ring.chunk, axis, {},
                                            Extent::max(offset - ring.size, 0),
                                            count - old),
                                 axis, 0));
    return b.moveAxis(b.concat(parts, 0), 0, axis);
  }
  if (!start)
    return b.slice(array, axis, offset, count);

  // A gather of one row, from a view whose rows are all the possible runs.
  Access runs = Access::identity(rankOf(array));
  runs.steps.insert(runs.steps.begin(), runs.steps[axis]);
  Shape shape(getResizedType(array, axis, count).getShape());
  shape.insert(shape.begin(), shapeOf(array)[axis] - count + 1);
  return b.gather(b.view(array, runs, shape), first, /*inRange=*/true);
}

FailureOr<Value> Streamer::prependRing(Operation *op, const Track &track,
                                       HistoryUse use) {
  const unsigned axis = track.axis;
  const FailureOr<Value> state =
      openState(op, b.moveAxis(use.initial, axis, 0));
  if (failed(state))
    return failure();
  const Type i32 = b.getI32Type();
  History ring{track.chunk, axis, use.size, *state,
               addState(ArrayType::get({}, i32), {})};

  // Unless some reader needs all of this, `readFrames` goes around it.
  const Value inOrder = b.gather(
      ring.state, findSlots(b, ring.head, b.iota(use.size, i32), use.size),
      /*inRange=*/true);
  const Value joined =
      b.concat({b.moveAxis(inOrder, 0, axis), track.chunk}, axis);
  histories[joined] = ring;

  const Clock &clock = track.clock;
  const Value head = b.map(
      {ring.head, getCount(clock)}, [&](ImplicitLocOpBuilder &s, ValueRange x) {
        const Integer from(s, arith::ExtSIOp::create(s, s.getI64Type(), x[0]));
        return arith::TruncIOp::create(
            s, i32, (from + x[1]).apply<arith::RemSIOp>(use.size));
      });
  // If fewer frames came than this, some are written back as they were.
  const Extent count = Extent::min(clock.capacity, use.size);
  const Value newest =
      clock.count
          ? readFrames(joined, axis, clock.count, use.size - count, count)
          : readFrames(track.chunk, axis, {}, clock.capacity - count, count);
  const Value slots = findSlots(
      b, head, countFrom(b, b.scalar(use.size - count), count), use.size);
  ring.next = b.scatter(ring.state, b.moveAxis(newest, axis, 0), slots,
                        std::nullopt, /*inRange=*/true);
  histories[joined] = ring;
  // The name lets a stream that was saved with a plain history be loaded.
  closeState(ring.state, ring.next, "found_ring" + Twine(axis) + "_");
  closeState(ring.head, head, "head_");
  return joined;
}

/// The chunk, with the last frames of earlier chunks in front, which a new
/// state holds. Read it with `readFrames`.
FailureOr<Value> Streamer::prependHistory(Operation *op, const Track &track,
                                          HistoryUse use) {
  const unsigned axis = track.axis;
  auto zeros = [&](int64_t count) {
    return b.zeros(getResizedType(track.chunk, axis, count));
  };
  if (use.size == 0 && (use.spare <= 0 || isRing(track.chunk)))
    return track.chunk;
  SmallVector<Value, 3> parts{track.chunk,
                              zeros(std::max<int64_t>(use.spare, 0))};
  if (use.size == 0)
    return b.concat(parts, axis);

  if (!use.initial)
    use.initial = zeros(use.size);
  // A plain history in front of a ring would copy the ring.
  if (!carried.contains(use.initial) && !answers.contains(use.initial) &&
      !isExternal(use.initial) &&
      (isRingFaster(track, use.size, use.runs) ||
       (use.runs && isRing(track.chunk))))
    return prependRing(op, track, use);

  const FailureOr<Value> state = openState(op, use.initial);
  if (failed(state))
    return failure();
  parts.insert(parts.begin(), *state);
  const Value joined = b.concat(parts, axis);
  const Clock &clock = track.clock;
  const Value next = readFrames(joined, axis, clock.count,
                                clock.count ? 0 : clock.capacity, use.size);
  histories[joined] = {track.chunk, axis, use.size, *state, Value(), next};
  closeState(*state, next);
  return joined;
}

/// A ring can be written in place only after it has been read.
void Streamer::writeRingsLast() {
  for (const History &ring : llvm::make_second_range(histories)) {
    if (!ring.head)
      continue;
    Operation *update = ring.next.getDefiningOp();
    for (Operation *user : llvm::to_vector(ring.state.getUsers()))
      if (Operation *reader = model.front().findAncestorOpInBlock(*user);
          reader && update->isBeforeInBlock(reader))
        update->moveAfter(reader);
  }
}

} // namespace rnnc
