// The scripts in tools/fit derive the coefficients, which are listed with the
// highest power first.
//
// tanh is a clamped rational function, within 4e-7 of the true value
// relatively. A gate, which is a sigmoid that only multiplies other values, is
// within 3e-7 absolutely. exp is a polynomial times a power of two, within 5e-7
// relatively, and so is softplus. Any other sigmoid is computed from exp, and
// keeps its relative accuracy in the tail.

#include "codegen/emit/FastMath.h"

#include "codegen/emit/PreciseMath.h"
#include "codegen/target/FloatKernel.h"

namespace rnnc {

/// tanh(x) = x * P(x^2) / Q(x^2). With both `x` and its square at their limits,
/// it is exactly 1. The first limit is a power of two, so that this also holds
/// when `x` is multiplied by a gate's numerator first.
constexpr std::array kTanhP = {0.0177293494F, 25.8491516F, 4249.03223F,
                               160468.375F, 1194661.5F};
constexpr std::array kTanhQ = {1.0F, 404.564423F, 31190.5645F, 558688.812F,
                               1194661.5F};
constexpr float kTanhLimit = 8, kTanhSquareLimit = 63.9999733F;

/// 2^f = (f^2 + a f + b) / (f^2 - a f + b), for an `f` from -1/2 to 1/2.
constexpr float kGateA = 8.67777634F, kGateB = 25.0389252F;
/// A gate is 0 below the first, and has long been rounded to 1 at the second.
constexpr float kGateShut = -16.5, kGateOpen = 20;

/// e^r, for an `r` of at most ln(2) / 2 in size.
constexpr std::array kExpSeries = {0.00831253454F, 0.0418901332F, 0.166671142F,
                                   0.499992311F,   1.0F,          1.0F};
/// Outside of these, e^x has the exponent of 0 or of infinity.
constexpr float kExpLowest = -88, kExpHighest = 89;

/// ln(1 + y) / y, for a `y` from 0 to 1.
constexpr std::array kLog1pSeries = {
    0.0053647235F, -0.0300654154F, 0.0792039707F, -0.137537584F, 0.191536367F,
    -0.24857159F,  0.33321321F,    -0.499996483F, 1.0F};

/// Adding this rounds a small number to a whole `n`, and leaves the exponent
/// field of 2^n in the low bits of the sum.
constexpr float kExponentRounder = 0x1.8p23F + 127;
constexpr int kExponentShift = 23;

static Real fuse(Emitter &e, Real a, Real b, Real c) {
  return {e, e.multiplyAdd(a, b, c)};
}

static Real sumByHorner(Emitter &e, Real x, ArrayRef<float> coefficients) {
  Real sum = x.number(coefficients.front());
  for (auto [index, coefficient] : llvm::enumerate(coefficients.drop_front()))
    sum = index == 0 && coefficients.front() == 1
              ? x + coefficient
              : fuse(e, sum, x, x.number(coefficient));
  return sum;
}

/// Null unless the target has instructions of its own for this vector.
static const FloatKernel *findFloatKernel(Emitter &e, Real x) {
  const FloatKernel *kernel = e.target.floatKernel;
  return kernel && kernel->takes(countLanes(x)) ? kernel : nullptr;
}

static Real atMost(Real x, double most) {
  return {x.getBuilder(), buildClamp(x.getBuilder(), x, {}, x.number(most))};
}

Real Quotient::divide() const {
  return (factor ? above.apply<arith::MulFOp>(factor) : above) / below;
}

Real multiplyQuotients(const Quotient &gate, const Quotient &tanh) {
  const Real above = gate.above.apply<arith::MulFOp>(tanh.factor) * tanh.above;
  return above / (gate.below * tanh.below);
}

/// A tiny cell waits for this function at every step, so the chain is kept
/// short: the square does not wait for the clamp of `x`, and each polynomial is
/// summed in two halves at once.
Quotient emitFastTanh(Emitter &e, Real x) {
  const Real square = atMost(x * x, kTanhSquareLimit), fourth = square * square;
  auto sum = [&](ArrayRef<float> coefficients) {
    const Real high = sumByHorner(e, square, coefficients.drop_back(2));
    return fuse(e, high, fourth,
                sumByHorner(e, square, coefficients.take_back(2)));
  };
  // The square keeps a NaN, so the factor need not.
  const FloatKernel *kernel = findFloatKernel(e, x);
  const Value factor = kernel ? kernel->clampSize(e, x, x.number(kTanhLimit))
                              : clampSize(x, kTanhLimit);
  return {sum(kTanhP), sum(kTanhQ), factor};
}

/// With e^-x = 2^n * 2^f and 2^f = rise / fall, the sigmoid is
///
///   1 / (1 + e^-x) = fall / (fall + rise * 2^n)
Quotient emitGate(Emitter &e, Real x) {
  const Real zero = x.number(0), rounder = x.number(kExponentRounder);
  const Real slope = x.number(-llvm::numbers::log2e);
  // This holds for a NaN too.
  const Value isOpen = arith::CmpFOp::create(e, arith::CmpFPredicate::UGE, x,
                                             x.number(kGateShut));
  x = atMost(x, kGateOpen).when(isOpen, zero);
  const Real rounded = fuse(e, x, slope, rounder);
  const Real f = fuse(e, x, slope, rounder - rounded);
  const Real even = fuse(e, f, f, x.number(kGateB));
  const Real rise = fuse(e, f, x.number(kGateA), even);
  const Real fall = fuse(e, f, x.number(-kGateA), even).when(isOpen, zero);
  const Real power = e.toFloats(e.toBits(rounded) << kExponentShift);
  return {fall, fuse(e, rise, power, fall)};
}

/// `x - n * ln 2`, with no rounding error in the product.
static Real subtractLn2s(Emitter &e, Real x, Real n) {
  if (e.target.fusesMultiplyAdd)
    return fuse(e, n, x.number(-llvm::numbers::ln2), x);
  constexpr double kHead = 0x1.62e4p-1;
  const Real rough = x - n * kHead;
  return rough - n * (llvm::numbers::ln2 - kHead);
}

/// e^x = 2^n * e^r
Real emitFastExp(Emitter &e, Real x) {
  const FloatKernel *kernel = findFloatKernel(e, x);
  if (!kernel)
    x = atMost({e, buildClamp(e, x, x.number(kExpLowest), {})}, kExpHighest);
  const Real rounder = x.number(kExponentRounder);
  const Real rounded = fuse(e, x, x.number(llvm::numbers::log2e), rounder);
  const Real n = rounded - rounder, r = subtractLn2s(e, x, n);
  if (kernel) {
    // For a huge `x`, `r` means nothing, and any positive series will do.
    const Real small(e, kernel->clampSize(e, r, x.number(0.5)));
    return {e, kernel->scale(e, sumByHorner(e, small, kExpSeries), n)};
  }
  // 2^128 is no float, so that power is 2^127 and a second factor of 2.
  const Integer power = e.toBits(rounded) << kExponentShift;
  const Integer first = power.min(llvm::bit_cast<int32_t>(0x1p127F));
  const Real second = e.toFloats(power - first + llvm::bit_cast<int32_t>(1.0F));
  const Real product = sumByHorner(e, r, kExpSeries) * second;
  return product * e.toFloats(first);
}

Real emitLog1pOfFraction(Emitter &e, Real y) {
  return sumByHorner(e, y, kLog1pSeries) * y;
}

} // namespace rnnc
