// Folds operations whose operands are all constant.

#include "ir/eval/Fold.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/External.h"
#include "ir/dialect/Quantized.h"
#include "ir/dialect/Trained.h"
#include "ir/eval/HostKernels.h"

namespace rnnc {

/// A result may have this many elements, or as many as its operands store:
/// folding must not turn a small file into a large library.
constexpr int64_t kMaxGrowth = 1 << 18;
/// The most elements, repeats included, that an operand may have.
constexpr int64_t kMaxWork = 1 << 26;
/// The most elements that a result may gain by reading one constant many times.
constexpr int64_t kMaxRepeated = 1 << 22;

/// An upper bound on the distinct elements that the array reads.
static Extent countStored(const HostArray &array) {
  Extent count = 1;
  for (auto [extent, stride] : llvm::zip(array.shape, array.strides))
    if (stride != 0)
      count *= extent;
  return count;
}

/// Whether an axis of the result is the same axis of every operand.
static bool isElementwiseAxis(Operation *op, unsigned axis) {
  if (auto concat = dyn_cast<ConcatOp>(op))
    return axis != concat.getAxis();
  return isa<MapOp, ContractOp, ReduceOp>(op);
}

/// Shrinks to extent 1 each axis along which no operand varies, and returns the
/// shape of what is left to compute. Fails if that needs a symbolic extent.
static std::optional<SmallVector<int64_t>>
dropRepeats(Operation *op, MutableArrayRef<HostArray> operands) {
  Shape shape(shapeOf(op->getResult(0)));
  SmallVector<Shape> operandShapes;
  for (Value operand : op->getOperands())
    operandShapes.emplace_back(shapeOf(operand));
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    if (!isElementwiseAxis(op, axis) || shape[axis] == 0 ||
        llvm::any_of(operands, [&](const HostArray &operand) {
          return operand.strides[axis] != 0;
        }))
      continue;
    shape[axis] = 1;
    for (auto [operand, extents] : llvm::zip(operands, operandShapes))
      extents[axis] = operand.shape[axis] = 1;
  }
  if (!llvm::all_of(operandShapes, tryStatic))
    return std::nullopt;
  return tryStatic(shape);
}

/// The elements of the constants behind the operands, each counted once.
static int64_t countDistinct(Operation *op) {
  llvm::SmallDenseSet<Attribute> seen;
  int64_t count = 0;
  for (Value operand : op->getOperands())
    if (const auto view = ConstantView::match(operand);
        view && seen.insert(view->storage).second)
      count += view->storage.getNumElements();
  return count;
}

/// How many offsets the kernel lists before it starts.
static Extent countListedOffsets(Operation *op, ArrayRef<HostArray> operands) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return product(contract.getDepth());
  return isa<GatherOp, ScatterOp>(op) ? operands.back().getNumElements() : 0;
}

static bool isWithinLimits(Operation *op, ArrayRef<HostArray> operands,
                           ArrayRef<int64_t> shape) {
  Extent stored;
  for (const HostArray &operand : operands) {
    if (!provablyAtMost(product(toShape(operand.shape)), kMaxWork))
      return false;
    stored += countStored(operand);
  }
  stored = Extent::min(stored, countDistinct(op) + kMaxRepeated);
  const Extent most = Extent::max(stored, kMaxGrowth);
  return provablyAtMost(product(toShape(shape)), most) &&
         provablyAtMost(countListedOffsets(op, operands), most);
}

/// If `op` is to become a constant, reads its operands and returns the shape to
/// compute.
static std::optional<SmallVector<int64_t>>
matchFoldable(Operation *op, SmallVectorImpl<HostArray> &operands) {
  if (!isa<MapOp, ContractOp, ReduceOp, ConcatOp, GatherOp, ScatterOp, SortOp,
           DftOp, ReshapeOp>(op) ||
      (isa<ReshapeOp>(op) && ConstantView::match(op->getResult(0))))
    return std::nullopt;
  for (Value operand : op->getOperands()) {
    std::optional<HostArray> array = HostArray::matchConstant(operand);
    if (!array)
      return std::nullopt;
    operands.push_back(std::move(*array));
  }
  std::optional<SmallVector<int64_t>> shape = dropRepeats(op, operands);
  if (!shape || !isWithinLimits(op, operands, *shape))
    return std::nullopt;
  return shape;
}

int64_t countFoldingSteps(Operation *op) {
  SmallVector<HostArray, 3> operands;
  const std::optional<SmallVector<int64_t>> shape = matchFoldable(op, operands);
  if (!shape)
    return 0;
  if (auto dft = dyn_cast<DftOp>(op))
    return llvm::product_of(*shape) *
           llvm::Log2_64_Ceil(2 * dft.getLength().getStatic());
  // A gather reads only a part of its table.
  const HostArray &largest = isa<GatherOp>(op) ? operands.back() : operands[0];
  return std::max(llvm::product_of(*shape), largest.getNumElements());
}

/// Whether the result counts as trained weights: if its largest operand does.
/// So weights times a mask do, and a Fourier table times a stored window does
/// not.
static bool foldsToWeights(Operation *op, ArrayRef<HostArray> operands) {
  int64_t trained = 0, other = 0;
  for (auto [value, array] : llvm::zip(op->getOperands(), operands)) {
    const bool isIndex =
        isa<GatherOp, ScatterOp>(op) &&
        elementTypeOf(value) != elementTypeOf(op->getResult(0));
    int64_t &largest = hasTrainedMark(value) ? trained : other;
    if (!isIndex)
      largest = std::max(largest, countStored(array).staticOr(0));
  }
  return trained > 0 && trained >= other;
}

static Value foldConstants(ArrayBuilder &builder, Operation *op) {
  SmallVector<HostArray, 3> operands;
  const std::optional<SmallVector<int64_t>> shape = matchFoldable(op, operands);
  if (!shape)
    return {};
  const Value result = op->getResult(0);

  // A bad index is left for the run to report, which may never reach it.
  const std::optional<HostTensor> tensor =
      isa<ReshapeOp>(op) ? operands[0].copy(getHostType(elementTypeOf(result)))
                         : llvm::expectedToOptional(
                               runKernel(op, operands, Precision::Native));
  if (!tensor)
    return {};
  const Type element = elementTypeOf(result);
  const uint64_t origin = tensor->bytes.empty() ? 0 : deriveExternalOrigin(op);
  const Value stored = origin
                           ? builder.constant(getExternalConstant(
                                 RankedTensorType::get(*shape, element), origin,
                                 HeapAsmResourceBlob::allocateAndCopyWithAlign(
                                     tensor->bytes, alignof(int64_t))))
                           : builder.constant(*shape, element, tensor->bytes);
  if (foldsToWeights(op, operands))
    markTrained(stored, *llvm::max_element(llvm::map_to_vector(
                            op->getOperands(), getLeastBits)));
  return builder.broadcast(stored, shapeOf(result));
}

Value foldOperation(ArrayBuilder &builder, Operation *op) {
  // Folding would widen the weights.
  if (isDequantize(op))
    return {};
  if (Value constant = foldConstants(builder, op))
    return constant;
  if (op->getNumResults() != 1 || !isa<ArrayType>(op->getResult(0).getType()))
    return {};
  const std::optional<Shape> values = simplifyExtents(op);
  return values ? builder.extents(*values, typeOf(op->getResult(0))) : Value();
}

} // namespace rnnc
