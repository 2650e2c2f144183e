// Operations that move frames: views, reshapes and padding.

#include "passes/stream/Streamer.h"

namespace rnnc {

/// The lowest and the highest position that a view reads along an axis of its
/// source, while its own axis `held`, if any, stays at 0.
static std::pair<Extent, Extent>
getSettledReach(const Access &access, Shape shape, unsigned source,
                std::optional<unsigned> held = {}) {
  if (held)
    shape[*held] = 1;
  const auto [low, high] = access.getReach(shape, source);
  return {settle(low), settle(high)};
}

/// The axis of a view that goes on as time. The others that move along time
/// span a window: they are summed over, or take smaller steps.
static std::optional<unsigned> findTimeAxis(ViewOp op, const Access &access,
                                            unsigned source) {
  unsigned kept = rankOf(op);
  for (Operation *user : op->getUsers())
    if (isa<ContractOp, ReduceOp>(user))
      kept = std::min(kept, rankOf(user->getResult(0)));
  auto rank = [&](unsigned axis) {
    return std::tuple(shapeOf(op)[axis].mentions(kLength), axis < kept,
                      access.steps[axis][source].staticOr(kMaxExtent));
  };
  std::optional<unsigned> best;
  for (unsigned axis = 0; axis < rankOf(op); ++axis)
    if (access.steps[axis][source] != 0 && shapeOf(op)[axis] != 1 &&
        (!best || rank(axis) > rank(*best)))
      best = axis;
  return best;
}

/// The axis of a view that is the source's time axis, whole and unchanged.
static std::optional<unsigned> findIntactAxis(ViewOp op, const Access &access,
                                              unsigned source) {
  for (unsigned axis = 0; axis < rankOf(op); ++axis)
    if (op.getIndices()[source] == Access::index(axis) &&
        settle(shapeOf(op)[axis]) == settle(shapeOf(op.getSource())[source]) &&
        llvm::count(access.steps[axis], 0) + 1 == access.getSourceRank())
      return axis;
  return std::nullopt;
}

/// Gives the sequences that share a time axis an axis of their own, before it.
static void splitOuter(ArrayBuilder &b, Track &track, Access &access) {
  const unsigned axis = track.axis++;
  auto split = [&](Shape &index) {
    const std::optional<Extent> sequences =
        settle(index[axis]).exactDiv(track.getWholePeriod());
    if (sequences)
      index[axis] = 0;
    index.insert(index.begin() + axis, sequences.value_or(0));
  };
  split(access.start);
  llvm::for_each(access.steps, split);

  Shape shape(shapeOf(track.chunk));
  shape[axis] = track.getChunkPeriod();
  shape.insert(shape.begin() + axis, track.outer);
  track.chunk = b.reshape(track.chunk, shape);
  track.outer = 1;
}

/// The number of the frame whose arrival gives the first window. It is the
/// least for which the stream has at most `count` windows, as the whole array
/// does.
static std::optional<int64_t> findDelay(const Extent &frames,
                                        const Extent &count, int64_t stride,
                                        int64_t earliest) {
  const Extent spare = frames - count * stride;
  const int64_t first = std::max(
      earliest, spare.substitute(kLength, kMaxExtent).staticOr(earliest));
  for (int64_t delay = first; delay < first + stride; ++delay)
    if (provablyAtMost((frames - 1 - delay).floorDiv(stride) + 1, count))
      return delay;
  return std::nullopt;
}

/// Streams a view whose axis `along` slides a window over time. A chunk's lead
/// holds all the history that a causal window needs, so the same view of the
/// chunk will do. A window that skips frames, or starts late, keeps a history
/// of its own, in which a counter says where the next window begins.
FailureOr<Track> Streamer::slide(Operation *op, const Track &source,
                                 Access access, Shape shape, unsigned along) {
  const unsigned axis = source.axis;
  const auto [lowest, highest] = getSettledReach(access, shape, axis, along);
  const Extent step = access.steps[along][axis];
  if (step.staticOr(1) < 0)
    return refuse(op) << "it reverses the time axis, so it needs the future";
  if (!tryStatic({lowest, highest, step}))
    return refuseFreeAxes(op, {lowest, highest, step});
  if (llvm::count(access.steps[along], 0) + 1 != access.getSourceRank())
    return refuse(op) << "it mixes the time axis with another";
  const int64_t low = lowest.getStatic(), high = highest.getStatic();
  const int64_t stride = step.getStatic();

  Track result = source;
  result.axis = along;
  Extent count = settle(shape[along]);
  result.lead = 0;
  if (stride == 1)
    result.lead = std::max<int64_t>(
        0, std::min((count - source.frames).staticOr(0), source.lead - high));
  count -= result.lead;
  const std::optional<int64_t> delay =
      findDelay(source.frames, count, stride,
                std::max<int64_t>(0, high + result.lead - source.lead));
  if (!delay)
    return refuseFreeAxes(op, count);
  result.frames = (source.frames - 1 - *delay).floorDiv(stride) + 1;
  result.tail = count - result.frames;
  if (source.tail == 0 && (result.tail != 0 || !result.padder))
    result.padder = op;
  if (result.frames.staticOr(2) < 2)
    return result.tail != 0
               ? refuseFuturePadding(result)
               : refuse(op) << "it leaves too few frames to follow";

  // If each chunk holds a whole number of strides, the windows fall at the same
  // places in every chunk, and no counter is needed.
  Clock &clock = result.clock;
  const bool isInPhase =
      *delay < stride &&
      (stride == 1 || (!clock.count && clock.capacity.exactDiv(stride)));
  clock.total = (clock.total - 1 - *delay).floorDiv(stride) + 1;
  clock.capacity = clock.capacity.ceilDiv(stride);
  Value frames = source.chunk;
  if (!isInPhase) {
    const int64_t history = std::max<int64_t>(0, *delay - low);
    const FailureOr<Value> recent = prependHistory(op, source, history);
    if (failed(recent))
      return failure();
    clock.count = getCount(source.clock);
    const Value wait = divide(clock, stride, *delay);
    frames = readFrames(*recent, axis, wait, history - *delay + low,
                        (clock.capacity - 1) * stride + (high - low + 1));
    access.start[axis] = settle(access.start[axis]) - low;
  }
  access.start[axis] = settle(access.start[axis]);
  shape[along] = result.getChunkPeriod();
  result.chunk = b.view(frames, access, shape);
  return result;
}

/// Streams a view of the last `count` frames.
FailureOr<Value> Streamer::readEnd(Operation *op, const Track &source,
                                   Access access, int64_t count) {
  Extent &start = access.start[source.axis];
  start = settle(start) - source.frames;
  const ArrayRef<Extent> shape = shapeOf(op->getResult(0));
  if (!source.clock.count) {
    start += source.clock.capacity;
    return b.view(source.chunk, access, shape);
  }
  // The chunk may bring no frame, and then the one before it is the last.
  const FailureOr<Value> recent = prependHistory(op, source, 1);
  if (failed(recent))
    return failure();
  start += count - source.lead;
  return b.view(readFrames(*recent, source.axis, source.clock.count,
                           1 + source.lead - count, count),
                access, shape);
}

LogicalResult Streamer::visitView(ViewOp op) {
  Track source = *find(op.getSource());
  Access access = op.getAccess();
  Shape shape(shapeOf(op));
  if (std::optional<unsigned> axis = findIntactAxis(op, access, source.axis)) {
    shape[*axis] = source.getChunkExtent();
    source.chunk = b.view(source.chunk, access, shape);
    source.axis = *axis;
    tracks[op] = source;
    return success();
  }

  if (source.outer != 1)
    splitOuter(b, source, access);
  const auto [low, high] = getSettledReach(access, shape, source.axis);
  const Extent end = source.frames + source.lead;
  if (!provablyAtMost(high, source.getWholePeriod() - 1) &&
      find(op.getSource())->outer != 1)
    return refuse(op) << "it mixes the time axis with another";

  const std::optional<unsigned> along = findTimeAxis(op, access, source.axis);
  const std::optional<int64_t> count = (end - low).tryStatic();
  if (high == end - 1 && count && *count <= source.lead + 1 &&
      (!along || shape[*along] != source.frames)) {
    const FailureOr<Value> latest = readEnd(op, source, access, *count);
    if (failed(latest))
      return failure();
    answer(op, *latest);
    settleByLastFrames(op);
    return success();
  }
  if (!along && source.tail != 0 && provablyAtMost(end, high))
    return refuseFuturePadding(source);
  if (!along)
    return refuse(op) << "it reads one frame of the sequence, but not the last";

  const FailureOr<Track> result = slide(op, source, access, shape, *along);
  if (succeeded(result))
    tracks[op] = *result;
  return result;
}

/// A reshape keeps the order of the elements. So time goes to the innermost
/// axis that, with the axes after it, spans all the frames.
LogicalResult Streamer::visitReshape(ReshapeOp op) {
  Track track = *find(op.getSource());
  Shape from(llvm::map_range(shapeOf(op.getSource()), settle));
  Shape shape(llvm::map_range(shapeOf(op), settle));
  const Shape strides = rowMajorStrides(shape);
  const Extent frameSize = rowMajorStrides(from)[track.axis];
  const Extent span = frameSize * track.getWholePeriod();

  for (unsigned axis = shape.size(); axis-- > 0;) {
    const std::optional<Extent> factor = frameSize.exactDiv(strides[axis]);
    const std::optional<Extent> group = strides[axis].exactDiv(frameSize);
    const std::optional<Extent> outer =
        (strides[axis] * shape[axis]).exactDiv(span);
    if (factor && outer && (track.lead == 0 || factor->isStatic())) {
      // Each frame becomes one or several.
      multiply(track.clock, *factor);
      track.frames *= *factor;
      track.tail *= *factor;
      track.lead *= factor->staticOr(0);
      track.outer = *outer;
    } else if (!factor && group && group->isStatic() && track.outer == 1 &&
               track.getWholePeriod().mod(*group).staticOr(0) == 0 &&
               (outer || product(ArrayRef(shape).take_front(axis)) ==
                             product(ArrayRef(from).take_front(track.axis)))) {
      // Several frames become one, which is a window as long as its stride.
      Access access = Access::identity(from.size());
      access.steps.insert(access.steps.begin() + track.axis,
                          access.steps[track.axis]);
      access.steps[track.axis][track.axis] = *group;
      from[track.axis] = from[track.axis].floorDiv(*group);
      from.insert(from.begin() + track.axis + 1, *group);
      const FailureOr<Track> grouped =
          slide(op, track, access, from, track.axis);
      if (failed(grouped))
        return failure();
      track = *grouped;
      track.outer = outer.value_or(1);
    } else {
      continue;
    }
    shape[axis] = track.getChunkExtent();
    track.chunk = b.reshape(track.chunk, shape);
    track.axis = axis;
    tracks[op] = track;
    return success();
  }
  return refuse(op) << "it mixes the time axis with another";
}

/// Padding at the start is the initial value of a history. Padding at the end
/// is left out, which is right as long as nothing reads it.
LogicalResult Streamer::visitPadding(ConcatOp op) {
  const SmallVector<Value> parts(op.getInputs());
  auto isTimed = [&](Value part) { return find(part) != nullptr; };
  const Value *timed = llvm::find_if(parts, isTimed);
  Track track = *find(*timed);
  if (llvm::count_if(parts, isTimed) != 1 || track.outer != 1)
    return refuse(op) << "it joins sequences end to end, so it needs the "
                         "future";

  if (const ArrayRef<Value> before(parts.begin(), timed); !before.empty()) {
    const Value padding = b.concat(before, track.axis);
    if (llvm::any_of(before, [&](Value v) { return answers.contains(v); }))
      answers.insert(padding);
    const Extent count = shapeOf(padding)[track.axis];
    if (!count.isStatic())
      return refuseFreeAxes(op, count);
    const FailureOr<Value> recent =
        prependHistory(op, track, count.getStatic(), padding);
    if (failed(recent))
      return failure();
    track.chunk = *recent;
    track.lead += count.getStatic();
  }
  if (track.tail == 0)
    track.padder = op;
  for (const Value part : ArrayRef(timed + 1, parts.end()))
    track.tail += settle(shapeOf(part)[track.axis]);
  tracks[op] = track;
  return success();
}

} // namespace rnnc
