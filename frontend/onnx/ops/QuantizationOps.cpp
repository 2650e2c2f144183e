// What ONNX Runtime's quantiser writes into a model.

#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Axes.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "frontend/onnx/ops/Products.h"
#include "frontend/onnx/ops/Window.h"
#include "ir/dialect/Trained.h"

namespace rnnc {

/// What follows can be built from any type, so the importer carries on.
static void checkBytes(Node &node, unsigned index) {
  const DType dtype = node.input(index).dtype;
  (void)node.expectType(index, dtype == DType::Int8 || dtype == DType::UInt8,
                        "be int8 or uint8");
}

/// A scale or a zero point for each element of the first input, as floats. The
/// node gives one in all, one for each position along an axis, or one for each
/// block along it.
static FailureOr<Value> spreadParameter(Node &node, ArrayBuilder &b,
                                        unsigned index) {
  const ArrayRef<Extent> shape = node.input(0).shape();
  const int64_t given = node.getInt("axis", 1);
  const int64_t block = node.getInt("block_size", 0);
  if (!node.input(index))
    return b.zeros(ArrayType::get(shape, b.getF32Type()));
  const Value parameter =
      castTensor(b, node.input(index), DType::Float32).value;
  if (product(shapeOf(parameter)) == 1)
    return b.broadcast(b.reshape(parameter, {}), shape);
  const FailureOr<unsigned> axis = node.toAxis(given, shape.size());
  if (failed(axis))
    return failure();
  if (block < 0 || block > kMaxExtent)
    return node.error("block_size cannot be {0}", block);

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
  expected[*axis] *= block;
  return b.slice(b.reshape(b.insertAxis(fitted, *axis + 1, block), expected),
                 *axis, 0, shape[*axis]);
}

/// Rounds to the nearest integer of `dtype`, or its limit. NaN gives the
/// lowest.
static Real saturate(Real x, DType dtype) {
  const double count = std::ldexp(1.0, static_cast<int>(getBytes(dtype)) * 8);
  const double low = isSignedInteger(dtype) ? -count / 2 : 0;
  const double high = low + count - 1;
  const Real raised = x.when(x > low, x.number(low));
  return raised.when(raised < high, x.number(high)).apply<math::RoundEvenOp>();
}

/// Rounds a number of steps from the zero point to an integer of `dtype`.
static Value quantize(ArrayBuilder &b, Value steps, Value zero, DType dtype) {
  return b.map({steps, zero}, [&](Scalars &s, ValueRange in) {
    const Real rounded = Real(s, in[0]).apply<math::RoundEvenOp>();
    const Value whole = arith::FPToSIOp::create(
        s, s.getI32Type(), Value(saturate(rounded + Real(s, in[1]), dtype)));
    return buildCast(s, whole, DType::Int32, dtype);
  });
}

/// `(x - zero) * scale`, where `x` holds integers.
static Value dequantize(ArrayBuilder &b, Tensor x, Value scale, Value zero) {
  return b.map({x.value, scale, zero}, [&](Scalars &s, ValueRange in) {
    const Real whole(s, buildCast(s, in[0], x.dtype, DType::Float32));
    return (whole - Real(s, in[2])) * Real(s, in[1]);
  });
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
  const FailureOr<Value> scale = spreadParameter(node, b, 1);
  const FailureOr<Value> zero = spreadParameter(node, b, 2);
  if (failed(scale) || failed(zero))
    return failure();
  const Value x = castTensor(b, node.input(0), DType::Float32).value;
  return node.result(
      quantize(b, b.apply<arith::DivFOp>({x, *scale}), *zero, dtype), dtype);
}

static LogicalResult importDequantizeLinear(Node &node, ArrayBuilder &b) {
  const DType dtype =
      findOptionalType(node, "output_dtype").value_or(node.input(1).dtype);
  if (!isFloat(dtype))
    return node.error("cannot dequantise to {0}", getName(dtype));
  const FailureOr<Value> scale = spreadParameter(node, b, 1);
  const FailureOr<Value> zero = spreadParameter(node, b, 2);
  if (failed(scale) || failed(zero))
    return failure();
  return node.result(dequantize(b, node.input(0), *scale, *zero), dtype);
}

static LogicalResult importDynamicQuantizeLinear(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  const Reducer reducer(b, x.shape(), axisRange(0, x.rank()));
  auto includingZero = [&](Combiner combiner) {
    return b.map(
        reducer.reduce(combiner, x.value), [&](Scalars &s, ValueRange in) {
          return buildCombiner(s, combiner, in[0], buildFloat(s, in[0], 0));
        });
  };
  const Value low = includingZero(Combiner::Min);
  const Value scale =
      b.map({low, includingZero(Combiner::Max)}, [](Scalars &s, ValueRange in) {
        const Real range = Real(s, in[1]) - Real(s, in[0]);
        return (range / 255).when(range > 0, range.number(1));
      });
  const Value zero = b.map({low, scale}, [](Scalars &s, ValueRange in) {
    return saturate(-Real(s, in[0]) / Real(s, in[1]), DType::UInt8);
  });
  node.setOutput(1, Tensor{scale, DType::Float32});
  node.setOutput(2, castTensor(b, {zero, DType::Float32}, DType::UInt8));
  const Value steps = b.apply<arith::DivFOp>({x.value, reducer.spread(scale)});
  return node.result(quantize(b, steps, reducer.spread(zero), DType::UInt8),
                     DType::UInt8);
}

//===----------------------------------------------------------------------===//
// Integer products
//===----------------------------------------------------------------------===//

/// The type in which to sum `depth` products of 9-bit integers. Floats are the
/// faster, and exact while the sums stay below 2^24.
static DType getSumType(const Extent &depth) {
  return provablyAtMost(depth * 255 * 255, 1 << 24) ? DType::Float32
                                                    : DType::Int32;
}

/// A scale or a zero point for each element of `shape`. A vector gives one for
/// each position along `axis`.
static Value spreadTo(Node &node, ArrayBuilder &b, unsigned index, DType dtype,
                      ArrayRef<Extent> shape, unsigned axis) {
  Value parameter = castTensor(b, node.input(index), dtype).value;
  if (product(shapeOf(parameter)) == 1)
    parameter = b.reshape(parameter, {});
  if (rankOf(parameter) == 1)
    parameter = alignAt(b, parameter, axis, shape.size());
  return node.broadcastTo(parameter, shape, node.inputName(index));
}

/// The axis of a tensor that is `count` from its end, or else the first.
static unsigned fromEnd(Tensor tensor, unsigned count) {
  return std::max(tensor.rank(), count) - count;
}

/// An input less its zero point, which is the next input but one. A vector of
/// zero points lies along `axis`.
static Value center(Node &node, ArrayBuilder &b, unsigned index, unsigned axis,
                    DType dtype) {
  checkBytes(node, index);
  // The product is of integers, even where it is summed in floats.
  const Tensor bytes = node.input(index);
  const Tensor x = castTensor(b, bytes.with(keepExact(b, bytes.value)), dtype);
  if (!node.input(index + 2))
    return x.value;
  const Value zero = spreadTo(node, b, index + 2, dtype, x.shape(), axis);
  return isFloat(dtype) ? b.apply<arith::SubFOp>({x.value, keepExact(b, zero)})
                        : b.apply<arith::SubIOp>({x.value, zero});
}

/// The factors of these two are the first input, and the input `right`.
static FailureOr<Tensor> multiplyBytes(Node &node, ArrayBuilder &b,
                                       unsigned right) {
  const Tensor x = node.input(0), w = node.input(right);
  const DType dtype = getSumType(product(x.shape().take_back()));
  const Value lhs = center(node, b, 0, fromEnd(x, 2), dtype);
  const Value rhs = center(node, b, right, fromEnd(w, 1), dtype);
  const FailureOr<Value> sums = buildMatMul(node, b, lhs, rhs);
  if (failed(sums))
    return failure();
  return castTensor(b, {*sums, dtype}, DType::Int32);
}

static FailureOr<Tensor> convolveBytes(Node &node, ArrayBuilder &b,
                                       unsigned right) {
  const Tensor w = node.input(right);
  if (w.rank() == 0)
    return node.expectRank(right, 3);
  const DType dtype = getSumType(product(w.shape().drop_front()));
  const Value x = center(node, b, 0, 1, dtype);
  const Value weights = center(node, b, right, 0, dtype);
  const FailureOr<Value> sums = buildConvolution(node, b, x, weights, {});
  if (failed(sums))
    return failure();
  return castTensor(b, {*sums, dtype}, DType::Int32);
}

template <auto kMultiply>
static LogicalResult importIntegerProduct(Node &node, ArrayBuilder &b) {
  const FailureOr<Tensor> sums = kMultiply(node, b, 1);
  return failed(sums) ? failure() : node.result(*sums);
}

/// Gives a QLinear node its result, from the integer sums. A vector of scales
/// lies along `rowAxis` for the first factor and the result, and along
/// `columnAxis` for the second factor.
static LogicalResult requantize(Node &node, ArrayBuilder &b, Tensor sums,
                                unsigned rowAxis, unsigned columnAxis) {
  checkBytes(node, 7);
  auto spread = [&](unsigned index, unsigned axis) {
    return spreadTo(node, b, index, DType::Float32, sums.shape(), axis);
  };
  const Value lhsScale = spread(1, rowAxis), rhsScale = spread(4, columnAxis);
  const Value resultScale = spread(6, rowAxis), zero = spread(7, rowAxis);
  const Value scale = b.apply<arith::DivFOp>(
      {b.apply<arith::MulFOp>({lhsScale, rhsScale}), resultScale});
  const Value steps = b.apply<arith::MulFOp>(
      {castTensor(b, sums, DType::Float32).value, scale});
  const DType dtype = node.input(7).dtype;
  return node.result(quantize(b, steps, zero, dtype), dtype);
}

static LogicalResult importQLinearMatMul(Node &node, ArrayBuilder &b) {
  const FailureOr<Tensor> sums = multiplyBytes(node, b, 3);
  if (failed(sums))
    return failure();
  const unsigned columns = node.input(3).rank() > 1 ? 1 : 0;
  return requantize(node, b, *sums, fromEnd(*sums, columns + 1),
                    fromEnd(*sums, 1));
}

static LogicalResult importQLinearConv(Node &node, ArrayBuilder &b) {
  FailureOr<Tensor> sums = convolveBytes(node, b, 3);
  if (failed(sums))
    return failure();
  if (node.input(8))
    sums->value = b.apply<arith::AddIOp>(
        {sums->value, spreadTo(node, b, 8, DType::Int32, sums->shape(), 1)});
  return requantize(node, b, *sums, 0, 1);
}

/// An LSTM on the dequantised weights. ONNX Runtime also rounds the input and
/// the state to 8 bits before each product, in groups that depend on its number
/// of threads; that noise is left out.
static LogicalResult importDynamicQuantizeLSTM(Node &node, ArrayBuilder &b) {
  for (const unsigned index : {1, 2}) {
    checkBytes(node, index);
    if (failed(node.expectRank(index, 3)))
      return failure();
    // From [direction, column, row] to the order of ONNX's own LSTM.
    const Tensor weights =
        node.input(index).with(b.transpose(node.input(index).value, {0, 2, 1}));
    // A scale or a zero point is for each direction, or for each of its rows.
    auto read = [&](unsigned at) -> FailureOr<Value> {
      if (!node.input(at))
        return node.error("input {0} is missing", at + 1);
      const Value parameter =
          castTensor(b, node.input(at), DType::Float32).value;
      return node.broadcastTo(alignAt(b, parameter, 0, 3), weights.shape(),
                              node.inputName(at));
    };
    const FailureOr<Value> scale = read(6 + 2 * index),
                           zero = read(7 + 2 * index);
    if (failed(scale) || failed(zero))
      return failure();
    node.setInput(index,
                  {dequantize(b, weights, *scale, *zero), DType::Float32});
  }
  return findOperator("LSTM")->import(node, b);
}

Operators getQuantizationOperators() {
  return {
      {"ConvInteger", 2, 4, importIntegerProduct<convolveBytes>},
      {"DequantizeLinear", 2, 3, importDequantizeLinear},
      {"DynamicQuantizeLinear", 1, 1, importDynamicQuantizeLinear,
       Takes::Floats},
      {"MatMulInteger", 2, 4, importIntegerProduct<multiplyBytes>},
      {"QLinearConv", 8, 9, importQLinearConv},
      {"QLinearMatMul", 8, 8, importQLinearMatMul},
      {"QuantizeLinear", 2, 3, importQuantizeLinear},
      {"com.microsoft.DynamicQuantizeLSTM", 3, 12, importDynamicQuantizeLSTM},
  };
}

} // namespace rnnc
