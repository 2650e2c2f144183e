// Each function brings its argument near 0, and sums a Taylor series there.

#include "codegen/emit/PreciseMath.h"

#include "ir/dialect/Integer.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace rnnc {

namespace {
/// The number `high + low`, which has more digits than one float.
struct TwoFloats {
  Real high, low;
};
} // namespace

/// By Horner's rule, with the highest power first.
static Real emitPolynomial(Real x, ArrayRef<double> coefficients) {
  Real sum = x.number(coefficients.front());
  for (auto [index, coefficient] : llvm::enumerate(coefficients.drop_front())) {
    const Real next = x.number(coefficient);
    sum = index == 0 && coefficients.front() == 1
              ? x + next
              : sum.apply<vector::FMAOp>(x, next);
  }
  return sum;
}

/// The sum of `count` terms `c(k) * x^k`, where `c(0)` is `first` and
/// `c(k) = c(k - 1) * ratio(k)`.
static Real sumSeries(Real x, int count, double first,
                      function_ref<double(double)> ratio) {
  SmallVector<double> coefficients = {first};
  for (int k = 1; k < count; ++k)
    coefficients.insert(coefficients.begin(), coefficients.front() * ratio(k));
  return emitPolynomial(x, coefficients);
}

static bool isDouble(Real x) {
  return &x.getFormat() == &APFloat::IEEEdouble();
}

static Integer getBitsOf(Real x) { return {x.getBuilder(), x.getBits()}; }
static Real absolute(Real x) { return x.apply<math::AbsFOp>(); }

/// From here on, the floats of a type are the whole numbers.
static double getFirstWhole(Real x) {
  return std::ldexp(1, x.getPrecision() - 1);
}

/// The nearest whole number, to one that is far below `getFirstWhole`.
static Real roundSmall(Real x) {
  const double shift = 1.5 * getFirstWhole(x);
  return x + shift - shift;
}

//===----------------------------------------------------------------------===//
// Powers and logarithms
//===----------------------------------------------------------------------===//

/// `count * ln 2`, where the high part is exact for any exponent of a float.
static TwoFloats timesLn2(Real count) {
  constexpr double kHigh = 0x1.62e42feep-1, kLow = 0x1.a39ef35793c76p-33;
  const double high = isDouble(count) ? kHigh : 0x1.62e4p-1;
  return {count * high, count * (kHigh - high + kLow)};
}

/// `x * 2^count`, in two steps so that it may overflow or be subnormal.
static Real scaleByTwos(Real x, Real count) {
  const int bias = APFloat::semanticsMaxExponent(x.getFormat());
  const Real half = roundSmall(count * 0.5);
  for (const Real part : {half, count - half}) {
    const Integer bits = getBitsOf(part + (getFirstWhole(x) + bias));
    x = x * x.withBits(bits << (x.getPrecision() - 1));
  }
  return x;
}

/// Beyond this, e^x is 0 or infinite.
static double getExpLimit(Real x) {
  return (APFloat::semanticsMaxExponent(x.getFormat()) + x.getPrecision() + 2) *
         llvm::numbers::ln2;
}

Real clampSize(Real x, double most) {
  const Real low = x.number(-most);
  return {x.getBuilder(), buildClamp(x.getBuilder(), x, low, x.number(most))};
}

/// e^r - 1 - r, for an `r` of at most ln(2) / 2.
static Real sumExpTail(Real r) {
  const Real series = sumSeries(r, isDouble(r) ? 13 : 7, 0.5,
                                [](double k) { return 1 / (k + 2); });
  return r * r * series;
}

/// e^x = 2^n * e^r. All that is rounded before the last addition is much
/// smaller than the result, which is why an exact one stays so.
static Real exponentiate(TwoFloats x) {
  const Real n = roundSmall((x.high + x.low) * llvm::numbers::log2e);
  const TwoFloats taken = timesLn2(n);
  const Real high = x.high - taken.high, low = x.low - taken.low;
  const Real r = high + low, lostFromR = high - r + low;
  const Real sum = r + 1, lostFromSum = r - (sum - 1);
  const Real lost = lostFromR * sum + lostFromSum;
  return scaleByTwos(sum + (lost + sumExpTail(r)), n);
}

Real emitExp(Real x) {
  return exponentiate({clampSize(x, getExpLimit(x)), x.number(0)});
}

static Real emitExpM1(Real x) {
  const Real small = x + sumExpTail(x), large = emitExp(x) - 1;
  return small.when(absolute(x) < llvm::numbers::ln2 / 2, large);
}

/// Takes a positive, finite number apart as `m * 2^n`, with `m` between the
/// roots of 1/2 and 2. Gives `m` and `n`.
static std::pair<Real, Real> splitExponent(Real x) {
  const int precision = x.getPrecision();
  const int bias = APFloat::semanticsMaxExponent(x.getFormat());
  const Value isSubnormal = x < x.getSmallest();
  x = (x * std::ldexp(1, precision)).when(isSubnormal, x);

  // With the offset, the exponent's field steps up at each root of 2.
  const Integer root = getBitsOf(x.number(llvm::numbers::inv_sqrt2));
  const Integer offset = getBitsOf(x.number(1)) - root;
  const Integer bits = getBitsOf(x) + offset;
  const Integer fraction = bits & ((int64_t{1} << (precision - 1)) - 1);
  const Integer field = bits >> (precision - 1);
  const double whole = getFirstWhole(x);
  const Real n = x.withBits(field | x.number(whole).getBits()) - (whole + bias);
  return {x.withBits(fraction + root), (n - precision).when(isSubnormal, n)};
}

/// ln(m * 2^n) = n ln 2 + 2 atanh(s), where s = (m - 1) / (m + 1). The high
/// part has half a float's digits. `x` must be positive and finite.
static TwoFloats takeLogarithm(Real x) {
  const auto [m, n] = splitExponent(x);
  const Real above = m - 1, below = m + 1, inverse = x.number(1) / below;
  const Real sHigh = (above * inverse).getHead();
  const Real belowHigh = below.getHead(), belowLow = m - (belowHigh - 1);
  const Real remainder = above - sHigh * belowHigh;
  const Real sLow = (remainder - sHigh * belowLow) * inverse;

  const Real s = sHigh + sLow, square = s * s;
  const Real series =
      sumSeries(square, isDouble(x) ? 11 : 5, 2.0 / 3,
                [](double k) { return (2 * k + 1) / (2 * k + 3); });
  const TwoFloats twos = timesLn2(n);
  const Real small = sLow * 2 + twos.low;
  const Real rest = s * square * series + small, first = sHigh * 2;
  const Real high = (twos.high + first + rest).getHead();
  return {high, twos.high - high + first + rest};
}

/// Adds up a logarithm of `x`, or gives the right one if `x` is not positive
/// and finite.
static Real finishLogarithm(Real x, TwoFloats parts) {
  Real log = (parts.high + parts.low).when(x < HUGE_VAL, x);
  log = x.number(-HUGE_VAL).when(x.equals(0), log);
  return x.number(std::nan("")).when(x < 0, log);
}

static Real emitLog(Real x) { return finishLogarithm(x, takeLogarithm(x)); }

/// ln(1 + x), corrected for what the sum has rounded away.
static Real emitLog1p(Real x) {
  const Real sum = x + 1, log = emitLog(sum);
  const Real lost = (x - (sum - 1)) / sum;
  return (log + lost).when(absolute(log) < HUGE_VAL, log);
}

/// e^(y ln x), for an `x` that is not negative.
static Real raisePositive(Real x, Real y) {
  const TwoFloats log = takeLogarithm(x);
  const Real rough = y * finishLogarithm(x, log);
  const Value isInRange = absolute(rough) < getExpLimit(x);
  const Real yHigh = y.getHead(), high = yHigh * log.high;
  const Real cross = (y - yHigh) * log.high, low = y * log.low + cross;
  return exponentiate({high.when(isInRange, clampSize(rough, getExpLimit(x))),
                       low.when(isInRange, x.number(0))});
}

Real emitPow(Real base, Real exponent) {
  auto isWhole = [](Real x) { return x.apply<math::RoundEvenOp>().equals(x); };
  const Real one = base.number(1), size = absolute(base);
  const Real general = raisePositive(size, exponent);
  const Real result = one.when(size.equals(one), general);

  // A finite negative base has real powers only at whole exponents.
  const Real odd = result.apply<math::CopySignOp>(base);
  const Real whole = result.when(isWhole(exponent * 0.5), odd);
  const Value isNegative = base < 0, isFinite = size < HUGE_VAL;
  const Value isComplex =
      arith::AndIOp::create(base.getBuilder(), isNegative, isFinite);
  const Real fractional = base.number(std::nan("")).when(isComplex, result);
  const Real power = whole.when(isWhole(exponent), fractional);
  return one.when(exponent.equals(0), power);
}

//===----------------------------------------------------------------------===//
// The other functions of a float64
//===----------------------------------------------------------------------===//

static Real emitTanh(Real x) {
  constexpr double kSaturated = 20;
  const Real excess = emitExpM1(absolute(clampSize(x, kSaturated)) * 2);
  return (excess / (excess + 2)).apply<math::CopySignOp>(x);
}

/// erf(x) = 2 / sqrt(pi) * e^(-x^2) * (x + 2 x^3 / 3 + 4 x^5 / 15 + ...)
static Real emitErf(Real x) {
  constexpr double kSaturated = 5.9;
  const Real square = x * x;
  const Real series = sumSeries(square, 100, 2 * llvm::numbers::inv_sqrtpi,
                                [](double k) { return 2 / (2 * k + 1); });
  const Real value = clampSize(emitExp(-square) * series * x, 1);
  const Real limit = x.number(1).apply<math::CopySignOp>(x);
  return limit.when(absolute(x) > kSaturated, value);
}

/// Takes the nearest multiple of 4 off `x`.
static Real dropWholeTurns(Real x) {
  return x - (x * 0.25).apply<math::RoundEvenOp>() * 4;
}

/// The sine of `x` and `quarters` quarter turns. NaN from 2^128 on, where the
/// digits of 2 / pi that are kept here no longer tell the angle.
static Real emitSine(Real x, double quarters) {
  // 2 / pi, in pieces so short that each multiplies half of `x` exactly.
  constexpr std::array kPieces = {0xa2f983p-24,  0x6e4e44p-48,  0x1529fcp-72,
                                  0x2757d1p-96,  0xf534ddp-120, 0xc0db62p-144,
                                  0x95993cp-168, 0x439041p-192};
  const Real head = x.getHead(), tail = x - head;
  Real count = x.number(quarters), rest = x.number(0);
  for (const double piece : kPieces) {
    for (const Real half : {head, tail}) {
      rest = rest + dropWholeTurns(half * piece);
      const Real whole = roundSmall(rest);
      rest = rest - whole;
      count = count + whole;
    }
  }

  const Real angle = rest * (llvm::numbers::pi / 2), square = angle * angle;
  const Real sine = angle * sumSeries(square, 9, 1, [](double k) {
                      return -1 / (2 * k * (2 * k + 1));
                    });
  const Real cosine = sumSeries(
      square, 10, 1, [](double k) { return -1 / (2 * k * (2 * k - 1)); });
  count = dropWholeTurns(count);
  const Real even = sine.when(count.equals(0), -sine);
  const Real value = (cosine * count).when(absolute(count).equals(1), even);
  const Real unknown = x.number(std::nan(""));
  return value.when(absolute(x) < 0x1p128, unknown);
}

/// Measures the angle from the nearest multiple of pi / 4.
static Real emitAtan(Real x) {
  using llvm::numbers::pi, llvm::numbers::sqrt2;
  const Real size = absolute(x);
  const Value isLow = size < sqrt2 - 1;
  const Value isHigh = size > sqrt2 + 1;
  auto choose = [&](const std::array<Real, 3> &three) {
    return three[0].when(isLow, three[2].when(isHigh, three[1]));
  };
  const Real rise = choose({size, size - 1, x.number(-1)});
  const Real slope = rise / choose({x.number(1), size + 1, size});
  const Real series = sumSeries(
      slope * slope, 21, 1, [](double k) { return (1 - 2 * k) / (2 * k + 1); });
  const Real start = choose({x.number(0), x.number(pi / 4), x.number(pi / 2)});
  return (slope * series + start).apply<math::CopySignOp>(x);
}

static Real emitAsin(Real x) {
  const Real below = -x + 1;
  return emitAtan(x / (below * (x + 1)).apply<math::SqrtOp>());
}

static Real emitAcos(Real x) {
  const Real below = -x + 1;
  return emitAtan((below / (x + 1)).apply<math::SqrtOp>()) * 2;
}

Value emitDoubleFunction(Operation *op, Real x) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::AcosOp) { return emitAcos(x); })
      .Case([&](math::AsinOp) { return emitAsin(x); })
      .Case([&](math::AtanOp) { return emitAtan(x); })
      .Case([&](math::CosOp) { return emitSine(x, 1); })
      .Case([&](math::ErfOp) { return emitErf(x); })
      .Case([&](math::ExpOp) { return emitExp(x); })
      .Case([&](math::ExpM1Op) { return emitExpM1(x); })
      .Case([&](math::LogOp) { return emitLog(x); })
      .Case([&](math::Log1pOp) { return emitLog1p(x); })
      .Case([&](math::SinOp) { return emitSine(x, 0); })
      .Case([&](math::TanhOp) { return emitTanh(x); })
      .Default([](Operation *) { return Value(); });
}

} // namespace rnnc
