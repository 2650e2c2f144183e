// Operations that treat each frame on its own, and so only change their types.

#include "ir/dialect/External.h"
#include "ir/eval/HostArray.h"
#include "passes/stream/Streamer.h"

namespace rnnc {

/// How many leading axes the operands and the result have in common.
static unsigned countLeadingAxes(Operation *op) {
  return rankOf(op->getResult(0)) - isa<SortOp>(op) - 2 * isa<DftOp>(op);
}

/// A copy of the operation whose results have `extent` along the given axes.
static Operation *cloneResized(OpBuilder &b, Operation *op, ValueRange operands,
                               ArrayRef<unsigned> axes, const Extent &extent) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [result, axis] : llvm::zip_equal(copy->getResults(), axes))
    result.setType(getResizedType(result, axis, extent));
  return copy;
}

/// Whether a constant is stored in full, but is the same all along an axis.
static bool repeatsAlong(Value array, unsigned axis) {
  std::optional<HostArray> constant = HostArray::matchConstant(array);
  if (!constant || isExternal(array))
    return false;
  std::swap(constant->shape[0], constant->shape[axis]);
  std::swap(constant->strides[0], constant->strides[axis]);
  const HostTensor first = (*constant)[0].copy(constant->dtype);
  return llvm::all_of(llvm::seq(constant->shape[0]), [&](int64_t position) {
    return (*constant)[position].copy(constant->dtype).bytes == first.bytes;
  });
}

/// One step of `stretch`. `shrink` gives an operand with extent 1, or null.
static Value stretchResult(ArrayBuilder &b, Value array, unsigned axis,
                           const Extent &extent,
                           function_ref<Value(Value, unsigned)> shrink) {
  Shape shape(shapeOf(array));
  shape[axis] = extent;
  auto view = array.getDefiningOp<ViewOp>();
  if ((view && view.getAccess().isBroadcast(axis)) ||
      repeatsAlong(array, axis)) {
    Access access = Access::identity(shape.size());
    access.steps[axis][axis] = 0;
    return b.view(array, access, shape);
  }

  if (view) {
    Access access = view.getAccess();
    Value source = view.getSource();
    for (unsigned along = 0; source && along < access.getSourceRank();
         ++along) {
      if (access.steps[axis][along] == 0)
        continue;
      source = shrink(source, along);
      access.start[along] = 0;
      for (Shape &step : access.steps)
        step[along] = 0;
    }
    return source ? b.view(source, access, shape) : Value();
  }

  Operation *op = array.getDefiningOp();
  auto concat = dyn_cast_or_null<ConcatOp>(op);
  if (!isa_and_present<MapOp, ContractOp, ReduceOp, ConcatOp>(op) ||
      (concat && concat.getAxis() == axis))
    return {};
  SmallVector<Value> operands;
  for (const Value operand : op->getOperands())
    if (!operands.emplace_back(shrink(operand, axis)))
      return {};
  return b.broadcast(cloneResized(b, op, operands, axis, 1)->getResult(0),
                     shape);
}

/// The array with another extent along an axis on which it provably does not
/// vary; otherwise null.
Value Streamer::stretch(Value array, unsigned axis, const Extent &extent) {
  // What the array is computed from may be deep, and shared many times over.
  DenseMap<std::pair<Value, unsigned>, Value> shrunk;
  SmallVector<std::pair<Value, unsigned>> pending{{array, axis}};
  auto shrink = [&](Value operand, unsigned along) {
    if (!shrunk.contains({operand, along}))
      pending.emplace_back(operand, along);
    return shrunk.lookup({operand, along});
  };
  while (true) {
    const size_t depth = pending.size();
    const auto [next, along] = pending.back();
    const Value result =
        stretchResult(b, next, along, depth == 1 ? extent : 1, shrink);
    if (pending.size() > depth)
      continue;
    if (depth == 1)
      return result;
    shrunk[pending.pop_back_val()] = result;
  }
}

/// Refuses an array whose value depends on where the chunks end.
LogicalResult Streamer::expectTimeless(Operation *op, Value array) {
  if (carried.contains(array))
    return refuse(op) << "a --state input may only be the initial state of a "
                         "layer over time, or the padding before the first "
                         "frame";
  if (answers.contains(array))
    return refuse(op) << "each frame would need the last one, which lies in "
                         "the future";
  if (find(array))
    return refuse(op) << "it reads all frames at once, so it needs the future";
  return success();
}

/// Puts the chunk of each of the uses into `operands`, and gives the track that
/// they share.
FailureOr<Track> Streamer::align(Operation *op, ArrayRef<Use> uses,
                                 SmallVectorImpl<Value> &operands,
                                 bool keepsLead) {
  const Track sample = *find(llvm::find_if(uses, [&](const Use &use) {
                               return find(use.operand->get());
                             })->operand->get());
  SmallVector<Track, 0> paths;
  SmallPtrSet<const Use *, 4> uniform;
  for (const Use &use : uses) {
    const Value whole = use.operand->get();
    if (!find(whole)) {
      if (failed(expectTimeless(op, whole)))
        return failure();
      if (stretch(whole, use.axis, 1)) {
        uniform.insert(&use);
        continue;
      }
      DenseSet<Value> visited;
      Track like = sample;
      like.axis = use.axis;
      if (failed(followDraws(whole, like, visited)) ||
          failed(followPositions(whole)))
        return failure();
    }
    if (!find(whole))
      return refuseUnstreamed(op, whole, use.axis);
    if (find(whole)->axis != use.axis)
      return refuse(op) << "it pairs each frame with all others, so it needs "
                           "the future";
    paths.push_back(*find(whole));
  }
  if (failed(lineUp(op, paths, keepsLead)))
    return failure();

  Track shared = paths.front();
  const Track *path = paths.begin();
  for (const Use &use : uses) {
    const Value whole = use.operand->get();
    operands[use.operand->getOperandNumber()] =
        uniform.contains(&use)
            ? stretch(whole, use.axis, shared.getChunkExtent())
            : path++->chunk;
  }
  settleByLiningUp(uses, shared);
  return shared;
}

/// Repeats an operation on chunks. Its other operands must have no time axis.
LogicalResult Streamer::retype(Operation *op, ArrayRef<Use> uses,
                               ArrayRef<unsigned> resultAxes) {
  for (OpOperand &operand : op->getOpOperands())
    if (llvm::none_of(uses,
                      [&](const Use &use) { return use.operand == &operand; }))
      if (failed(expectTimeless(op, operand.get())))
        return failure();
  SmallVector<Value> operands(op->getOperands());
  FailureOr<Track> track = align(op, uses, operands);
  if (failed(track))
    return failure();

  // Junk must not become a bad index or a bad length.
  for (const Use &use : uses) {
    Value &operand = operands[use.operand->getOperandNumber()];
    if (isPure(op) || !elementTypeOf(operand).isInteger())
      continue;
    track->chunk = operand;
    track->axis = use.axis;
    operand = zeroJunk(*track, countReal(*track));
  }

  Operation *copy =
      cloneResized(b, op, operands, resultAxes, track->getChunkExtent());
  for (auto [whole, chunk, axis] :
       llvm::zip_equal(op->getResults(), copy->getResults(), resultAxes)) {
    track->chunk = chunk;
    track->axis = axis;
    tracks[whole] = *track;
  }
  return success();
}

LogicalResult Streamer::visitLeadingAxes(Operation *op) {
  unsigned axis = 0;
  for (const Value operand : op->getOperands()) {
    const Track *track = find(operand);
    if (!track)
      continue;
    axis = track->axis;
    if (axis >= countLeadingAxes(op))
      return refuse(op) << "it "
                        << (isa<SortOp>(op)  ? "sorts"
                            : isa<DftOp>(op) ? "transforms"
                                             : "reduces")
                        << " over the time axis, so it needs the future";
  }
  SmallVector<Use> uses;
  for (OpOperand &operand : op->getOpOperands())
    uses.push_back({&operand, axis});
  return retype(op, uses, axis);
}

/// The axis along which the indices count from 0 to `extent`, if they do only
/// that.
static std::optional<unsigned> findCountingAxis(Value indices,
                                                const Extent &extent) {
  auto view = indices.getDefiningOp<ViewOp>();
  if (!(view ? view.getSource() : indices).getDefiningOp<IotaOp>())
    return std::nullopt;
  const Extent position =
      view ? view.getAccess().getIndices()[0] : Access::index(0);
  for (auto [axis, size] : llvm::enumerate(shapeOf(indices)))
    if (position == Access::index(axis) && size == extent)
      return axis;
  return std::nullopt;
}

/// A gather in which each frame picks from its own elements, as TopK does.
LogicalResult Streamer::visitGatherWithinFrames(GatherOp op,
                                                unsigned timeAxis) {
  OpOperand &positions = op.getIndicesMutable()[timeAxis];
  const Type element = elementTypeOf(positions.get());
  const std::optional<unsigned> axis =
      findCountingAxis(positions.get(), shapeOf(op.getTable())[timeAxis]);
  if (!axis)
    return refuse(op) << "it picks frames by index, so it may need the future";

  // Streaming an iota over all frames would be refused. So put zeros in its
  // place now, and the positions within the chunk afterwards.
  positions.set(b.zeros(typeOf(positions.get())));
  SmallVector<Use> uses{{&op.getTableMutable(), timeAxis}};
  for (OpOperand &index : op.getIndicesMutable())
    uses.push_back({&index, *axis});
  if (failed(retype(op, uses, *axis)))
    return failure();
  auto copy = find(op)->chunk.getDefiningOp<GatherOp>();
  OpOperand &inChunk = copy.getIndicesMutable()[timeAxis];
  b.setInsertionPoint(copy);
  inChunk.set(b.positions(shapeOf(inChunk.get()), *axis, element));
  return success();
}

LogicalResult Streamer::visitGather(GatherOp op) {
  const unsigned indexed = op.getIndices().size();
  if (const Track *table = find(op.getTable())) {
    if (table->axis < indexed)
      return visitGatherWithinFrames(op, table->axis);
    return retype(op, Use{&op.getTableMutable(), table->axis},
                  table->axis - indexed + rankOf(op.getIndices()[0]));
  }
  const unsigned axis = find(*llvm::find_if(op.getIndices(), [&](Value index) {
                          return find(index);
                        }))->axis;
  SmallVector<Use> uses;
  for (OpOperand &index : op.getIndicesMutable())
    uses.push_back({&index, axis});
  return retype(op, uses, axis);
}

} // namespace rnnc
