// ONNX Runtime's quantised forms of operators without weights. QLinearAdd, for
// one, dequantises its inputs, runs Add, and quantises the result.

#include "frontend/onnx/ops/Elementwise.h"
#include "frontend/onnx/ops/Quantization.h"

namespace rnnc {

/// One scale or zero point for all of `shape`.
static Value spreadSingle(Node &node, ArrayBuilder &b, Value parameter,
                          unsigned index, ArrayRef<Extent> shape) {
  if (product(shapeOf(parameter)) == 1)
    return b.broadcast(b.reshape(parameter, {}), shape);
  node.error("{0} has the shape {1}, but must be one number",
             node.inputName(index), formatShape(shapeOf(parameter)));
  return b.zeros(typeOf(parameter).withShape(shape));
}

/// Runs the float operator on the inputs `operands`. From `firstBytes` on, each
/// of those is followed by its scale and its zero point. Those of the result
/// are at `resultScale` and after it.
static LogicalResult runInFloats(Node &node, ArrayBuilder &b,
                                 ArrayRef<unsigned> operands,
                                 unsigned resultScale,
                                 unsigned firstBytes = 0) {
  const DType dtype = node.input(operands.back()).dtype;
  for (const unsigned index : operands.drop_front(firstBytes)) {
    const Tensor x = node.input(index);
    if (!x || !node.input(index + 1))
      return node.error("input {0} is missing", x ? index + 2 : index + 1);
    checkBytes(node, index);
    auto spread = [&](Value parameter, unsigned at) {
      return spreadSingle(node, b, parameter, at, x.shape());
    };
    node.setInput(index, {dequantize(node, b, x, index + 1, index + 2, spread),
                          DType::Float32});
  }
  if (!node.input(resultScale))
    return node.error("input {0} is missing", resultScale + 1);
  if (node.input(resultScale + 1))
    checkBytes(node, resultScale + 1);
  auto read = [&](unsigned index) {
    return node.input(index)
               ? spreadSingle(node, b, readFloats(node, b, index), index, {})
               : b.zeros(ArrayType::get({}, b.getF32Type()));
  };
  const Value scale = read(resultScale), zero = read(resultScale + 1);

  const StringRef type = node.getOpType().drop_front(strlen("QLinear"));
  node.passOnAs(type, operands);
  if (node.hasFailed() || failed(findOperator(type)->import(node, b)))
    return failure();
  const Tensor y = node.output(0);
  if (!y)
    return success();
  const Value steps =
      b.apply<arith::DivFOp>({y.value, b.broadcast(scale, y.shape())});
  return node.result(
      quantize(node, b, steps, b.broadcast(zero, y.shape()), dtype), dtype);
}

static LogicalResult importQLinearUnary(Node &node, ArrayBuilder &b) {
  return runInFloats(node, b, {0}, 3);
}

static LogicalResult importQLinearBinary(Node &node, ArrayBuilder &b) {
  return runInFloats(node, b, {0, 3}, 6);
}

static LogicalResult importQLinearWhere(Node &node, ArrayBuilder &b) {
  return runInFloats(node, b, {0, 1, 4}, 7, /*firstBytes=*/1);
}

static LogicalResult importQLinearConcat(Node &node, ArrayBuilder &b) {
  SmallVector<unsigned> operands;
  for (unsigned index = 2; index < node.getNumInputs(); index += 3)
    operands.push_back(index);
  return runInFloats(node, b, operands, 0);
}

static LogicalResult importQLinearPool(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  if (!node.getFlag("channels_last") || x.rank() < 3)
    return importQLinearUnary(node, b);
  node.setInput(0, x.with(b.moveAxis(x.value, x.rank() - 1, 1)));
  if (failed(importQLinearUnary(node, b)))
    return failure();
  const Tensor y = node.output(0);
  return y ? node.result(y.with(b.moveAxis(y.value, 1, x.rank() - 1)))
           : success();
}

static LogicalResult importQLinearSoftmax(Node &node, ArrayBuilder &b) {
  // Softmax changed its meaning at opset 13.
  const int64_t opset = node.getInt("opset", node.getOpset());
  if ((opset < 13) != (node.getOpset() < 13))
    return node.error("is written for opset {0}, but the model for opset {1}",
                      opset, node.getOpset());
  return importQLinearUnary(node, b);
}

Operators getQLinearOperators() {
  return {
      {"com.microsoft.QLinearAdd", 2, 8, importQLinearBinary},
      {"com.microsoft.QLinearAveragePool", 2, 5, importQLinearPool},
      {"com.microsoft.QLinearConcat", 5, kVariadic, importQLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", 5, 5, importQLinearPool},
      {"com.microsoft.QLinearLeakyRelu", 2, 5, importQLinearUnary},
      {"com.microsoft.QLinearMul", 2, 8, importQLinearBinary},
      {"com.microsoft.QLinearSigmoid", 2, 5, importQLinearUnary},
      {"com.microsoft.QLinearSoftmax", 2, 5, importQLinearSoftmax},
      {"com.microsoft.QLinearWhere", 9, 9, importQLinearWhere},
  };
}

} // namespace rnnc
