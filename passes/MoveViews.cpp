#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Repeats.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace rnnc {

#define GEN_PASS_DEF_MOVEVIEWS
#include "passes/Passes.h.inc"

/// More slices than this are steps of a sequence rather than gates, and are
/// better computed together.
constexpr size_t kMostSlices = 8;

static bool isComputed(Value array) {
  return isComputation(array.getDefiningOp());
}

/// A view of what `op` computes, computed from views of its operands.
static Value computeView(ArrayBuilder &b, Operation *op, const Access &access,
                         ArrayRef<Extent> shape) {
  auto view = [&](Value operand, const Access &own, ArrayRef<Extent> whole) {
    return b.view(operand, own, whole);
  };
  return rebuild(b, op, viewOperands(op, access, shape, view));
}

/// The size of a part in the usual call, where no axis is broadcast at run
/// time. Counting so lets such a broadcast move up to the stored array, where
/// it does not keep a producer from fusing with its reader.
static Extent countUnrepeated(const ViewedPart &part, ArrayRef<Extent> source) {
  Shape shape = part.shape;
  for (auto [extent, steps] : llvm::zip(shape, part.access.steps))
    for (auto [step, own] : llvm::zip(steps, source))
      if (isRepeatStep(step))
        extent = own;
  return product(shape);
}

/// Computes only the slices that are read, each by itself. This is what gives
/// each gate of a hand-written cell its own sum.
///
///   g = contract(h, R); g[:, :H], g[:, H:]
///       =>   contract(h, R[:H]), contract(h, R[H:])
template <typename Op>
static LogicalResult raiseSlices(Op op, PatternRewriter &rewriter) {
  SmallVector<ViewOp> views;
  Extent read;
  for (Operation *user : op->getUsers()) {
    auto view = dyn_cast<ViewOp>(user);
    if (!view || views.size() == kMostSlices)
      return rewriter.notifyMatchFailure(op, "the whole result is read");
    const ViewedPart slice(view.getAccess(), shapeOf(view));
    if (slice.access.invert(slice.shape, shapeOf(op)))
      return rewriter.notifyMatchFailure(op, "the whole result is read");
    read += countUnrepeated(slice, shapeOf(op));
    views.push_back(view);
  }
  if (views.empty() || !provablyAtMost(read, op.getType().getNumElements()))
    return rewriter.notifyMatchFailure(op, "the slices would repeat work");
  // A branch may hold the condition under which its slice is in bounds.
  if (llvm::any_of(views,
                   [&](ViewOp v) { return v->getBlock() != op->getBlock(); }))
    return rewriter.notifyMatchFailure(op, "a slice is in another region");

  ArrayBuilder b(op.getLoc(), rewriter);
  for (ViewOp view : llvm::reverse(views)) {
    const ViewedPart slice(view.getAccess(), shapeOf(view));
    Value part = computeView(b, op, slice.access, slice.shape);
    rewriter.replaceOp(view, b.view(part, slice.broadcast, shapeOf(view)));
  }
  rewriter.eraseOp(op);
  return success();
}

///   concat(a, b)[within b]   =>   b[...]
static LogicalResult raiseSliceOfConcat(ViewOp view,
                                        PatternRewriter &rewriter) {
  auto concat = view.getSource().getDefiningOp<ConcatOp>();
  if (!concat)
    return rewriter.notifyMatchFailure(view, "the source is no concatenation");
  const unsigned axis = concat.getAxis();
  Access access = view.getAccess();

  for (Value part : concat.getInputs()) {
    const Extent size = shapeOf(part)[axis];
    const auto [low, high] = access.getReach(shapeOf(view), axis);
    if (provablyAtMost(0, low) && provablyAtMost(high, size - 1)) {
      ArrayBuilder b(view.getLoc(), rewriter);
      rewriter.replaceOp(view, b.view(part, access, shapeOf(view)));
      return success();
    }
    access.start[axis] -= size;
  }
  return rewriter.notifyMatchFailure(view, "it reads several parts");
}

/// Applies a map in the shape of its operand's producer, so that they can fuse.
///
///   map(transpose(contract(...)), b)
///       =>   transpose(map(contract(...), transpose'(b)))
static LogicalResult sinkBelowMap(MapOp map, PatternRewriter &rewriter) {
  if (llvm::any_of(map.getInputs(), isComputed))
    return rewriter.notifyMatchFailure(map,
                                       "it has a producer's shape already");
  for (Value input : map.getInputs()) {
    auto view = input.getDefiningOp<ViewOp>();
    if (!view || !isComputed(view.getSource()))
      continue;
    if (std::optional<Access> inverse = view.getInverse()) {
      ArrayBuilder b(map.getLoc(), rewriter);
      Value inner = computeView(b, map, *inverse, shapeOf(view.getSource()));
      rewriter.replaceOp(map, b.view(inner, view.getAccess(), shapeOf(map)));
      return success();
    }
  }
  return rewriter.notifyMatchFailure(map, "no operand is a rearranged result");
}

/// The axes of an array from the outermost in memory to the innermost. Those of
/// extent 1 keep their places. Nothing, for a broadcast or a constant.
static std::optional<SmallVector<int64_t>> getMemoryOrder(Value array) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(rankOf(array)));
  if (ConstantView::match(array))
    return std::nullopt;
  auto view = array.getDefiningOp<ViewOp>();
  if (!view)
    return order;

  const Access access = view.getAccess();
  SmallVector<int64_t> places;
  SmallVector<std::pair<int64_t, int64_t>> walked;
  for (int64_t axis : order) {
    if (shapeOf(array)[axis] == 1)
      continue;
    if (access.isBroadcast(axis))
      return std::nullopt;
    const Shape &step = access.steps[axis];
    walked.emplace_back(
        llvm::find_if(step, [](const Extent &e) { return e != 0; }) -
            step.begin(),
        axis);
    places.push_back(axis);
  }
  llvm::sort(walked);
  for (auto [place, entry] : llvm::zip(places, walked))
    order[place] = entry.second;
  return order;
}

/// Makes a map or a concatenation in the order in which its largest operand
/// lies in memory, so that channels stay last through a convolutional network.
///
///   concat(transpose(a), b)   =>   transpose(concat(a, transpose'(b)))
template <typename Op>
static LogicalResult keepMemoryOrder(Op op, PatternRewriter &rewriter) {
  std::optional<SmallVector<int64_t>> order;
  Extent largest = 0;
  for (Value input : op.getInputs()) {
    std::optional<SmallVector<int64_t>> own = getMemoryOrder(input);
    const Extent size = typeOf(input).getNumElements();
    if (own && (!order || !provablyAtMost(size, largest) ||
                (size == largest && llvm::is_sorted(*own)))) {
      order = own;
      largest = size;
    }
  }
  if (!order || llvm::is_sorted(*order))
    return rewriter.notifyMatchFailure(op, "the order suits already");
  if constexpr (std::is_same_v<Op, MapOp>)
    if (llvm::any_of(op.getInputs(), [](Value v) {
          return isComputed(getViewedValue(v)) &&
                 (isComputed(v) || v.getDefiningOp<ViewOp>().getInverse());
        }))
      return rewriter.notifyMatchFailure(op,
                                         "fusing with a producer matters more");

  ArrayBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> inputs;
  for (Value input : op.getInputs())
    inputs.push_back(b.transpose(input, *order));
  const SmallVector<int64_t> back = invertPermutationVector(*order);
  Value inner;
  if constexpr (std::is_same_v<Op, MapOp>)
    inner = rebuild(b, op, inputs);
  else
    inner = b.concat(inputs, back[op.getAxis()]);
  rewriter.replaceOp(op, b.transpose(inner, back));
  return success();
}

namespace {
struct MoveViews : impl::MoveViewsBase<MoveViews> {
protected:
  void runOnOperation() override {
    rewrite(getOperation(), raiseSlices<MapOp>, raiseSlices<ContractOp>,
            raiseSliceOfConcat, sinkBelowMap, keepMemoryOrder<MapOp>,
            keepMemoryOrder<ConcatOp>);
  }
};
} // namespace

} // namespace rnnc
