// Matrix products.

#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "frontend/onnx/ops/Products.h"
#include "ir/dialect/Quantized.h"

namespace rnnc {

static LogicalResult expectFactors(Node &node) {
  const DType dtype = node.input(0).dtype;
  if (!isFloat(dtype) && getBytes(dtype) < 4)
    return node.error("cannot multiply matrices of {0}", getName(dtype));
  return node.expectSameType();
}

/// The shape that both operands of `lhs[..., M, K] * rhs[..., K, N]` are
/// broadcast to: `[..., M, N, K]`.
static FailureOr<Shape> getIterationSpace(Node &node, Value lhs, Value rhs) {
  const ArrayRef<Extent> left = shapeOf(lhs), right = shapeOf(rhs);
  FailureOr<Extent> depth = node.requireEqual(
      left.back(), right[right.size() - 2],
      "the inner extent of " + node.inputName(0) + " " + formatShape(left) +
          ", in a product with " + formatShape(right) + ",");
  if (failed(depth))
    return failure();
  FailureOr<Shape> shape =
      node.broadcastShapes(left.drop_back(2), right.drop_back(2));
  if (succeeded(shape))
    shape->append({left[left.size() - 2], right.back(), *depth});
  return shape;
}

static Value spreadLeft(Node &node, ArrayBuilder &b, Value lhs,
                        ArrayRef<Extent> space) {
  return node.spread(b.insertAxis(lhs, rankOf(lhs) - 1), space);
}

static Value spreadRight(Node &node, ArrayBuilder &b, Value rhs,
                         ArrayRef<Extent> space) {
  const unsigned rank = rankOf(rhs);
  return node.spread(
      b.insertAxis(b.moveAxis(rhs, rank - 2, rank - 1), rank - 2), space);
}

FailureOr<Value> buildMatMul(Node &node, ArrayBuilder &b, Value lhs,
                             Value rhs) {
  if (rankOf(lhs) == 0 || rankOf(rhs) == 0)
    return node.error("cannot take the matrix product of a scalar");
  const bool isRow = rankOf(lhs) == 1, isColumn = rankOf(rhs) == 1;
  lhs = isRow ? b.insertAxis(lhs, 0) : lhs;
  rhs = isColumn ? b.insertAxis(rhs, 1) : rhs;
  const FailureOr<Shape> space = getIterationSpace(node, lhs, rhs);
  if (failed(space))
    return failure();
  // A vector's added axis goes before the product, which then needs no view.
  auto dropAdded = [&](Value operand) {
    operand = isRow ? b.take(operand, rankOf(operand) - 3, 0) : operand;
    return isColumn ? b.take(operand, rankOf(operand) - 2, 0) : operand;
  };
  lhs = dropAdded(spreadLeft(node, b, lhs, *space));
  return b.contract(lhs, dropAdded(spreadRight(node, b, rhs, *space)), 1);
}

static LogicalResult importMatMul(Node &node, ArrayBuilder &b) {
  if (failed(expectFactors(node)))
    return failure();
  // TensorFlow merges batch and time for a dense layer, and splits them again.
  // Keeping them apart saves a copy, and leaves the time axis visible.
  Value lhs = node.input(0).value, rhs = node.input(1).value;
  auto merge = lhs.getDefiningOp<ReshapeOp>();
  const bool keepsRows =
      merge && rankOf(lhs) == 2 && rankOf(rhs) == 2 &&
      shapeOf(merge.getSource()).take_back() == shapeOf(lhs).take_back();
  FailureOr<Value> product =
      buildMatMul(node, b, keepsRows ? merge.getSource() : lhs, rhs);
  if (succeeded(product) && keepsRows)
    product = b.reshape(*product, {shapeOf(lhs)[0], shapeOf(rhs)[1]});
  return node.resultLikeInput(product);
}

static Value scale(ArrayBuilder &b, Value array, float factor) {
  if (factor == 1)
    return array;
  return b.map(
      array, [&](Scalars &s, ValueRange x) { return Real(s, x[0]) * factor; });
}

static LogicalResult importGemm(Node &node, ArrayBuilder &b) {
  const float alpha = node.getFloat("alpha", 1),
              beta = node.getFloat("beta", 1);
  if (failed(expectFactors(node)) ||
      (node.input(0).rank() == 0 && failed(node.expectRank(0, 2))) ||
      failed(node.expectRank(1, 2)) ||
      ((alpha != 1 || beta != 1) && failed(node.expectFloat(0))))
    return failure();
  node.ignore("broadcast"); // Before opset 7, a small bias needed this.
  Value lhs = node.input(0).value, rhs = node.input(1).value;
  const unsigned rank = rankOf(lhs);
  if (node.getFlag("transA") && rank > 1)
    lhs = b.moveAxis(lhs, rank - 1, rank - 2);
  lhs = rank == 1 ? b.insertAxis(lhs, 0) : lhs;
  rhs = node.getFlag("transB") ? b.transpose(rhs, {1, 0}) : rhs;
  const FailureOr<Shape> space = getIterationSpace(node, lhs, rhs);
  if (failed(space))
    return failure();

  Value bias;
  if (node.input(2) && beta != 0)
    bias = node.broadcastTo(scale(b, node.input(2).value, beta),
                            ArrayRef(*space).drop_back(),
                            "the bias " + node.inputName(2));
  lhs = spreadLeft(node, b, lhs, *space);
  Value y;
  if (alpha != 1 && isQuantizedConstant(rhs)) {
    // Scaling the weights would widen them.
    y = scale(b, b.contract(lhs, spreadRight(node, b, rhs, *space), 1), alpha);
    y = bias ? b.apply<arith::AddFOp>({y, bias}) : y;
  } else {
    y = b.contract(lhs, spreadRight(node, b, scale(b, rhs, alpha), *space), 1,
                   bias);
  }
  return node.resultLikeInput(rank == 1 ? b.take(y, 0, 0) : y);
}

Operators getProductOperators() {
  return {
      {"Gemm", 2, 3, importGemm},
      {"MatMul", 2, 2, importMatMul},
  };
}

} // namespace rnnc
