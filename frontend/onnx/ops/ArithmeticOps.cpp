// Elementwise arithmetic on floats and integers.

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "ir/dialect/Constant.h"

#include <cmath>

namespace rnnc {

/// As `importMap`, but very many inputs are first reduced by `combine`, a few
/// at a time and from the left, so that no kernel grows without bound.
static LogicalResult importLeftFold(Node &node, ArrayBuilder &b,
                                    ArrayBuilder::ScalarBody combine,
                                    ArrayBuilder::ScalarBody finish) {
  constexpr size_t kMostOperands = 64;
  const DType dtype = node.input(0).dtype;
  if (node.getNumInputs() <= kMostOperands)
    return importMap(node, b, dtype, finish);
  SmallVector<Value> inputs = node.getInputValues();
  if (failed(node.broadcast(inputs)))
    return failure();
  MutableArrayRef<Value> rest = inputs;
  for (; rest.size() > kMostOperands; rest = rest.drop_front(kMostOperands - 1))
    rest[kMostOperands - 1] = b.map(rest.take_front(kMostOperands), combine);
  return node.result(b.map(rest, finish), dtype);
}

/// Combines all inputs from left to right, with the operation for their type.
template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
static LogicalResult importChain(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  if (dtype == DType::Bool)
    return node.error("cannot compute on booleans");
  auto combine = [&](Scalars &s, ValueRange x) {
    Value result = x[0];
    for (Value next : x.drop_front()) {
      if (isFloat(dtype))
        result = FloatOp::create(s, result, next);
      else if (isSignedInteger(dtype))
        result = SignedOp::create(s, result, next);
      else
        result = UnsignedOp::create(s, result, next);
    }
    return result;
  };
  return importLeftFold(node, b, combine, combine);
}

static LogicalResult importMean(Node &node, ArrayBuilder &b) {
  if (failed(node.expectSameType()))
    return failure();
  auto add = [](Scalars &s, ValueRange x) {
    Real sum(s, x[0]);
    for (Value next : x.drop_front())
      sum = sum + Real(s, next);
    return sum;
  };
  return importLeftFold(node, b, add, [&](Scalars &s, ValueRange x) {
    return add(s, x) / static_cast<double>(node.getNumInputs());
  });
}

//===----------------------------------------------------------------------===//
// Division
//===----------------------------------------------------------------------===//

/// The quotient, rounded towards zero. Nothing traps: `x / 0` is 0, and the
/// lowest integer over -1 wraps around.
static Integer divideIntegers(Integer x, Integer y, bool isSigned) {
  const Integer isZero = y.is(Cmp::eq, 0), one = y.number(1);
  if (!isSigned)
    return isZero.select(y, x.apply<arith::DivUIOp>(isZero.select(one, y)));
  // For both of these divisors the answer is the product.
  const Integer isSpecial = isZero | y.is(Cmp::eq, -1);
  const Integer quotient = x.apply<arith::DivSIOp>(isSpecial.select(one, y));
  return isSpecial.select(x * y, quotient);
}

static LogicalResult importDiv(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    if (isFloat(dtype))
      return arith::DivFOp::create(s, x[0], x[1]);
    return divideIntegers({s, x[0]}, {s, x[1]}, isSignedInteger(dtype));
  });
}

/// `size` modulo `step`, exactly. The quotient must have fewer bits than a
/// float's significand.
static Real takeSteps(Real size, Real step) {
  const Real count = (size / step).apply<math::FloorOp>();
  // The halves multiply exactly, where count * step would round.
  const Real countHigh = count.getHead(), countLow = count - countHigh;
  const Real stepHigh = step.getHead(), stepLow = step - stepHigh;
  Real rest = size - countHigh * stepHigh - countHigh * stepLow -
              countLow * stepHigh - countLow * stepLow;
  rest = (rest + step).when(rest < 0, rest);
  return size.when(size < step, rest);
}

/// C's fmod, by long division. `least` is a lower bound on the size of `y`.
static Real remainder(Real x, Real y, double least) {
  const int fractionBits = x.getPrecision() - 1, digitBits = fractionBits - 1;
  const int64_t doubling = int64_t{1} << fractionBits;
  Scalars &s = x.getBuilder();
  // Long division scales the divisor through its exponent bits, which fails for
  // a subnormal one. So divide by a normal multiple of it first.
  const bool mayBeSubnormal = least < x.getSmallest();
  const Real size = y.apply<math::AbsFOp>();
  auto lift = [&](int bits) {
    const Real multiple = size * std::ldexp(1, bits);
    return multiple.when(size < x.getSmallest(), size);
  };
  const Real step = mayBeSubnormal ? lift(fractionBits) : size;
  Real rest = x.apply<math::AbsFOp>();
  for (int gap = std::ilogb(x.getLargest()) + 1 -
                 std::ilogb(std::max(least, x.getSmallest()));
       gap > digitBits; gap -= digitBits) {
    // The step times a power of two that leaves one digit of the quotient.
    const Integer ratio = Integer(s, rest.getBits()) - step.getBits();
    const Integer digit = ratio.number(digitBits * doubling);
    const Integer power =
        (ratio.apply<arith::MaxSIOp>(digit) - digit) & -doubling;
    rest = takeSteps(rest, step.withBits(Integer(s, step.getBits()) + power));
  }
  if (mayBeSubnormal)
    rest = takeSteps(takeSteps(rest, step), lift(fractionBits / 2));
  return takeSteps(rest, size).apply<math::CopySignOp>(x);
}

/// Gives a remainder the sign of the divisor.
static Real followDivisor(Real rest, Real y) {
  const Real sign = y.number(1).apply<math::CopySignOp>(y);
  return (rest + y).when(rest * sign < 0, rest.apply<math::CopySignOp>(y));
}

static LogicalResult importMod(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  const bool followsDividend = node.getFlag("fmod");
  // `-length % hop` is how much padding makes whole frames.
  if (auto divisor =
          dyn_cast_or_null<IntegerAttr>(matchSplat(node.input(1).value));
      dtype == DType::Int64 && !followsDividend && divisor &&
      divisor.getInt() > 0 && product(node.input(1).shape()) == 1 &&
      node.input(1).rank() <= node.input(0).rank()) {
    if (std::optional<Shape> known =
            node.getImporter().readExtents(node.input(0).value);
        known && !tryStatic(*known)) {
      for (Extent &extent : *known)
        extent = extent.mod(divisor.getInt());
      return node.result(b.extents(*known, typeOf(node.input(0).value)), dtype);
    }
  }
  double least = 0;
  if (auto known = dyn_cast_or_null<FloatAttr>(matchSplat(node.input(1).value));
      known && known.getValue().isNormal())
    least = std::abs(known.getValueAsDouble());
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    if (isFloat(dtype)) {
      const Real rest = remainder({s, x[0]}, {s, x[1]}, least);
      return followsDividend ? rest : followDivisor(rest, {s, x[1]});
    }
    const Integer top(s, x[0]), bottom(s, x[1]);
    const Integer rest =
        top - divideIntegers(top, bottom, isSignedInteger(dtype)) * bottom;
    if (followsDividend || !isSignedInteger(dtype))
      return rest;
    const Integer signsDiffer = rest.is(Cmp::slt, 0) ^ bottom.is(Cmp::slt, 0);
    return (signsDiffer & buildIsTrue(s, rest)).select(rest + bottom, rest);
  });
}

//===----------------------------------------------------------------------===//
// Powers
//===----------------------------------------------------------------------===//

template <typename MulOp>
static Value multiplyOut(Scalars &s, Value base, unsigned exponent) {
  if (exponent == 1)
    return base;
  Value half = multiplyOut<MulOp>(s, base, exponent / 2);
  Value square = MulOp::create(s, half, half);
  return exponent % 2 ? MulOp::create(s, square, base) : square;
}

/// Squares and multiplies. A larger exponent overflows any base but 0 and ±1.
static Value powerOfIntegers(Scalars &s, Value base, Value exponent) {
  constexpr int kExponentBits = 7;
  const Integer x(s, base), n(s, exponent), one = x.number(1),
                                            zero = x.number(0);
  Integer result = one, square = x;
  for (int bit = 0; bit < kExponentBits; ++bit) {
    // The last round is for all higher bits together.
    const int64_t mask = bit + 1 < kExponentBits ? 1 << bit : -(1 << bit);
    result = result * buildIsTrue(s, n & mask).select(square, one);
    square = square * square;
  }
  const Integer vanishes =
      n.is(Cmp::slt, 0) &
      Integer(s, math::AbsIOp::create(s, base)).is(Cmp::ne, 1);
  return vanishes.select(zero, result);
}

/// A float to an integer power. A float may round an odd exponent to an even
/// one, so the sign comes from the integer.
static Real raiseToInteger(Real base, Value exponent, Value asFloat) {
  Scalars &s = base.getBuilder();
  const Real size = base.apply<math::AbsFOp>().apply<math::PowFOp>(asFloat);
  Value isOdd = buildIsTrue(s, Integer(s, exponent) & 1);
  return size.apply<math::CopySignOp>(base).when(isOdd, size);
}

static LogicalResult importPow(Node &node, ArrayBuilder &b) {
  constexpr double kMaxMultiplied = 8;
  const DType dtype = node.input(0).dtype, power = node.input(1).dtype;
  const auto known = dyn_cast_or_null<FloatAttr>(
      matchSplat(castTensor(b, node.input(1), DType::Float64).value));
  const double exponent = known ? known.getValueAsDouble() : 0;
  const bool isSmall = exponent >= 1 && exponent <= kMaxMultiplied &&
                       exponent == std::floor(exponent);
  // The type in which to raise, where multiplying will not do.
  const DType real =
      !isFloat(dtype) || dtype == DType::Float64 || power == DType::Float64
          ? DType::Float64
          : DType::Float32;
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    if (isSmall)
      return (
          isFloat(dtype)
              ? multiplyOut<arith::MulFOp>
              : multiplyOut<arith::MulIOp>)(s, x[0],
                                            static_cast<unsigned>(exponent));
    if (!isFloat(dtype) && !isFloat(power))
      return powerOfIntegers(s, x[0], buildCast(s, x[1], power, DType::Int64));
    const Real base(s, buildCast(s, x[0], dtype, real));
    const Real y(s, buildCast(s, x[1], power, real));
    if (!isFloat(power))
      return raiseToInteger(base, x[1], y);
    const Real result = exponent == 0.5 ? base.apply<math::SqrtOp>()
                                        : base.apply<math::PowFOp>(y);
    if (isFloat(dtype))
      return result;
    // A whole power can have more digits than a float holds.
    Value truncated = buildCast(s, result, real, dtype);
    Value whole = buildCast(s, y, real, DType::Int64);
    const Integer isWhole(
        s, y.equals({s, buildCast(s, whole, DType::Int64, real)}));
    return isWhole.select(powerOfIntegers(s, x[0], whole), truncated);
  });
}

//===----------------------------------------------------------------------===//
// Signs and bounds
//===----------------------------------------------------------------------===//

static LogicalResult importNeg(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    if (isFloat(dtype))
      return arith::NegFOp::create(s, x[0]);
    return arith::SubIOp::create(s, buildInteger(s, x[0], 0), x[0]);
  });
}

static LogicalResult importAbs(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    if (isFloat(dtype))
      return math::AbsFOp::create(s, x[0]);
    return isSignedInteger(dtype) ? math::AbsIOp::create(s, x[0]) : x[0];
  });
}

static LogicalResult importSign(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    if (isFloat(dtype)) {
      const Real v(s, x[0]), raised = v.number(1).when(v > 0, v);
      return v.number(-1).when(v < 0, raised);
    }
    const Integer v(s, x[0]);
    return isSignedInteger(dtype)
               ? v.apply<arith::MinSIOp>(1).apply<arith::MaxSIOp>(-1)
               : v.apply<arith::MinUIOp>(1);
  });
}

static LogicalResult importClip(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  for (const unsigned index : {1, 2})
    if (const Tensor bound = node.input(index);
        bound && product(bound.shape()) == 1)
      node.setInput(index, bound.with(b.reshape(bound.value, {})));
  // A bound that is left out is the largest finite number. Until opset 11 the
  // bounds were attributes.
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) {
    Value low = node.input(1) ? x[1] : Value();
    Value high = node.input(2) ? x.back() : Value();
    Value result = x[0];
    if (isFloat(dtype)) {
      const double most =
          dtype == DType::Float16 ? 65504 : Real(s, result).getLargest();
      auto bound = [&](StringRef name, double otherwise) {
        const std::optional<float> given = node.findFloat(name);
        return buildFloat(s, result, given ? *given : otherwise);
      };
      low = low ? low : bound("min", -most);
      high = high ? high : bound("max", most);
      return buildClamp(s, result, low, high);
    }
    if (low && isSignedInteger(dtype))
      result = arith::MaxSIOp::create(s, result, low);
    else if (low)
      result = arith::MaxUIOp::create(s, result, low);
    if (high && isSignedInteger(dtype))
      result = arith::MinSIOp::create(s, result, high);
    else if (high)
      result = arith::MinUIOp::create(s, result, high);
    return result;
  });
}

Operators getArithmeticOperators() {
  using namespace arith;
  constexpr Takes kOneType = Takes::OneType;
  return {
      {"Abs", 1, 1, importAbs},
      {"Add", 2, 2, importChain<AddFOp, AddIOp>, kOneType},
      {"Clip", 1, 3, importClip, kOneType},
      {"Div", 2, 2, importDiv, kOneType},
      {"Max", 1, kVariadic, importChain<MaximumFOp, MaxSIOp, MaxUIOp>,
       kOneType},
      {"Mean", 1, kVariadic, importMean, Takes::Floats},
      {"Min", 1, kVariadic, importChain<MinimumFOp, MinSIOp, MinUIOp>,
       kOneType},
      {"Mod", 2, 2, importMod, kOneType},
      {"Mul", 2, 2, importChain<MulFOp, MulIOp>, kOneType},
      {"Neg", 1, 1, importNeg},
      {"Pow", 2, 2, importPow},
      {"Sign", 1, 1, importSign},
      {"Sub", 2, 2, importChain<SubFOp, SubIOp>, kOneType},
      {"Sum", 1, kVariadic, importChain<AddFOp, AddIOp>, kOneType},
  };
}

} // namespace rnnc
