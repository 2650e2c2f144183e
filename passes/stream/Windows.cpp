// Operations that move frames: views and reshapes.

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

/// The axes of a window are summed over, or take smaller steps.
std::optional<unsigned> findTimeAxis(ViewOp op, const Access &access,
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

std::optional<unsigned> findSparseTaps(const Access &access, unsigned source,
                                       unsigned along) {
  std::optional<unsigned> taps;
  for (auto [axis, step] : llvm::enumerate(access.steps)) {
    if (axis == along || step[source] == 0)
      continue;
    if (taps || step[source].staticOr(0) < 2 ||
        llvm::count(step, 0) + 1 != access.getSourceRank())
      return std::nullopt;
    taps = axis;
  }
  return taps;
}

int64_t countRuns(const Access &access, ArrayRef<Extent> shape, unsigned source,
                  unsigned along) {
  // Each run is code of its own.
  constexpr int64_t kMostRuns = 16;
  if (const std::optional<unsigned> taps =
          findSparseTaps(access, source, along))
    return shape[*taps].staticOr(kMaxExtent) <= kMostRuns
               ? shape[*taps].getStatic()
               : 0;
  return llvm::count_if(access.steps, [&](const Shape &step) {
           return step[source] != 0;
         }) == 1;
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

void splitOuter(ArrayBuilder &b, Track &track) {
  Shape shape(shapeOf(track.chunk));
  shape[track.axis] = track.getChunkPeriod();
  shape.insert(shape.begin() + track.axis++, track.outer);
  track.chunk = b.reshape(track.chunk, shape);
  track.outer = 1;
}

/// The same, for the source of a view.
static void splitOuter(ArrayBuilder &b, Track &track, Access &access) {
  auto split = [&](Shape &index) {
    const std::optional<Extent> sequences =
        settle(index[track.axis]).exactDiv(track.getWholePeriod());
    if (sequences)
      index[track.axis] = 0;
    index.insert(index.begin() + track.axis, sequences.value_or(0));
  };
  split(access.start);
  llvm::for_each(access.steps, split);
  splitOuter(b, track);
}

/// The view of a chunk's frames, from `start` on unless that is null.
Value Streamer::readWindows(Value frames, unsigned axis, Value start,
                            Access access, ArrayRef<Extent> shape,
                            unsigned along) {
  const bool readsRuns =
      isRing(frames) && countRuns(access, shape, axis, along);
  if (!start && !readsRuns)
    return b.view(frames, access, shape);
  auto read = [&](Access &part, ArrayRef<Extent> partShape) {
    const auto [low, high] = part.getReach(partShape, axis);
    part.start[axis] -= low;
    return readFrames(frames, axis, start, low, high - low + 1);
  };
  const std::optional<unsigned> taps = findSparseTaps(access, axis, along);
  if (!readsRuns || !taps) {
    const Value run = read(access, shape);
    return b.view(run, access, shape);
  }

  // Each tap is read apart, and all are stacked as `[time, tap, ...]`.
  Shape oneTap(shape);
  oneTap[*taps] = 1;
  const Extent gap = std::exchange(access.steps[*taps][axis], 0);
  SmallVector<Value> runs;
  for (const int64_t tap : llvm::seq(shape[*taps].getStatic())) {
    Access own = access;
    own.start[axis] += gap * tap;
    runs.push_back(b.insertAxis(b.moveAxis(read(own, oneTap), axis, 0), 1));
  }
  Value stack = b.moveAxis(b.concat(runs, 1), 1, rankOf(frames));
  stack = b.moveAxis(stack, 0, axis);
  access.start[axis] = 0;
  access.start.push_back(0);
  for (auto [index, step] : llvm::enumerate(access.steps))
    step.push_back(index == *taps);
  return b.view(stack, access, shape);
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
  const std::optional<Ripple> extra = findRipple(count - source.frames);
  result.lead =
      stride != 1 || !extra
          ? 0
          : std::max<int64_t>(0, std::min(extra->low, source.lead - high));
  const std::optional<AxisMark> mark =
      AxisMark::find(op->getOperand(0).getDefiningOp());
  const bool drops =
      mark && mark->kind == AxisMark::Kind::Drops && mark->axis == axis;
  const int64_t unread = high + 1 + (drops ? mark->count : 0);
  result.length = (source.length - unread).floorDiv(stride) + 1;
  if (count.isStatic()) {
    margins.push_back(result.length - 1);
    result.length -=
        (source.getWholePeriod() - unread).floorDiv(stride) + 1 - count;
  } else if (const auto room = findRipple(result.length - count);
             room && room->low < 0) {
    // The model takes only some lengths, but a stream may end at any.
    result.length = Extent::min(result.length, shape[along]);
  } else {
    result.length = shape[along];
  }
  count -= result.lead;

  // The frame whose arrival gives the first window: the earliest with which the
  // stream never has more windows than the whole array.
  const std::optional<Ripple> spare =
      findRipple(count.isStatic() ? source.clock.total -
                                        (result.length - result.lead) * stride
                                  : source.frames - count * stride);
  if (!spare)
    return refuseFreeAxes(op, count);
  const int64_t delay =
      std::max({int64_t(0), high + result.lead - source.lead, spare->high});
  result.frames = (source.frames - 1 - delay).floorDiv(stride) + 1;
  result.tail = count - result.frames;
  if (count.staticOr(2) < 2)
    return refuse(op) << "it leaves too few frames to follow";

  // If each chunk holds a whole number of strides, the windows fall at the same
  // places in every chunk, and no counter is needed.
  Clock &clock = result.clock;
  const bool isInPhase =
      delay < stride &&
      (stride == 1 || (!clock.count && clock.capacity.exactDiv(stride)));
  clock.total = (clock.total - 1 - delay).floorDiv(stride) + 1;
  clock.capacity = clock.capacity.ceilDiv(stride);
  access.start[axis] = settle(access.start[axis]);
  shape[along] = result.getChunkPeriod();
  Value frames = source.chunk, wait;
  if (!isInPhase) {
    const int64_t size = std::max<int64_t>(0, delay - low);
    const int64_t overrun =
        std::max(delay, stride - 1) - delay + high - source.lead;
    const FailureOr<Value> joined = prependHistory(
        op, source, {size, overrun, countRuns(access, shape, axis, along)});
    if (failed(joined))
      return failure();
    frames = *joined;
    clock.count = getCount(source.clock);
    wait = divide(clock, stride, delay);
    access.start[axis] += size - delay;
  }
  result.chunk = readWindows(frames, axis, wait, access, shape, along);
  return result;
}

/// Whether the result is read by nothing but the outputs that `--state` feeds
/// back.
static bool feedsOnlyStates(Operation *op, const Interface &interface) {
  return llvm::all_of(op->getUses(), [&](OpOperand &use) {
    if (isa<ViewOp, ReshapeOp, ConcatOp>(use.getOwner()))
      return feedsOnlyStates(use.getOwner(), interface);
    return isa<func::ReturnOp>(use.getOwner()) &&
           llvm::any_of(interface.states, [&](const State &state) {
             return state.output.index == use.getOperandNumber();
           });
  });
}

/// Streams a view of `count` frames, which only the last `after` follow.
FailureOr<Value> Streamer::readEnd(Operation *op, Track source, Access access,
                                   int64_t count, const Extent &after) {
  source.tail -= after;
  source.length -= after;
  // A flush resets what `--state` keeps, so that need not stop at the end.
  const bool isCache = feedsOnlyStates(op, interface);
  if (!isCache)
    await(source);
  Extent &start = access.start[source.axis];
  start = settle(start) - source.getWholePeriod() + count;
  const ArrayRef<Extent> shape = shapeOf(op->getResult(0));
  const Value real = isCache ? source.clock.count : countReal(source);
  // The chunk may bring no frame, and then the one before it is the last.
  const int64_t kept = std::max<int64_t>(1, count - source.lead);
  if (!real && kept == 1) {
    start += source.getChunkPeriod() - count;
    return b.view(source.chunk, access, shape);
  }
  // A cache that `--state` keeps must be seen to get its own next value back.
  if (const History cache = histories.lookup(source.chunk);
      carried.contains(cache.state) && count <= cache.size &&
      cache.size == source.lead && (isCache || !flushes)) {
    start += cache.size - count;
    return b.view(cache.next, access, shape);
  }
  const FailureOr<Value> joined = prependHistory(op, source, {kept});
  if (failed(joined))
    return failure();
  // Only a flush reads it then, so a saved stream may do without.
  if (!source.clock.count && kept == 1)
    feedback.back().stem = "latest_";
  return b.view(readFrames(*joined, source.axis,
                           real ? real : getCount(source.clock),
                           kept + source.lead - count, count),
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

  if (visitPartOfPadding(op))
    return success();
  if (source.outer != 1)
    splitOuter(b, source, access);
  const auto [low, high] = getSettledReach(access, shape, source.axis);
  const Extent end = source.frames + source.lead;
  if (!provablyAtMost(high, source.getWholePeriod() - 1) &&
      find(op.getSource())->outer != 1)
    return refuse(op) << "it mixes the time axis with another";

  const std::optional<unsigned> along = findTimeAxis(op, access, source.axis);
  const std::optional<int64_t> count = (high - low + 1).tryStatic();
  // Where the length is free, a position such as that of `x[-2]` is known to
  // count from the end. The frames after it are then kept too.
  const int64_t behind =
      count && !along && high.mentions(kLength)
          ? std::max<int64_t>((end - 1 - high).staticOr(0), 0)
          : 0;
  const std::optional<Ripple> late = findRipple(high + behind + 1 - end);
  if (count && *count <= source.lead + 1 && late && late->low >= 0 &&
      (!along || shape[*along] != source.frames)) {
    const FailureOr<Value> latest =
        readEnd(op, source, access, *count + behind,
                source.getWholePeriod() - 1 - high - behind);
    if (failed(latest))
      return failure();
    answer(op, *latest);
    settleByLastFrames(op);
    return success();
  }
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
      track.length *= *factor;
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

} // namespace rnnc
