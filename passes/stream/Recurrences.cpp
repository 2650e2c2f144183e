// Layers and scans. Over time, they start each chunk where the last one ended.

#include "ir/eval/Fold.h"
#include "passes/stream/Streamer.h"

#include "mlir/Transforms/RegionUtils.h"

namespace rnnc {

/// Whether all sequences provably take all steps, as exporters like to state.
static bool areAllFull(Value lengths, const Extent &steps) {
  const std::optional<Shape> known = getKnownExtents(lengths);
  return known && llvm::all_of(*known, [&](const Extent &length) {
           return settle(length) == settle(steps);
         });
}

LogicalResult Streamer::checkRecurrence(Operation *op, const Track &track,
                                        bool reverse, Value lengths) {
  if (reverse)
    return refuse(op) << "it runs over time in reverse, as half of a "
                         "bidirectional layer does, so it needs the future";
  if (track.outer != 1)
    return refuse(op) << "it runs over several sequences end to end, so it "
                         "needs the future";
  if (lengths && !areAllFull(lengths, track.getWholePeriod()))
    return refuse(op) << "it takes the length of each whole sequence, which "
                         "lies in the future";
  return success();
}

/// How many steps of the chunk a recurrence is to take; null for all. Steps
/// past the end of the sequence do no harm, unless a final state is read.
Value Streamer::countSteps(const Track &track, ValueRange finals) {
  if (llvm::all_of(finals, [](Value final) { return final.use_empty(); }))
    return track.clock.count ? countReal(track) : Value();
  await(track);
  return countReal(track);
}

template <typename Layer> LogicalResult Streamer::visitLayer(Layer op) {
  SmallVector<OpOperand *, 2> initials{&op.getH0Mutable()};
  if constexpr (std::is_same_v<Layer, LstmOp>)
    initials.push_back(&op.getC0Mutable());
  const ResultRange finals = op->getResults().drop_front();
  const Track *input = find(op.getX());
  if (input && input->axis == 2)
    return refuse(op) << "it takes the time axis for its features, so it "
                         "needs the future";

  // A layer over another axis has time in its batch, and keeps nothing.
  SmallVector<Use> uses{{&op.getXMutable(), 1}};
  if (!input || input->axis == 1) {
    SmallVector<unsigned> resultAxes(op->getNumResults(), 0);
    resultAxes[0] = 1;
    for (OpOperand *initial : initials)
      uses.push_back({initial, 0});
    for (OpOperand &lengths : op.getLengthsMutable())
      uses.push_back({&lengths, 0});
    return retype(op, uses, resultAxes);
  }

  Track track = *input;
  if (failed(checkRecurrence(op, track, op.getReverse(), op.getLengths())) ||
      failed(delay(op, track, track.clock, /*lead=*/0)))
    return failure();
  for (OpOperand &weights : op->getOpOperands().drop_front())
    if (!llvm::is_contained(initials, &weights) &&
        failed(expectTimeless(op, weights.get())))
      return failure();
  SmallVector<Value, 2> states;
  for (auto [initial, final] : llvm::zip_equal(initials, finals)) {
    const FailureOr<Value> state = openState(op, initial->get(), final);
    if (failed(state))
      return failure();
    states.push_back(*state);
  }

  const Value count = countSteps(track, finals);
  const Value lengths =
      count ? b.broadcast(count, shapeOf(op.getH())[0]) : Value();
  auto copy = cast<Layer>(b.clone(*op));
  copy.getXMutable().assign(track.chunk);
  for (auto [initial, state] : llvm::zip_equal(initials, states))
    copy->setOperand(initial->getOperandNumber(), state);
  copy.getLengthsMutable().assign(lengths ? ValueRange(lengths) : ValueRange());
  track.chunk = copy.getY();
  track.chunk.setType(getResizedType(op.getY(), 0, track.clock.capacity));
  tracks[op.getY()] = track;

  for (auto [state, whole, final] :
       llvm::zip_equal(states, finals, copy->getResults().drop_front())) {
    // A layer gives zeros, not its initial state, for a sequence of no frames.
    const Value next = count ? select(count, final, state) : Value(final);
    closeState(state, next);
    answer(whole, next, state);
  }
  return success();
}

template LogicalResult Streamer::visitLayer(LstmOp);
template LogicalResult Streamer::visitLayer(GruOp);
template LogicalResult Streamer::visitLayer(SimpleOp);

/// Makes a scan keep its state at the steps whose slices are junk.
void Streamer::holdOnJunk(ScanOp scan, Value areReal) {
  const OpBuilder::InsertionGuard guard(b);
  scan.getSlicedMutable().append(areReal);
  const Value isReal = scan.getBody()->addArgument(
      ArrayType::get({}, b.getI64Type()), scan.getLoc());
  Operation *yield = scan.getBody()->getTerminator();
  b.setInsertionPoint(yield);
  for (auto [state, next] :
       llvm::zip(scan.getCarries(), yield->getOpOperands()))
    next.set(select(isReal, next.get(), state));
}

LogicalResult Streamer::visitScan(ScanOp op) {
  for (const Value whole : op.getSliced()) {
    if (const Track *track = find(whole); track && track->axis == 0) {
      numberSteps(op, *track);
      break;
    }
  }
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  SmallVector<Use> uses;
  bool isOverTime = false;
  for (auto [whole, slice] :
       llvm::zip_equal(op.getSlicedMutable(), op.getSlices())) {
    const Track *track = find(whole.get());
    isOverTime |= track && track->axis == 0;
    if (track || !slice.use_empty())
      uses.push_back({&whole, 0});
  }
  if (!isOverTime) {
    for (const Value value : op->getOperands())
      if (const Track *sample = find(value))
        return visitBatchedScan(op, *sample);
    return refuse(op) << "it is a loop that reads the sequence other than "
                         "frame by frame";
  }
  for (const Value value : captured)
    if (failed(expectTimeless(op, value)))
      return failure();

  SmallVector<Value> operands(op->getOperands());
  FailureOr<Track> track = align(op, uses, operands, /*keepsLead=*/false);
  if (failed(track) ||
      failed(checkRecurrence(op, *track, op.getReverse(), op.getLengths())))
    return failure();
  auto resize = [&](Value whole) {
    return getResizedType(whole, 0, track->clock.capacity);
  };
  track->axis = 0;
  const Value count = countSteps(*track, op.getFinals());
  for (auto [whole, slice] :
       llvm::zip_equal(op.getSlicedMutable(), op.getSlices())) {
    track->chunk = operands[whole.getOperandNumber()];
    operands[whole.getOperandNumber()] =
        slice.use_empty() ? b.zeros(resize(whole.get()))
                          : zeroJunk(*track, countReal(*track));
  }
  for (auto [operand, final] : llvm::zip(operands, op.getFinals())) {
    const FailureOr<Value> state = openState(op, operand, final);
    if (failed(state))
      return failure();
    operand = *state;
  }

  const Value areReal =
      count ? getIsReal(count, track->clock.capacity) : Value();
  auto copy = cast<ScanOp>(b.clone(*op));
  copy->setOperands(operands);
  copy.getLengthsMutable().clear();
  copy.setSteps(track->clock.capacity);
  if (areReal)
    holdOnJunk(copy, areReal);
  for (auto [whole, chunk] :
       llvm::zip_equal(op.getStacked(), copy.getStacked())) {
    chunk.setType(resize(whole));
    track->chunk = chunk;
    tracks[whole] = *track;
  }
  for (auto [state, whole, next] :
       llvm::zip_equal(copy.getInits(), op.getFinals(), copy.getFinals())) {
    closeState(state, next);
    answer(whole, next, state);
  }
  return success();
}

} // namespace rnnc
