// Arrays that vary along time, but depend on the length alone: the divisors of
// a running mean, or the envelope of windows that overlap. They get tracks only
// once they meet frames, since the same arrays also count the steps of loops.

#include "ir/dialect/Draws.h"
#include "passes/stream/Streamer.h"

#include "llvm/ADT/ScopeExit.h"

namespace rnnc {

/// The array's axis that grows with the sequence, if it has just one.
static std::optional<unsigned> findGrowingAxis(Value array) {
  auto grows = [](const Extent &extent) {
    return settle(extent).mentions(kLength);
  };
  if (llvm::count_if(shapeOf(array), grows) != 1)
    return std::nullopt;
  return llvm::find_if(shapeOf(array), grows) - shapeOf(array).begin();
}

/// Tracks an iota, or an array that is the same all along the axis. A frame
/// arrives as soon as the sequence is known to be long enough for it.
void Streamer::startPositions(Value whole, unsigned axis) {
  const Extent length = shapeOf(whole)[axis];
  const int64_t lead = std::max<int64_t>(countAt(settle(length), 0), 0);
  const FailureOr<Clock> clock = makeClock(settle(length) - lead);
  if (failed(clock))
    return;
  Track track{Value(), axis, *clock, clock->total, length, 1, lead};
  const Extent period = track.getChunkPeriod();
  if (whole.getDefiningOp<IotaOp>()) {
    const Type element = elementTypeOf(whole);
    track.chunk =
        b.map({b.broadcast(countEarlier(*clock), period),
               b.iota(period, b.getI64Type())},
              [&](ImplicitLocOpBuilder &s, ValueRange x) -> Value {
                const Value position = arith::AddIOp::create(s, x[0], x[1]);
                return element.isInteger(64)
                           ? position
                           : arith::TruncIOp::create(s, element, position);
              });
  } else {
    track.chunk = stretch(whole, axis, period);
  }
  tracks[whole] = track;
}

/// In a model of fixed length, the importer marks ones that stand for frames.
LogicalResult Streamer::visitOnes(Operation *op, unsigned axis) {
  const Value whole = op->getResult(0);
  const Track *like = find(op->getOperand(0));
  if (!like || like->axis != axis) {
    AxisMark::remove(op);
    return success();
  }
  Track track = *like;
  track.chunk =
      b.splat(b.getFloatAttr(elementTypeOf(whole), 1), shapeOf(track.chunk));
  tracks[whole] = track;
  replaced.push_back(op);
  return success();
}

/// `table[:length]` as a gather, so that a stream that outlasts the table gets
/// an error. Null if the view is no such thing.
Value Streamer::gatherRowsOfTable(ViewOp view, unsigned axis) {
  Access access = view.getAccess();
  for (Shape &step : access.steps)
    llvm::transform(step, step.begin(), settle);
  const Shape &step = access.steps[axis];
  const size_t along = llvm::find(step, 1) - step.begin();
  if (along == step.size() ||
      llvm::count(step, 0) + 1 != access.getSourceRank())
    return {};
  Shape shape(shapeOf(view));
  shape[axis] = 1;
  const Extent rows =
      shapeOf(view.getSource())[along] - access.getReach(shape, along).second;
  if (rows.staticOr(0) < 1)
    return {};
  shape[axis] = rows;
  const Value table =
      b.moveAxis(b.view(view.getSource(), access, shape), axis, 0);
  return b.moveAxis(
      b.gather(table, b.iota(shapeOf(view)[axis], b.getI64Type())), 0, axis);
}

/// Gives the array a track, by streaming all that it is computed from. It is
/// left without one if it is of no such kind.
LogicalResult Streamer::followPositions(Value whole) {
  Operation *op = whole.getDefiningOp();
  const std::optional<unsigned> axis = findGrowingAxis(whole);
  if (find(whole) || !axis || !op || op->hasAttr(kDrawBitsAttr) ||
      op->getBlock() != b.getInsertionBlock() || answers.contains(whole))
    return success();
  // Each array's chunk is built in its place, so that all its readers see it.
  const OpBuilder::InsertionGuard guard(b);
  const Location user = b.getLoc();
  const llvm::scope_exit restore([&] { b.setLoc(user); });
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  if (isa<IotaOp>(op) || stretch(whole, *axis, 1)) {
    startPositions(whole, *axis);
    return success();
  }

  if (auto view = dyn_cast<ViewOp>(op);
      view && !findGrowingAxis(view.getSource())) {
    const Value rows = gatherRowsOfTable(view, *axis);
    if (rows && failed(followPositions(rows)))
      return failure();
    if (rows && find(rows))
      tracks[whole] = Track(*find(rows));
    return success();
  }
  // `align` sees to operands that do not vary, unless there is no other.
  auto follow = [&](bool all) {
    for (const Value operand : op->getOperands()) {
      const std::optional<unsigned> own = findGrowingAxis(operand);
      if (own && (all || !stretch(operand, *own, 1)) &&
          failed(followPositions(operand)))
        return failure();
    }
    return success();
  };
  auto hasTrack = [&] {
    return llvm::any_of(op->getOperands(),
                        [&](Value operand) { return find(operand); });
  };
  if (failed(follow(/*all=*/false)) ||
      (!hasTrack() && failed(follow(/*all=*/true))))
    return failure();
  return hasTrack() ? visitTimed(op) : success();
}

} // namespace rnnc
