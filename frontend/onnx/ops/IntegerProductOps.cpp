// Matrix products and convolutions of bytes, whose sums are exact.

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "frontend/onnx/ops/Products.h"
#include "frontend/onnx/ops/Quantization.h"
#include "frontend/onnx/ops/Window.h"
#include "ir/dialect/Trained.h"

namespace rnnc {

namespace {
/// The numbers of the inputs that a product is made of. The first input is its
/// left factor.
struct FactorInputs {
  unsigned leftZero, right, rightZero;
};
} // namespace

constexpr FactorInputs kIntegerInputs{2, 1, 3}, kQLinearInputs{2, 3, 5};

/// The type in which to sum `depth` products of widened bytes. Floats are the
/// faster, and exact while the sums stay below 2^24.
static DType getWideType(const Extent &depth) {
  return provablyAtMost(depth * 255 * 255, 1 << 24) ? DType::Float32
                                                    : DType::Int32;
}

/// The axis of a tensor that is `count` from its end, or else the first.
static unsigned fromEnd(Tensor tensor, unsigned count) {
  return std::max(tensor.rank(), count) - count;
}

/// The input `index` less the input `zero`, as `dtype`. A vector of zero points
/// lies along `axis`.
static Value center(Node &node, ArrayBuilder &b, unsigned index, unsigned zero,
                    unsigned axis, DType dtype) {
  checkBytes(node, index);
  const Tensor input = node.input(index);
  auto spread = [&](Value parameter, unsigned at) {
    return spreadTo(node, b, parameter, at, input.shape(), axis);
  };
  if (std::optional<Quantized> bytes =
          readBytes(node, b, input, zero, spread)) {
    if (isFloat(dtype))
      bytes->scale = b.splat(b.getF32FloatAttr(1), input.shape());
    return bytes->build(b);
  }

  // The product is of integers, even where it is summed in floats.
  const Value x =
      castTensor(b, input.with(keepExact(b, input.value)), dtype).value;
  if (!node.input(zero))
    return x;
  const Value point =
      spread(castTensor(b, node.input(zero), dtype).value, zero);
  return isFloat(dtype) ? b.apply<arith::SubFOp>({x, keepExact(b, point)})
                        : b.apply<arith::SubIOp>({x, point});
}

static FailureOr<Value> multiplyBytes(Node &node, ArrayBuilder &b,
                                      FactorInputs inputs) {
  const Tensor x = node.input(0), w = node.input(inputs.right);
  const DType dtype = widensBytes(node)
                          ? getWideType(product(x.shape().take_back()))
                          : DType::Int32;
  const Value lhs = center(node, b, 0, inputs.leftZero, fromEnd(x, 2), dtype);
  const Value rhs =
      center(node, b, inputs.right, inputs.rightZero, fromEnd(w, 1), dtype);
  const FailureOr<Value> sums = buildMatMul(node, b, lhs, rhs);
  if (failed(sums))
    return failure();
  return castTensor(b, {*sums, dtype}, DType::Int32).value;
}

static FailureOr<Value> convolveBytes(Node &node, ArrayBuilder &b,
                                      FactorInputs inputs) {
  const Tensor w = node.input(inputs.right);
  if (w.rank() == 0)
    return node.expectRank(inputs.right, 3);
  // A stream keeps past frames in the wide type, and saved streams rely on it.
  const bool mayKeepFrames = node.getImporter().willStream && w.rank() > 2 &&
                             product(w.shape().drop_front(2)) != 1;
  const DType dtype = widensBytes(node) || mayKeepFrames
                          ? getWideType(product(w.shape().drop_front()))
                          : DType::Int32;
  const Value x = center(node, b, 0, inputs.leftZero, 1, dtype);
  const Value weights =
      center(node, b, inputs.right, inputs.rightZero, 0, dtype);
  const FailureOr<Value> sums = buildConvolution(node, b, x, weights, {});
  if (failed(sums))
    return failure();
  return castTensor(b, {*sums, dtype}, DType::Int32).value;
}

template <auto kMultiply>
static LogicalResult importIntegerProduct(Node &node, ArrayBuilder &b) {
  const FailureOr<Value> sums = kMultiply(node, b, kIntegerInputs);
  return failed(sums) ? failure() : node.result(*sums, DType::Int32);
}

/// An input in float32, for each of the sums. A vector lies along `axis`.
static Value spreadOverSums(Node &node, ArrayBuilder &b, unsigned index,
                            Value sums, unsigned axis) {
  return spreadTo(node, b, readFloats(node, b, index), index, shapeOf(sums),
                  axis);
}

/// Adds the input `index` to the sums, if it is given.
static Value addIntegerBias(Node &node, ArrayBuilder &b, Value sums,
                            unsigned index) {
  if (!node.input(index))
    return sums;
  const Value bias = castTensor(b, node.input(index), DType::Int32).value;
  return b.apply<arith::AddIOp>(
      {sums, spreadTo(node, b, bias, index, shapeOf(sums), 1)});
}

/// The sums times the first two scales and `alpha`, and over the third scale if
/// there is one. It is one map, so that a rolled cell stores each step's scales
/// and not their products for each channel.
static Value rescale(ArrayBuilder &b, Value sums, ArrayRef<Value> scales,
                     float alpha = 1) {
  SmallVector<Value> inputs{sums};
  llvm::append_range(inputs, scales);
  return b.map(inputs, [&](Scalars &s, ValueRange in) {
    const Real left = alpha == 1 ? Real(s, in[1]) : Real(s, in[1]) * alpha;
    const Real both = left * Real(s, in[2]);
    return Real(s, buildCast(s, in[0], DType::Int32, DType::Float32)) *
           (in.size() > 3 ? both / Real(s, in[3]) : both);
  });
}

/// Gives a QLinear node its result, from the integer sums. A vector of scales
/// lies along `rowAxis` for the first factor and the result, and along
/// `columnAxis` for the second factor.
static LogicalResult requantize(Node &node, ArrayBuilder &b, Value sums,
                                unsigned rowAxis, unsigned columnAxis) {
  checkBytes(node, 7);
  const Value lhsScale = spreadOverSums(node, b, 1, sums, rowAxis);
  const Value rhsScale = spreadOverSums(node, b, 4, sums, columnAxis);
  const Value resultScale = spreadOverSums(node, b, 6, sums, rowAxis);
  const Value zero = spreadOverSums(node, b, 7, sums, rowAxis);
  Value steps;
  if (widensBytes(node)) {
    // Blobs of external weights hold the scales folded into one.
    const Value scale = b.apply<arith::DivFOp>(
        {b.apply<arith::MulFOp>({lhsScale, rhsScale}), resultScale});
    steps = b.apply<arith::MulFOp>(
        {castTensor(b, {sums, DType::Int32}, DType::Float32).value, scale});
  } else {
    steps = rescale(b, sums, {lhsScale, rhsScale, resultScale});
  }
  const DType dtype = node.input(7).dtype;
  return node.result(quantize(node, b, steps, zero, dtype), dtype);
}

static LogicalResult importQLinearMatMul(Node &node, ArrayBuilder &b) {
  const FailureOr<Value> sums = multiplyBytes(node, b, kQLinearInputs);
  if (failed(sums))
    return failure();
  const Tensor result{*sums, DType::Int32};
  const unsigned columns = node.input(3).rank() > 1 ? 1 : 0;
  return requantize(node, b, *sums, fromEnd(result, columns + 1),
                    fromEnd(result, 1));
}

static LogicalResult importQLinearConv(Node &node, ArrayBuilder &b) {
  const FailureOr<Value> sums = convolveBytes(node, b, kQLinearInputs);
  if (failed(sums))
    return failure();
  return requantize(node, b, addIntegerBias(node, b, *sums, 8), 0, 1);
}

/// The result is in floats, unless the node gives it a scale and a zero point.
static LogicalResult importQGemm(Node &node, ArrayBuilder &b) {
  for (auto [index, flag] : {std::pair(0, "transA"), std::pair(3, "transB")}) {
    if (failed(node.expectRank(index, 2)))
      return failure();
    if (const Tensor factor = node.input(index); node.getFlag(flag))
      node.setInput(index, factor.with(b.transpose(factor.value, {1, 0})));
  }
  if (!node.input(7) != !node.input(8))
    return node.error("needs both y_scale and y_zero_point, or neither");
  const FailureOr<Value> product = multiplyBytes(node, b, kQLinearInputs);
  if (failed(product))
    return failure();
  const Value sums = addIntegerBias(node, b, *product, 6);
  const float alpha = node.getFloat("alpha", 1);
  SmallVector<Value> scales{spreadOverSums(node, b, 1, sums, 0),
                            spreadOverSums(node, b, 4, sums, 1)};
  if (!node.input(7))
    return node.result(rescale(b, sums, scales, alpha), DType::Float32);
  checkBytes(node, 8);
  scales.push_back(spreadOverSums(node, b, 7, sums, 0));
  const Value zero = spreadOverSums(node, b, 8, sums, 0);
  const DType dtype = node.input(8).dtype;
  return node.result(
      quantize(node, b, rescale(b, sums, scales, alpha), zero, dtype), dtype);
}

/// Its inputs are the two factors, their scales, their zero points and a bias.
static LogicalResult importMatMulIntegerToFloat(Node &node, ArrayBuilder &b) {
  const FailureOr<Value> sums = multiplyBytes(node, b, {4, 1, 5});
  if (failed(sums) || failed(node.expectFloat(2)))
    return failure();
  auto spread = [&](unsigned index) {
    return spreadOverSums(node, b, index, *sums,
                          fromEnd({*sums, DType::Int32}, 1));
  };
  Value y = rescale(b, *sums, {spread(2), spread(3)});
  if (node.input(6))
    y = b.apply<arith::AddFOp>({y, spread(6)});
  return node.result(y, node.input(2).dtype);
}

static LogicalResult importDynamicQuantizeMatMul(Node &node, ArrayBuilder &b) {
  if (failed(node.expectType(0, node.input(0).dtype == DType::Float32,
                             "be float32")))
    return failure();
  const auto [bytes, scale, zero] = quantizeByRange(node, b);
  node.passOnAs("MatMulIntegerToFloat", {0, 1, 0, 2, 0, 3, 4});
  node.setInput(0, bytes);
  node.setInput(2, scale);
  node.setInput(4, zero);
  return importMatMulIntegerToFloat(node, b);
}

Operators getIntegerProductOperators() {
  return {
      {"ConvInteger", 2, 4, importIntegerProduct<convolveBytes>},
      {"MatMulInteger", 2, 4, importIntegerProduct<multiplyBytes>},
      {"QLinearConv", 8, 9, importQLinearConv},
      {"QLinearMatMul", 8, 8, importQLinearMatMul},
      {"com.microsoft.DynamicQuantizeMatMul", 3, 5,
       importDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", 4, 7, importMatMulIntegerToFloat},
      {"com.microsoft.QGemm", 6, 9, importQGemm},
  };
}

} // namespace rnnc
