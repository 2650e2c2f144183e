#include "passes/Passes.h"
#include "passes/QuantizedProducts.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Subnormals.h"
#include "ir/dialect/Traversal.h"
#include "ir/eval/Fold.h"

namespace rnnc {

#define GEN_PASS_DEF_FUSEDEQUANTIZE
#include "passes/Passes.h.inc"

/// How many operations may lie between `rnn.dequantize` and its product.
constexpr unsigned kLongestWayToProduct = 32;
/// Each block of weights with a scale of its own becomes a term of the sum.
constexpr int64_t kMostScaleBlocks = 32;

namespace {
/// Moves the integers in the place of the numbers that they stand for.
class QuantizedFinder {
public:
  /// The array as integers with a zero point and a scale, if it is that.
  std::optional<Quantized> find(Value array, unsigned distance = 0);

private:
  std::optional<Quantized> findJoined(ArrayBuilder &b, ConcatOp concat,
                                      unsigned distance);

  DenseMap<Value, std::optional<Quantized>> known;
};
} // namespace

std::optional<Quantized> QuantizedFinder::find(Value array, unsigned distance) {
  Operation *op = array.getDefiningOp();
  if (!isa_and_nonnull<ViewOp, ReshapeOp, ConcatOp>(op) ||
      distance == kLongestWayToProduct)
    return Quantized::match(op);
  if (const auto found = known.find(array); found != known.end())
    return found->second;

  ArrayBuilder b(op->getLoc(), op);
  std::optional<Quantized> result;
  if (auto concat = dyn_cast<ConcatOp>(op))
    result = findJoined(b, concat, distance + 1);
  else if (const auto source = find(op->getOperand(0), distance + 1))
    result = source->transform([&](Value part) {
      auto view = dyn_cast<ViewOp>(op);
      return view ? b.view(part, view.getAccess(), shapeOf(array))
                  : b.reshape(part, shapeOf(array));
    });
  return known[array] = result;
}

/// Padding with zeros becomes padding with the zero point.
///
///   concat(0, dequantize(q, z, s))   =>   dequantize(concat(z, q), z, s)
static std::optional<Quantized> padQuantized(ArrayBuilder &b, ConcatOp concat,
                                             Value padded, Quantized array) {
  const unsigned axis = concat.getAxis();
  if (!isSameAlong(array.zero, axis) ||
      (array.scale && !isSameAlong(array.scale, axis)))
    return std::nullopt;
  auto repeat = [&](Value parameter, Value like) {
    return b.broadcast(b.slice(parameter, axis, 0, 1), shapeOf(like));
  };
  array.values =
      b.concat(llvm::map_to_vector(concat.getInputs(),
                                   [&](Value part) {
                                     return part == padded
                                                ? array.values
                                                : repeat(array.zero, part);
                                   }),
               axis);
  array.zero = repeat(array.zero, concat);
  if (array.scale)
    array.scale = repeat(array.scale, concat);
  return array;
}

/// Takes a padded array, or weights that are joined as an LSTM's gates are.
std::optional<Quantized> QuantizedFinder::findJoined(ArrayBuilder &b,
                                                     ConcatOp concat,
                                                     unsigned distance) {
  SmallVector<Value> values, zeros, scales;
  for (const Value part : concat.getInputs()) {
    if (isZero(part))
      continue;
    const std::optional<Quantized> array = find(part, distance);
    if (!array)
      return std::nullopt;
    if (llvm::all_of(concat.getInputs(), [&](Value other) {
          return other == part || isZero(other);
        }))
      return padQuantized(b, concat, part, *array);
    if (!array->scale || !elementTypeOf(array->values).isInteger(8) ||
        !ConstantView::match(array->values))
      return std::nullopt;
    values.push_back(array->values);
    zeros.push_back(array->zero);
    scales.push_back(array->scale);
  }
  if (values.size() != concat.getNumOperands())
    return std::nullopt;
  const unsigned axis = concat.getAxis();
  return Quantized{b.concat(values, axis), b.concat(zeros, axis),
                   b.concat(scales, axis)};
}

///   gather(dequantize(q, z, s), i)   =>   dequantize(gather(q, i), z, s)
static Value lookUpIntegers(ArrayBuilder &b, GatherOp op,
                            const Quantized &table) {
  const unsigned indexed = op.getIndices().size();
  auto lookUp = [&](Value array) {
    // The integers are always looked up, which checks the indices.
    if (array == table.values ||
        !llvm::all_of(llvm::seq(indexed),
                      [&](unsigned axis) { return isSameAlong(array, axis); }))
      return b.gather(array, op.getIndices());
    for (unsigned axis = 0; axis < indexed; ++axis)
      array = b.take(array, 0, 0);
    return b.broadcast(array, shapeOf(op));
  };
  return table.transform(lookUp).build(b);
}

namespace {
/// Weights whose depth is made of blocks, each with its own scale. The importer
/// dequantises them with an axis for the blocks, and then merges that away.
struct ScaleBlocks {
  /// The weights, with the blocks along `axis`.
  Value split;
  unsigned axis;
  /// How the product reads them once merged, and its axis that walks `axis`.
  Access access;
  unsigned depthAxis;

  static std::optional<ScaleBlocks> match(ContractOp op);
};

struct FuseDequantize : impl::FuseDequantizeBase<FuseDequantize> {
protected:
  void runOnOperation() override;

private:
  Value fuse(ArrayBuilder &b, ContractOp op);
  Value fuseBlocks(ArrayBuilder &b, ContractOp op, const ScaleBlocks &blocks);
  Value replace(ArrayBuilder &b, Operation *op);

  QuantizedFinder finder;
};
} // namespace

std::optional<ScaleBlocks> ScaleBlocks::match(ContractOp op) {
  auto view = op.getRhs().getDefiningOp<ViewOp>();
  auto merge = view ? view.getSource().getDefiningOp<ReshapeOp>() : ReshapeOp();
  if (!merge || !isQuantizedConstant(merge) ||
      rankOf(merge.getSource()) != rankOf(merge) + 1)
    return std::nullopt;
  const ArrayRef<Extent> split = shapeOf(merge.getSource());
  const ArrayRef<Extent> merged = shapeOf(merge);
  const unsigned axis = llvm::mismatch(merged, split).first - merged.begin();
  if (axis == merged.size() ||
      merged.drop_front(axis + 1) != split.drop_front(axis + 2) ||
      !provablyAtMost(split[axis], kMostScaleBlocks))
    return std::nullopt;
  const auto weights = Quantized::match(merge.getSource().getDefiningOp());
  if (!weights || !weights->scale || isSameAlong(weights->scale, axis))
    return std::nullopt;
  for (const unsigned depthAxis : llvm::seq(rankOf(op), rankOf(view)))
    if (view.getIndices()[axis] == Access::index(depthAxis) &&
        shapeOf(view)[depthAxis] == merged[axis] &&
        llvm::count(view.getAccess().steps[depthAxis], 0) + 1 == rankOf(merge))
      return ScaleBlocks{merge.getSource(), axis, view.getAccess(), depthAxis};
  return std::nullopt;
}

Value FuseDequantize::fuseBlocks(ArrayBuilder &b, ContractOp op,
                                 const ScaleBlocks &blocks) {
  const ArrayRef<Extent> split = shapeOf(blocks.split).drop_front(blocks.axis);
  Value sum = op.getInit();
  for (int64_t block = 0; block < split[0].getStatic(); ++block) {
    const Value x =
        b.slice(op.getLhs(), blocks.depthAxis, split[1] * block, split[1]);
    const Value w = b.view(b.take(blocks.split, blocks.axis, block),
                           blocks.access, shapeOf(x));
    const Value term = b.contract(x, w, op.getDepth().size(), sum);
    const Value fused = fuse(b, term.getDefiningOp<ContractOp>());
    sum = fused ? fused : term;
  }
  return sum;
}

/// Gives null if the product is to read its factors as they are.
Value FuseDequantize::fuse(ArrayBuilder &b, ContractOp op) {
  if (op.getScale() || typeOf(op.getLhs()).getNumElements() == 0)
    return {};
  if (const std::optional<ScaleBlocks> blocks = ScaleBlocks::match(op))
    return fuseBlocks(b, op, *blocks);
  Value lhs = op.getLhs(), rhs = op.getRhs();
  std::optional<Quantized> x = finder.find(lhs), w = finder.find(rhs);
  // The code generator expects weights on the right.
  auto areWeights = [](const std::optional<Quantized> &factor) {
    return factor && ConstantView::match(factor->values);
  };
  if (areWeights(x) && !areWeights(w)) {
    std::swap(lhs, rhs);
    std::swap(x, w);
  }
  if (!w)
    return {};
  const Value exact = x ? multiplyQuantized(b, op, *x, *w) : Value();
  return exact ? exact : multiplyByWeights(b, op, lhs, *w);
}

Value FuseDequantize::replace(ArrayBuilder &b, Operation *op) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return fuse(b, contract);
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather || typeOf(gather.getTable()).getNumElements() == 0 ||
      !isQuantizedConstant(gather.getTable()))
    return {};
  const std::optional<Quantized> table = finder.find(gather.getTable());
  return table ? lookUpIntegers(b, gather, *table) : Value();
}

/// Offers each operation to `replace`, in order, and then erases the dead ones.
static void
replaceEach(func::FuncOp model,
            function_ref<Value(ArrayBuilder &, Operation *)> replace) {
  model.walk([&](Operation *op) {
    if (op->getNumResults() != 1 || op->use_empty())
      return;
    Operation *before = op->getPrevNode();
    ArrayBuilder b(op->getLoc(), op);
    const Value result = replace(b, op);
    if (!result)
      return;
    op->getResult(0).replaceAllUsesWith(result);
    if (keepsSubnormals(op))
      for (Operation *made = op->getPrevNode(); made != before;
           made = made->getPrevNode())
        if (isComputation(made))
          keepSubnormals(made);
  });
  eraseDeadOperations(model);
}

void FuseDequantize::runOnOperation() {
  func::FuncOp model = getOperation();
  if (!model.walk([](DequantizeOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return;
  finder = {};
  replaceEach(model,
              [&](ArrayBuilder &b, Operation *op) { return replace(b, op); });
  // What is computed from the remaining constants can only now be folded.
  replaceEach(model, [](ArrayBuilder &b, Operation *op) {
    const std::optional<Quantized> array = Quantized::match(op);
    return array ? array->widen(b) : foldOperation(b, op);
  });
  cleanUp(model);
}

} // namespace rnnc
