// Concatenations along time. Padding at the start is the initial value of a
// history. Padding at the end is written over the frames that follow the end of
// the sequence in `NAME_flush`. Without that function, nothing reads it.

#include "ir/dialect/Constant.h"
#include "ir/dialect/Integer.h"
#include "passes/stream/Streamer.h"

namespace rnnc {

/// How many frames at one end of `main` the padding at that end is made of.
FailureOr<int64_t> Streamer::findReach(ConcatOp op, ArrayRef<Value> parts,
                                       Value main, bool isAtEnd) {
  int64_t reach = 0;
  for (const Value part : parts) {
    const auto frames = BorderFrames::match(part, main, op.getAxis());
    if (!frames)
      continue;
    if ((frames->start < 0) != isAtEnd)
      return refuse(op) << "it pads one end of the sequence with the other";
    reach = std::max(reach, frames->reach);
    settleByPadding(part);
  }
  if (reach)
    margins.push_back(find(main)->length - reach);
  return reach;
}

/// The padding at one end. `border` holds the frames of `main` at that end.
Value Streamer::joinPadding(ArrayRef<Value> parts, Value main, Value border) {
  const unsigned axis = find(main)->axis;
  return b.concat(
      llvm::map_to_vector(parts,
                          [&](Value part) {
                            const auto frames =
                                BorderFrames::match(part, main, axis);
                            if (!frames)
                              return part;
                            const Extent origin =
                                frames->start < 0 ? shapeOf(border)[axis] : 0;
                            return b.slice(border, axis, origin + frames->start,
                                           frames->count, frames->step);
                          }),
      axis);
}

LogicalResult Streamer::padEnd(ConcatOp op, Track &track, ArrayRef<Value> parts,
                               Value main) {
  const unsigned axis = track.axis;
  const FailureOr<int64_t> reach = findReach(op, parts, main, /*isAtEnd=*/true);
  if (failed(reach))
    return failure();
  const Track unpadded = track;
  Extent count;
  for (const Value part : parts)
    count += shapeOf(part)[axis];
  track.tail += settle(count);
  track.length += count;
  if (!flushes || parts.empty())
    return success();
  for (const Value part : parts)
    if (failed(expectTimeless(op, part)))
      return failure();

  // Zeros follow the padding, so that no infinity reaches a later layer.
  const Value end = findEnd(unpadded), paddedEnd = findEnd(track);
  const Extent period = track.getChunkPeriod();
  auto overwrite = [&](Value padding) {
    auto isBefore = [&](Value position) {
      return b.spreadAlong(getIsReal(position, period), axis, shapeOf(padding));
    };
    return select(isBefore(end), unpadded.chunk,
                  isZero(padding) ? padding
                                  : select(isBefore(paddedEnd), padding,
                                           b.zeros(typeOf(padding))));
  };
  if (const Value uniform =
          *reach ? Value() : stretch(b.concat(parts, axis), axis, period)) {
    track.chunk = overwrite(uniform);
    return success();
  }
  if (!settle(count).isStatic())
    return refuseFreeAxes(op, settle(count));
  const FailureOr<Value> joined = prependHistory(op, unpadded, {*reach});
  if (failed(joined))
    return failure();
  track.chunk = branch(
      getIsFlush(),
      [&] {
        const Value inside = b.apply<arith::MinSIOp>({end, b.scalar(period)});
        const Value padding = joinPadding(
            parts, main,
            *reach ? readFrames(*joined, axis, inside, 0, *reach) : Value());
        const Value positions =
            b.map(getIsReal(inside, period),
                  [](ImplicitLocOpBuilder &s, ValueRange x) {
                    return arith::TruncIOp::create(s, s.getI32Type(),
                                                   Integer(s, x[0]) * -1);
                  });
        return overwrite(
            b.moveAxis(readRows(padding, axis, positions), 0, axis));
      },
      unpadded.chunk);
  return success();
}

/// The padding is not known until `reach` frames have come. So all but the last
/// of those join it in the lead, and the lead arrives with that last one.
LogicalResult Streamer::padWithFirstFrames(ConcatOp op, Track &track,
                                           ArrayRef<Value> parts, Value main,
                                           int64_t reach) {
  for (const Value part : parts)
    if (failed(expectTimeless(op, part)))
      return failure();
  if (failed(delay(op, track, track.clock, /*lead=*/0)))
    return failure();
  const unsigned axis = track.axis;
  const int64_t held = reach - 1;
  const FailureOr<Value> joined = prependHistory(op, track, {held, held});
  if (failed(joined))
    return failure();
  Clock &clock = track.clock;
  Value wait;
  if (held) {
    clock.count = getCount(clock);
    wait = divide(clock, 1, held);
    clock.total -= held;
    track.frames -= held;
    track.chunk = readFrames(*joined, axis, wait, held, clock.capacity);
  }

  track.lead = held;
  for (const Value part : parts) {
    const Extent count = settle(shapeOf(part)[axis]);
    if (!count.isStatic())
      return refuseFreeAxes(op, count);
    track.lead += count.getStatic();
    track.length += count;
  }
  const FailureOr<Value> state =
      openState(op, b.zeros(getResizedType(track.chunk, axis, track.lead)));
  if (failed(state))
    return failure();
  const Value isFirst =
      b.apply<arith::SubIOp>({b.scalar(1), countEarlier(clock)});
  const Value lead = branch(
      isFirst,
      [&] {
        const Value first = readFrames(*joined, axis, wait, 0, reach);
        return b.concat(
            {joinPadding(parts, main, first), b.slice(first, axis, 0, held)},
            axis);
      },
      *state);
  track.chunk = b.concat({lead, track.chunk}, axis);
  track.isLeadLate = true;
  closeState(*state, readFrames(track.chunk, axis, clock.count,
                                clock.count ? 0 : clock.capacity, track.lead));
  return success();
}

/// How many runs of frames the readers of a padded array take from it, or 0 if
/// one of them needs all.
static int64_t countRunsOfUsers(Value padded, unsigned axis) {
  int64_t total = 0;
  for (Operation *user : padded.getUsers()) {
    int64_t runs = 0;
    if (AxisMark::find(user)) {
      runs = countRunsOfUsers(user->getResult(0), axis);
    } else if (auto view = dyn_cast<ViewOp>(user)) {
      const Access access = view.getAccess();
      if (const std::optional<unsigned> along =
              findTimeAxis(view, access, axis);
          along &&
          settle(shapeOf(view)[*along]) != settle(shapeOf(padded)[axis]))
        runs = countRuns(access, shapeOf(view), axis, *along);
    }
    if (runs == 0)
      return 0;
    total += runs;
  }
  return total;
}

LogicalResult Streamer::padStart(ConcatOp op, Track &track,
                                 ArrayRef<Value> parts, Value main) {
  const FailureOr<int64_t> reach =
      findReach(op, parts, main, /*isAtEnd=*/false);
  if (failed(reach) || parts.empty())
    return reach;
  if (*reach)
    return padWithFirstFrames(op, track, parts, main, *reach);

  const Value padding = b.concat(parts, track.axis);
  for (DenseSet<Value> *kind : {&answers, &carried})
    if (llvm::any_of(parts, [&](Value part) { return kind->contains(part); }))
      kind->insert(padding);
  const Extent count = shapeOf(padding)[track.axis];
  if (!count.isStatic())
    return refuseFreeAxes(op, count);
  const bool isShift = shifts.contains(main);
  const FailureOr<Value> joined =
      prependHistory(op, track,
                     {count.getStatic(), 0,
                      isShift ? 1 : countRunsOfUsers(op, track.axis), padding});
  if (failed(joined))
    return failure();
  track.length += count;
  if (!isShift) {
    track.chunk = *joined;
    track.lead += count.getStatic();
    return success();
  }
  // A cache of one frame that `--state` keeps is fed from `x[-1:]`.
  if (carried.contains(padding) && count == 1 && !track.clock.count)
    feedback.back().next =
        b.slice(track.chunk, track.axis, track.clock.capacity - 1, 1);
  track.chunk = readFrames(*joined, track.axis, {}, 0, track.getChunkPeriod());
  track.tail += count;
  return success();
}

/// Pre-emphasis is written `concat(x[:1], x[1:] - 0.97 * x[:-1])`. The track of
/// such a first part is that of all of `x`, so this makes
///
///   concat(x[:n], rest)   =>   select(position < n, x, concat(zeros, rest))
LogicalResult Streamer::restoreFirstFrames(ConcatOp op) {
  const Value first = op.getInputs().front();
  const Track *given = find(op.getInputs().back());
  const unsigned axis = op.getAxis();
  const int64_t count = settle(shapeOf(first)[axis]).getStatic();
  if (!given || given->axis != axis || given->outer != 1 ||
      settle(given->length) + count != settle(find(first)->length))
    return refuse(op) << "it puts the first frames before something other than "
                         "the rest of the sequence";
  Track paths[] = {*find(first), *given};
  auto &[all, rest] = paths;
  const FailureOr<Value> joined = prependHistory(op, rest, {count});
  if (failed(joined))
    return failure();
  rest.chunk = *joined;
  rest.lead += count;
  rest.length += count;
  if (failed(lineUp(op, paths, /*keepsLead=*/false)))
    return failure();
  const Value isFirst = getIsReal(
      b.apply<arith::SubIOp>({b.scalar(count), countEarlier(rest.clock)}),
      rest.getChunkPeriod());
  rest.chunk = select(b.spreadAlong(isFirst, axis, shapeOf(rest.chunk)),
                      all.chunk, rest.chunk);
  settleByPadding(first);
  tracks[op] = rest;
  return success();
}

LogicalResult Streamer::visitPadding(ConcatOp op) {
  const SmallVector<Value> parts(op.getInputs());
  auto isTimed = [&](Value part) { return find(part) != nullptr; };
  if (shifts.contains(parts.front()))
    return restoreFirstFrames(op);
  const Value *main = llvm::find_if(parts, isTimed);
  Track track = *find(*main);
  if (llvm::count_if(parts, isTimed) != 1 || track.outer != 1)
    return refuse(op) << "it joins sequences end to end, so it needs the "
                         "future";
  if (failed(padEnd(op, track, {main + 1, parts.end()}, *main)) ||
      failed(padStart(op, track, {parts.begin(), main}, *main)))
    return failure();
  tracks[op] = track;
  return success();
}

} // namespace rnnc
