// The accuracy of the functions that generated code computes itself.

#include "test/codegen/Compiled.h"

#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

#include <cmath>

namespace rnnc {

/// A vector of two lanes does without the instructions of AVX-512.
constexpr std::array kTargets = {"native", "native,lanes=2", "x86-64"};

/// Runs a map whose body takes %a and yields %b.
static HostTensor apply(StringRef body, StringRef target, const HostTensor &x,
                        StringRef from = "f32", StringRef to = "f32") {
  MLIRContext context;
  const std::string text = llvm::formatv(R"(
    func.func @model(%x: !rnn.array<{1}[n]>) -> !rnn.array<{2}[n]> {{
      %y = rnn.map %x : (!rnn.array<{1}[n]>) -> !rnn.array<{2}[n]> {{
      ^bb0(%a: {1}):
        {0}
        rnn.yield %b : {2}
      }
      return %y : !rnn.array<{2}[n]>
    })",
                                         body, from, to);
  return compileAndRun(*parseModel(context, text), target, {x})[0];
}

/// Every `stride`th bit pattern, so floats of all signs and sizes, and NaNs.
static HostTensor sampleFloats(uint32_t stride = 2039) {
  HostTensor x = HostTensor::zeros(DType::Float32, {UINT32_MAX / stride + 2});
  for (int64_t index = 0; index < x.getNumElements(); ++index) {
    const uint32_t bits = index * stride;
    std::memcpy(&x.bytes[index * 4], &bits, 4);
  }
  x.setDouble(0, INFINITY);
  x.setDouble(1, -INFINITY);
  return x;
}

/// The largest error over the sample, relative to at least `floor`.
static double measure(StringRef body, StringRef target, double (*exact)(double),
                      double floor, double limit = INFINITY) {
  const HostTensor x = sampleFloats(), y = apply(body, target, x);
  double worst = 0;
  for (int64_t index = 0; index < x.getNumElements(); ++index) {
    const double at = x.getDouble(index), want = exact(at),
                 got = y.getDouble(index);
    if (std::abs(at) > limit ||
        std::fpclassify(static_cast<float>(at)) == FP_SUBNORMAL ||
        got == want || (std::isnan(got) && std::isnan(want)))
      continue;
    const double error = std::abs(got - want) / std::max(std::abs(want), floor);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

static HostTensor pairOf(double first, double second) {
  HostTensor pair = HostTensor::zeros(DType::Float32, {2});
  pair.setDouble(0, first);
  pair.setDouble(1, second);
  return pair;
}

static double logistic(double x) { return 1 / (1 + std::exp(-x)); }

constexpr StringLiteral kGate = R"(%s = rnn.sigmoid %a
  %one = arith.constant 1.0 : f32
  %b = arith.mulf %s, %one : f32)";

TEST(VectorMath, TanhKeepsItsRelativeAccuracy) {
  for (StringRef target : kTargets)
    EXPECT_LT(measure("%b = math.tanh %a : f32", target, std::tanh, 1e-30),
              4e-7);
}

TEST(VectorMath, GateIsAccurateAbsolutely) {
  for (StringRef target : kTargets)
    EXPECT_LT(measure(kGate, target, logistic, 1), 3e-7);
}

TEST(VectorMath, GateSaturatesExactly) {
  const HostTensor x = pairOf(-17, 17);
  for (StringRef target : kTargets) {
    const HostTensor y = apply(kGate, target, x);
    EXPECT_EQ(y.getDouble(0), 0);
    EXPECT_EQ(y.getDouble(1), 1);
  }
}

TEST(VectorMath, GateAndTanhAreAccurateWithOneDivision) {
  constexpr StringLiteral kProduct = R"(%s = rnn.sigmoid %a
    %t = math.tanh %a : f32
    %b = arith.mulf %s, %t : f32)";
  auto exact = [](double x) { return logistic(x) * std::tanh(x); };
  for (StringRef target : kTargets) {
    EXPECT_LT(measure(kProduct, target, exact, 1), 5e-7);
    const HostTensor y = apply(kProduct, target, pairOf(-17, 17));
    EXPECT_EQ(y.getDouble(0), 0);
    EXPECT_EQ(y.getDouble(1), 1);
  }
}

TEST(VectorMath, ShutGateDoesNotHideANan) {
  constexpr StringLiteral kProduct = R"(%s = rnn.sigmoid %a
    %root = math.sqrt %a : f32
    %t = math.tanh %root : f32
    %b = arith.mulf %t, %s : f32)";
  auto exact = [](double x) { return logistic(x) * std::tanh(std::sqrt(x)); };
  for (StringRef target : kTargets)
    EXPECT_LT(measure(kProduct, target, exact, 1), 6e-7);
}

TEST(VectorMath, ExpIsAccurateUntilItOverflows) {
  auto exact = [](double x) {
    const double y = std::exp(x);
    return y > std::numeric_limits<float>::max() ? HUGE_VAL : y;
  };
  for (StringRef target : kTargets)
    EXPECT_LT(measure("%b = math.exp %a : f32", target, exact, 1e-30), 5e-7);
}

TEST(VectorMath, SoftplusKeepsItsRelativeAccuracy) {
  constexpr StringLiteral kSoftplus = R"(%size = math.absf %a : f32
    %minus = arith.constant -1.0 : f32
    %negative = arith.mulf %size, %minus : f32
    %small = math.exp %negative : f32
    %tail = math.log1p %small : f32
    %zero = arith.constant 0.0 : f32
    %line = arith.maximumf %a, %zero : f32
    %b = arith.addf %line, %tail : f32)";
  auto exact = [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); };
  for (StringRef target : kTargets)
    EXPECT_LT(measure(kSoftplus, target, exact, 1e-30), 5e-7);
}

TEST(VectorMath, VisibleSigmoidIsAccurateInItsTail) {
  for (StringRef target : kTargets)
    EXPECT_LT(measure("%b = rnn.sigmoid %a", target, logistic, 1e-30), 1e-6);
}

TEST(VectorMath, ProductOfSigmoidsIsAccurateUnderALogarithm) {
  constexpr StringLiteral kBothEvents = R"(%s = rnn.sigmoid %a
    %both = arith.mulf %s, %s : f32
    %b = math.log %both : f32)";
  auto exact = [](double x) { return 2 * std::log(logistic(x)); };
  for (StringRef target : kTargets)
    EXPECT_LT(measure(kBothEvents, target, exact, 1, /*limit=*/40), 1e-6);
}

TEST(VectorMath, MaskedSigmoidsAreAccurateAsDivisors) {
  MLIRContext context;
  const HostTensor y =
      compileAndRun(*parseModel(context, R"(
    !v = !rnn.array<f32[2]>
    func.func @model(%x: !v, %mask: !v) -> !v {
      %weights = rnn.map %x, %mask : (!v, !v) -> !v {
      ^bb0(%a: f32, %m: f32):
        %s = rnn.sigmoid %a
        %b = arith.mulf %s, %m : f32
        rnn.yield %b : f32
      }
      %sum = rnn.reduce add %weights : !v -> !rnn.array<f32[]>
      %sums = rnn.view %sum[] : !rnn.array<f32[]> -> !v
      %y = rnn.map %weights, %sums : (!v, !v) -> !v {
      ^bb0(%a: f32, %total: f32):
        %b = arith.divf %a, %total : f32
        rnn.yield %b : f32
      }
      return %y : !v
    })"),
                    "native", {pairOf(-20, -21), pairOf(1, 1)})[0];
  EXPECT_NEAR(y.getDouble(0), logistic(1), 1e-6);
  EXPECT_NEAR(y.getDouble(1), logistic(-1), 1e-6);
}

TEST(VectorMath, LogarithmSeesSubnormalResults) {
  constexpr StringLiteral kOfExp = R"(%p = math.exp %a : f32
    %b = math.log %p : f32)";
  constexpr StringLiteral kOfSigmoid = R"(%p = rnn.sigmoid %a
    %b = math.log %p : f32)";
  for (StringRef body : {kOfExp, kOfSigmoid}) {
    const HostTensor y = apply(body, "native", pairOf(-90, -200));
    EXPECT_NEAR(y.getDouble(0), -90, 1e-4);
    EXPECT_EQ(y.getDouble(1), -HUGE_VAL);
  }
}

TEST(VectorMath, RoundsExactly) {
  EXPECT_EQ(measure("%b = math.floor %a : f32", "x86-64", std::floor, 1), 0);
  EXPECT_EQ(measure("%b = math.ceil %a : f32", "x86-64", std::ceil, 1), 0);
  EXPECT_EQ(
      measure("%b = math.roundeven %a : f32", "x86-64", std::nearbyint, 1), 0);
}

TEST(VectorMath, AnglesMayHaveAnySize) {
  for (StringRef target : kTargets) {
    EXPECT_LT(measure("%b = math.sin %a : f32", target, std::sin, 1), 1e-6);
    EXPECT_LT(measure("%b = math.cos %a : f32", target, std::cos, 1), 1e-6);
  }
}

TEST(VectorMath, OtherFunctionsMeetTheTolerance) {
  EXPECT_LT(measure("%b = math.exp %a : f32", "native", std::exp, 1e-30, 88),
            1e-6);
  EXPECT_LT(measure("%b = math.log %a : f32", "native", std::log, 1e-30), 1e-6);
  EXPECT_LT(
      measure("%b = math.expm1 %a : f32", "native", std::expm1, 1e-30, 88),
      2e-6);
  EXPECT_LT(measure("%b = math.erf %a : f32", "native", std::erf, 1), 1e-6);
  EXPECT_LT(measure("%b = math.atan %a : f32", "native", std::atan, 1), 3e-6);
  EXPECT_LT(measure("%b = math.asin %a : f32", "native", std::asin, 1), 1e-6);
  EXPECT_LT(measure("%b = math.acos %a : f32", "native", std::acos, 1), 1e-6);
}

static bool isSame(double a, double b) {
  return (std::isnan(a) && std::isnan(b)) ||
         (a == b && std::signbit(a) == std::signbit(b));
}

TEST(VectorMath, ReadsEveryHalf) {
  HostTensor x = HostTensor::zeros(DType::UInt16, {1 << 16});
  for (int64_t bits = 0; bits < 1 << 16; ++bits)
    x.setInt(bits, bits);
  x.dtype = DType::Float16;
  const HostTensor y =
      apply("%b = arith.extf %a : f16 to f32", "x86-64", x, "f16", "f32");
  for (int64_t bits = 0; bits < 1 << 16; ++bits)
    ASSERT_TRUE(isSame(y.getDouble(bits), x.getDouble(bits))) << bits;
}

TEST(VectorMath, RoundsToTheNearestHalf) {
  // A power of two as the stride meets the ties.
  const HostTensor x = sampleFloats(4096);
  const HostTensor y =
      apply("%b = arith.truncf %a : f32 to f16", "x86-64", x, "f32", "f16");
  HostTensor want = HostTensor::zeros(DType::Float16, {1});
  for (int64_t index = 0; index < x.getNumElements(); ++index) {
    want.setDouble(0, x.getDouble(index));
    ASSERT_TRUE(isSame(y.getDouble(index), want.getDouble(0)))
        << x.getDouble(index);
  }
}

} // namespace rnnc
