// Paths that look ahead by different amounts give the same frame at different
// times. Where they meet, the early ones wait in a history for the latest.

#include "ir/dialect/Integer.h"
#include "passes/stream/Streamer.h"

namespace rnnc {

/// Every call ends at a multiple of this many steps.
int64_t Streamer::getGrain() const { return inputClock.capacity.staticOr(1); }

/// Makes the track's frames arrive on a clock that is no earlier than its own,
/// with a lead that is no longer. `startsWithZeros` says that the clock gives
/// frames from the first call on, and so zeros while its total is negative.
LogicalResult Streamer::delay(Operation *op, Track &track, const Clock &clock,
                              int64_t lead, bool startsWithZeros) {
  if (track.clock.ticksWith(clock) && track.lead == lead && !startsWithZeros)
    return success();
  Track result = track;
  result.clock = clock;
  result.lead = lead;
  result.frames = clock.total.substitute(kLength, inputLength);
  result.tail = track.getWholePeriod() - lead - result.frames;
  for (const auto &[chunk, earlier] : delayed) {
    if (chunk == track.chunk && earlier.isInStepWith(result) &&
        !startsWithZeros) {
      result.chunk = earlier.chunk;
      track = result;
      return success();
    }
  }

  const Extent excess = clock.capacity - track.clock.capacity;
  const std::optional<Ripple> backlog =
      findRipple(track.clock.total - clock.total, getGrain());
  const std::optional<Ripple> overrun = findRipple(excess.substitute(
      inputClock.capacity.trySymbol().value_or(kLength), inputClock.total));
  if (!backlog || !overrun)
    return refuseFreeAxes(op, {clock.total, track.clock.total});
  HistoryUse use{std::max<int64_t>(backlog->high, 0), overrun->high,
                 /*runs=*/1};
  if (startsWithZeros)
    use.size = std::max(use.size, -countAt(clock.total, 0));

  // The chunks of two clocks that count nothing stay the same way apart.
  Value start;
  int64_t offset = use.size - backlog->high;
  if (backlog->low != backlog->high ||
      (clock.total != track.clock.total &&
       (clock.count || track.clock.count)) ||
      (startsWithZeros && track.clock.count)) {
    start = b.apply<arith::SubIOp>({startsWithZeros
                                        ? evaluate(clock.total, getSeen())
                                        : countEarlier(clock),
                                    countEarlier(track.clock)});
    offset = use.size;
  }

  // Sequences that lie end to end each need a history of their own.
  Track source = track;
  Shape shape(shapeOf(track.chunk));
  if (track.outer != 1)
    splitOuter(b, source);
  const FailureOr<Value> joined = prependHistory(op, source, use);
  if (failed(joined))
    return failure();
  shape[track.axis] = result.getChunkExtent();
  result.chunk = b.reshape(
      readFrames(*joined, source.axis, start, offset, result.getChunkPeriod()),
      shape);
  delayed.emplace_back(track.chunk, result);
  track = result;
  return success();
}

/// Brings tracks of one length in step with one another.
LogicalResult Streamer::lineUp(Operation *op, MutableArrayRef<Track> paths,
                               bool keepsLead) {
  int64_t lead = keepsLead ? paths[0].lead : 0;
  Extent length = paths[0].length;
  bool isLeadLate = false;
  for (const Track &path : paths) {
    if (path.outer != paths[0].outer)
      return refuse(op) << "it mixes the time axis with another";
    lead = std::min(lead, path.lead);
    length = Extent::min(length, path.length);
    isLeadLate |= path.isLeadLate;
  }

  // How many frames each path could give: the rest of its lead is there too.
  auto countReady = [&](const Track &path) {
    return path.clock.total + (path.isLeadLate ? 0 : path.lead - lead);
  };
  auto isNoLater = [&](const Extent &a, const Extent &c) {
    const std::optional<Ripple> ahead = findRipple(a - c, getGrain());
    return ahead && ahead->low >= 0;
  };
  auto suitsAll = [&](const Extent &total) {
    return llvm::all_of(paths, [&](const Track &path) {
      return isNoLater(countReady(path), total);
    });
  };
  // Of the paths' own clocks, the earliest that all can keep up with.
  const Clock *best = nullptr;
  for (const Track &path : paths)
    if (suitsAll(path.clock.total) &&
        (!best || !isNoLater(best->total, path.clock.total)))
      best = &path.clock;

  FailureOr<Clock> clock;
  if (best) {
    clock = *best;
  } else {
    // The paths take turns at being late, as when one comes in blocks.
    Extent total = countReady(paths[0]);
    for (const Track &path : paths.drop_front())
      total = Extent::min(total, countReady(path));
    total -= std::max<int64_t>(countAt(total, 0), 0);
    if (!suitsAll(total) || failed(clock = makeClock(total)))
      return refuse(op) << "it combines frames that arrive at different rates";
  }
  for (Track &path : paths) {
    if (failed(delay(op, path, *clock, lead)))
      return failure();
    path.length = length;
    path.isLeadLate = isLeadLate && lead != 0;
  }
  return success();
}

} // namespace rnnc
