// Folds operations whose operands are all constant.

#include "ir/Fold.h"

#include "ir/Constant.h"
#include "ir/External.h"
#include "ir/FoldExtents.h"
#include "ir/HostKernels.h"

namespace rnnc {

/// A result may have this many elements, or as many as its operands store:
/// folding must not turn a small file into a large library.
constexpr int64_t kMaxGrowth = 1 << 18;
/// The most elements, repeats included, that an operand may have.
constexpr int64_t kMaxWork = 1 << 26;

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

static bool isWithinLimits(ArrayRef<HostArray> operands,
                           ArrayRef<int64_t> shape) {
  Extent stored;
  for (const HostArray &operand : operands) {
    if (!provablyAtMost(product(toShape(operand.shape)), kMaxWork))
      return false;
    stored += countStored(operand);
  }
  return provablyAtMost(product(toShape(shape)),
                        Extent::max(stored, kMaxGrowth));
}

static Value foldConstants(ArrayBuilder &builder, Operation *op) {
  if (!isa<MapOp, ContractOp, ReduceOp, ConcatOp, GatherOp, ScatterOp, SortOp,
           ReshapeOp>(op))
    return {};
  const Value result = op->getResult(0);
  if (isa<ReshapeOp>(op) && ConstantView::match(result))
    return {};
  SmallVector<HostArray, 3> operands;
  for (Value operand : op->getOperands()) {
    std::optional<HostArray> array = HostArray::matchConstant(operand);
    if (!array)
      return {};
    operands.push_back(std::move(*array));
  }
  const std::optional<SmallVector<int64_t>> shape = dropRepeats(op, operands);
  if (!shape || !isWithinLimits(operands, *shape))
    return {};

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
  return builder.broadcast(stored, shapeOf(result));
}

Value foldOperation(ArrayBuilder &builder, Operation *op) {
  if (Value constant = foldConstants(builder, op))
    return constant;
  if (op->getNumResults() != 1 || !isa<ArrayType>(op->getResult(0).getType()))
    return {};
  const std::optional<Shape> values = simplifyExtents(op);
  return values ? builder.extents(*values, typeOf(op->getResult(0))) : Value();
}

} // namespace rnnc
