// Conversions between floats and quantised integers, and the quantised LSTM.

#include "frontend/onnx/GraphBuilder.h"
#include "frontend/onnx/ops/Axes.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "frontend/onnx/ops/Quantization.h"
#include "ir/dialect/Constant.h"

namespace rnnc {

/// A scale or a zero point for each element of the first input. The node gives
/// one in all, one for each position along an axis, or one for each block along
/// it. With `keepsBlocks`, the blocks have an axis of their own.
static Value spreadParameter(Node &node, ArrayBuilder &b, Value parameter,
                             unsigned index, bool keepsBlocks = false) {
  const ArrayRef<Extent> shape = node.input(0).shape();
  const int64_t given = node.getInt("axis", 1);
  const int64_t block = node.getInt("block_size", 0);
  if (product(shapeOf(parameter)) == 1)
    return b.broadcast(b.reshape(parameter, {}), shape);
  const FailureOr<unsigned> axis = node.toAxis(given, shape.size());
  if (block < 0 || block > kMaxExtent)
    node.error("block_size cannot be {0}", block);
  if (failed(axis) || node.hasFailed())
    return b.zeros(typeOf(parameter).withShape(shape));

  // A vector that the call gives one element holds for the whole tensor.
  if (!block && rankOf(parameter) == 1 && !shapeOf(parameter)[0].isStatic())
    return node.broadcastTo(alignAt(b, parameter, *axis, shape.size()), shape,
                            node.inputName(index));
  Shape expected = {shape[*axis]};
  if (block) {
    expected.assign(shape.begin(), shape.end());
    expected[*axis] = shape[*axis].ceilDiv(block);
  }
  const Value fitted = node.conform(parameter, expected, node.inputName(index));
  if (!block)
    return b.spreadAlong(fitted, *axis, shape);
  const Value blocks = b.insertAxis(fitted, *axis + 1, block);
  if (keepsBlocks)
    return blocks;
  expected[*axis] *= block;
  return b.slice(b.reshape(blocks, expected), *axis, 0, shape[*axis]);
}

/// A type that is given as an attribute, where 0 means that it is not.
static std::optional<DType> findOptionalType(Node &node, StringRef name) {
  return node.getInt(name, 0) == 0 ? std::nullopt : node.findDType(name);
}

static LogicalResult importQuantizeLinear(Node &node, ArrayBuilder &b) {
  const std::optional<DType> declared = findOptionalType(node, "output_dtype");
  const DType dtype =
      node.input(2) ? node.input(2).dtype : declared.value_or(DType::UInt8);
  if (dtype == DType::Bool || isFloat(dtype) || getBytes(dtype) > 2 ||
      dtype != declared.value_or(dtype))
    return node.error("cannot quantise to {0}",
                      getName(declared.value_or(dtype)));
  if (findOptionalType(node, "precision").value_or(DType::Float32) !=
      DType::Float32)
    return node.error("precision must be float32");
  node.ignore("saturate"); // It is about the 8-bit floats.
  const Value scale = spreadParameter(node, b, readFloats(node, b, 1), 1);
  const Value zero = node.input(2)
                         ? spreadParameter(node, b, readFloats(node, b, 2), 2)
                         : b.zeros(typeOf(scale));
  const Value steps = b.apply<arith::DivFOp>({readFloats(node, b, 0), scale});
  return node.result(quantize(node, b, steps, zero, dtype), dtype);
}

/// The shape in which to dequantise the input. Weights that are made of whole
/// blocks get an axis for those, so that each scale is still stored once.
static Shape getDequantizedShape(Node &node) {
  const Tensor x = node.input(0);
  Shape shape(x.shape());
  const int64_t block = node.getInt("block_size", 0);
  if (block < 2 || block > kMaxExtent || widensBytes(node) ||
      !ConstantView::match(x.value) || product(node.input(1).shape()) == 1)
    return shape;
  const FailureOr<unsigned> axis = node.getAxis("axis", 1, x.rank());
  if (succeeded(axis) && shape[*axis].mod(block) == 0) {
    shape[*axis] = shape[*axis].floorDiv(block);
    shape.insert(shape.begin() + *axis + 1, block);
  }
  return shape;
}

static LogicalResult importDequantizeLinear(Node &node, ArrayBuilder &b) {
  const DType dtype =
      findOptionalType(node, "output_dtype").value_or(node.input(1).dtype);
  if (!isFloat(dtype))
    return node.error("cannot dequantise to {0}", getName(dtype));
  const Tensor x = node.input(0);
  const Shape shape = getDequantizedShape(node);
  auto spread = [&](Value parameter, unsigned index) {
    return b.reshape(
        spreadParameter(node, b, parameter, index, shape.size() > x.rank()),
        shape);
  };
  const Value y = dequantize(node, b, x.with(b.reshape(x.value, shape)), 1, 2,
                             spread, node.getFlag(kRoundsOperandAttribute));
  return node.result(b.reshape(y, x.shape()), dtype);
}

static LogicalResult importDynamicQuantizeLinear(Node &node, ArrayBuilder &b) {
  for (auto [index, output] : llvm::enumerate(quantizeByRange(node, b)))
    node.setOutput(index, output);
  return success();
}

/// An LSTM on the dequantised weights. ONNX Runtime rounds the input and the
/// state to 8 bits before each product, in groups that depend on its number of
/// threads. So the products here may round them too, in their own way.
static LogicalResult importDynamicQuantizeLSTM(Node &node, ArrayBuilder &b) {
  for (const unsigned index : {1, 2}) {
    checkBytes(node, index);
    if (failed(node.expectRank(index, 3)))
      return failure();
    // From [direction, column, row] to the order of ONNX's own LSTM.
    const Tensor weights =
        node.input(index).with(b.transpose(node.input(index).value, {0, 2, 1}));
    const unsigned scale = 6 + 2 * index, zero = scale + 1;
    if (!node.input(scale) || !node.input(zero))
      return node.error("input {0} is missing",
                        (node.input(scale) ? zero : scale) + 1);
    // A scale or a zero point is for each direction, or for each of its rows.
    auto spread = [&](Value parameter, unsigned at) {
      return node.broadcastTo(alignAt(b, parameter, 0, 3), weights.shape(),
                              node.inputName(at));
    };
    node.setInput(index, {dequantize(node, b, weights, scale, zero, spread,
                                     /*roundsOperand=*/true),
                          DType::Float32});
  }
  return findOperator("LSTM")->import(node, b);
}

Operators getQuantizationOperators() {
  Operators rows = {
      {"DequantizeLinear", 2, 3, importDequantizeLinear},
      {"DynamicQuantizeLinear", 1, 1, importDynamicQuantizeLinear,
       Takes::Floats},
      {"QuantizeLinear", 2, 3, importQuantizeLinear},
      {"com.microsoft.DequantizeLinear", 2, 3, importDequantizeLinear},
      {"com.microsoft.DynamicQuantizeLSTM", 3, 12, importDynamicQuantizeLSTM},
      {"com.microsoft.QuantizeLinear", 2, 3, importQuantizeLinear},
  };
  llvm::append_range(rows, getIntegerProductOperators());
  llvm::append_range(rows, getQLinearOperators());
  llvm::sort(rows, [](const Operator &a, const Operator &b) {
    return a.name < b.name;
  });
  return rows;
}

} // namespace rnnc
