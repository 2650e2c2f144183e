#include "frontend/onnx/ops/Quantization.h"

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/ops/Axes.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "ir/dialect/Constant.h"
#include "ir/dialect/Subnormals.h"

namespace rnnc {

void checkBytes(Node &node, unsigned index) {
  const DType dtype = node.input(index).dtype;
  (void)node.expectType(index, dtype == DType::Int8 || dtype == DType::UInt8,
                        "be int8 or uint8");
}

bool widensBytes(Node &node) { return node.getImporter().file.widensBytes; }

Value spreadTo(Node &node, ArrayBuilder &b, Value parameter, unsigned index,
               ArrayRef<Extent> shape, unsigned axis) {
  if (product(shapeOf(parameter)) == 1)
    parameter = b.reshape(parameter, {});
  if (rankOf(parameter) == 1)
    parameter = alignAt(b, parameter, axis, shape.size());
  return node.broadcastTo(parameter, shape, node.inputName(index));
}

Value readFloats(Node &node, ArrayBuilder &b, unsigned index) {
  return castTensor(b, node.input(index), DType::Float32).value;
}

std::optional<Quantized> readBytes(Node &node, ArrayBuilder &b, Tensor x,
                                   unsigned zero, Spread spread) {
  const Tensor given = node.input(zero);
  if (widensBytes(node) ||
      (x.dtype != DType::Int8 && x.dtype != DType::UInt8) ||
      (given && given.dtype != x.dtype))
    return std::nullopt;
  const Tensor point =
      given ? given : x.with(b.zeros(typeOf(x.value).withShape({})));
  return Quantized{flipIfUnsigned(b, x),
                   spread(flipIfUnsigned(b, point), zero)};
}

Value dequantize(Node &node, ArrayBuilder &b, Tensor x, unsigned scale,
                 unsigned zero, Spread spread, bool roundsOperand) {
  const Value factor = spread(readFloats(node, b, scale), scale);
  // A constant vector is a bias or a setting, which other importers may need to
  // know. It is no weight matrix.
  const bool isKnownVector = x.rank() < 2 && ConstantView::match(x.value);
  if (const std::optional<Quantized> bytes =
          isKnownVector ? std::nullopt : readBytes(node, b, x, zero, spread))
    return Quantized{bytes->values, bytes->zero, factor, roundsOperand}.build(
        b);

  const Value offset = node.input(zero)
                           ? spread(readFloats(node, b, zero), zero)
                           : b.zeros(typeOf(factor));
  return b.map({x.value, factor, offset}, [&](Scalars &s, ValueRange in) {
    const Real whole(s, buildCast(s, in[0], x.dtype, DType::Float32));
    return (whole - Real(s, in[2])) * Real(s, in[1]);
  });
}

/// The lowest and the highest integer of a type of up to 16 bits.
static std::pair<int, int> getQuantizedLimits(DType dtype) {
  const int count = getBytes(dtype) == 1 ? 1 << 8 : 1 << 16;
  const int low = isSignedInteger(dtype) ? -count / 2 : 0;
  return {low, low + count - 1};
}

Real saturate(Real x, DType dtype) {
  const auto [low, high] = getQuantizedLimits(dtype);
  const Real raised = x.when(x > low, x.number(low));
  return raised.when(raised < high, x.number(high)).apply<math::RoundEvenOp>();
}

/// `saturate(round(steps) + zero)` as an `i32`, in a quarter of the
/// instructions. Around 1.5 * 2^23 floats are one apart. So adding that number
/// rounds, and leaves the integer in the low bits.
static Value saturateInIntegers(Real steps, Real zero, DType dtype) {
  constexpr double kRounder = 0x1.8p23, kFarBelow = -0x1p22;
  constexpr int64_t kRounderBits = 0x4B400000;
  Scalars &s = steps.getBuilder();
  const Real raised = steps.when(steps > kFarBelow, steps.number(kFarBelow));
  const Integer whole =
      Integer(s, (raised + kRounder).getBits()) - kRounderBits;
  const Value offset = arith::FPToSIOp::create(s, s.getI32Type(), Value(zero));
  const auto [low, high] = getQuantizedLimits(dtype);
  return (whole + offset).max(low).min(high);
}

/// Marks the map that makes `array`, unless that was folded.
static void markMap(Value array, StringRef mark) {
  if (auto map = array.getDefiningOp<MapOp>())
    map->setDiscardableAttr(mark, UnitAttr::get(map.getContext()));
}

Value quantize(Node &node, ArrayBuilder &b, Value steps, Value zero,
               DType dtype) {
  const Value integers = b.map({steps, zero}, [&](Scalars &s, ValueRange in) {
    if (!widensBytes(node))
      return buildCast(s, saturateInIntegers({s, in[0]}, {s, in[1]}, dtype),
                       DType::Int32, dtype);
    // The cost of this formula has a say in how external weights are laid out.
    const Real rounded = Real(s, in[0]).apply<math::RoundEvenOp>();
    const Value whole = arith::FPToSIOp::create(
        s, s.getI32Type(), Value(saturate(rounded + Real(s, in[1]), dtype)));
    return buildCast(s, whole, DType::Int32, dtype);
  });
  markMap(integers, kQuantizesMark);
  return integers;
}

std::array<Tensor, 3> quantizeByRange(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  // A smaller range counts as none. In any other, subnormal numbers round to
  // the zero point, so the cell that made `x` need not keep them.
  constexpr double kLeastRange = 0x1p-100;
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
        return (range / 255).when(range > kLeastRange, range.number(1));
      });
  const Value zero = b.map({low, scale}, [](Scalars &s, ValueRange in) {
    return saturate(-Real(s, in[0]) / Real(s, in[1]), DType::UInt8);
  });
  const Tensor point = castTensor(b, {zero, DType::Float32}, DType::UInt8);
  const Value steps = b.apply<arith::DivFOp>({x.value, reducer.spread(scale)});
  for (const Value array : {scale, zero, steps})
    markMap(array, kIgnoresSubnormalsMark);
  markMap(zero, kQuantizesMark);
  return {
      point.with(quantize(node, b, steps, reducer.spread(zero), DType::UInt8)),
      Tensor{scale, DType::Float32}, point};
}

} // namespace rnnc
