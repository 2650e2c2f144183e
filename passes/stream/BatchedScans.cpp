// Scans over an axis other than time, such as frequency. Time is a batch axis
// to them, so they keep nothing between calls, and their body is visited as
// usual.

#include "passes/stream/Streamer.h"

namespace rnnc {

/// Checks that each step leaves the time axis of each state where it found it.
LogicalResult Streamer::checkBatchedBody(ScanOp op, ArrayRef<Value> inits,
                                         ValueRange yielded) {
  for (auto [index, value] : llvm::enumerate(yielded)) {
    const Track *after = find(value);
    if (!after && failed(expectTimeless(op, value)))
      return failure();
    if (index >= inits.size())
      continue;
    const Track *before = find(inits[index]);
    if (!before != !after || (before && (before->axis != after->axis ||
                                         !before->isInStepWith(*after))))
      return refuse(op) << "the time axis cannot be followed through the "
                           "state of this loop";
  }
  return success();
}

LogicalResult Streamer::visitBatchedScan(ScanOp op, Track sample) {
  if (op.getLengths())
    return refuse(op) << "it has both lengths and the time axis in its batch";

  // The body can keep no history, so its frames must arrive together.
  auto isLikeSample = [&](Value whole) {
    return find(whole) && find(whole)->outer == sample.outer &&
           find(whole)->getWholePeriod() == sample.getWholePeriod();
  };
  SmallVector<Track, 0> paths;
  for (const Value whole :
       llvm::make_filter_range(op->getOperands(), isLikeSample))
    paths.push_back(*find(whole));
  if (failed(lineUp(op, paths, /*keepsLead=*/true)))
    return failure();
  sample = paths.front();
  const Track *path = paths.begin();

  // A state that starts as a constant has no track, so guess its time axis from
  // its extents. checkBatchedBody confirms the guess.
  SmallVector<std::optional<Track>, 0> operands;
  SmallVector<Value> chunks;
  for (auto [index, whole] : llvm::enumerate(op->getOperands())) {
    std::optional<Track> &track = operands.emplace_back();
    if (find(whole))
      track = isLikeSample(whole) ? *path++ : *find(whole);
    else if (failed(expectTimeless(op, whole)))
      return failure();
    for (auto [axis, extent] : llvm::enumerate(shapeOf(whole))) {
      if (track || index >= op.getNumCarries() ||
          settle(extent) != sample.outer * sample.getWholePeriod())
        continue;
      if (const Value chunk = stretch(whole, axis, sample.getChunkExtent())) {
        track = sample;
        track->chunk = chunk;
        track->axis = axis;
      }
    }
    chunks.push_back(track ? track->chunk : whole);
  }

  // The copy takes over the body, in which the arguments become chunks.
  auto copy = cast<ScanOp>(b.cloneWithoutRegions(*op));
  copy->setOperands(chunks);
  copy.getRegion().takeBody(op.getRegion());
  Block &body = *copy.getBody();
  SmallVector<Value> wholes;
  b.setInsertionPointToStart(&body);
  for (auto [argument, track] :
       llvm::zip_equal(body.getArguments(), operands)) {
    wholes.push_back(argument);
    if (!track)
      continue;
    const unsigned isSlice = argument.getArgNumber() >= op.getNumCarries();
    const ArrayType type = typeOf(track->chunk);
    track->chunk = argument;
    track->axis -= isSlice;
    wholes.back() = standIn(argument, *track);
    argument.setType(type.withShape(type.getShape().drop_front(isSlice)));
  }
  const size_t numStates = feedback.size();
  Operation *yield = body.getTerminator();
  if (failed(visitAll(body)) ||
      failed(checkBatchedBody(op,
                              ArrayRef(wholes).take_front(op.getNumCarries()),
                              yield->getOperands())))
    return failure();
  if (feedback.size() != numStates)
    return refuse(op)
           << "each step of the loop would need a history of its own";

  for (auto [yielded, whole, result] : llvm::zip_equal(
           yield->getOpOperands(), op->getResults(), copy->getResults())) {
    if (!find(yielded.get())) {
      whole.replaceAllUsesWith(result);
      continue;
    }
    Track track = *find(yielded.get());
    yielded.set(track.chunk);
    track.axis += yielded.getOperandNumber() >= op.getNumCarries();
    track.chunk = result;
    result.setType(getResizedType(result, track.axis, track.getChunkExtent()));
    tracks[whole] = track;
  }
  return success();
}

} // namespace rnnc
