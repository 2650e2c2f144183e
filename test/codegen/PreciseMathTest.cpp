// Powers, and the functions of float64.

#include "test/codegen/Compiled.h"

#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace rnnc {

static HostTensor toTensor(DType dtype, ArrayRef<double> values) {
  HostTensor tensor =
      HostTensor::zeros(dtype, {static_cast<int64_t>(values.size())});
  for (auto [index, value] : llvm::enumerate(values))
    tensor.setDouble(static_cast<int64_t>(index), value);
  return tensor;
}

/// Runs `call`, such as `math.exp %a`, on `%a` from `x` and `%b` from `y`.
static HostTensor runCall(StringRef call, StringRef target, DType dtype,
                          ArrayRef<double> x, ArrayRef<double> y) {
  MLIRContext context;
  const std::string text =
      llvm::formatv(R"(
    !v = !rnn.array<{1}[n]>
    func.func @model(%x: !v, %y: !v) -> !v {{
      %z = rnn.map %x, %y {{rnn.subnormals} : (!v, !v) -> !v {{
      ^bb0(%a: {1}, %b: {1}):
        %c = {0} : {1}
        rnn.yield %c : {1}
      }
      return %z : !v
    })",
                    call, dtype == DType::Float64 ? "f64" : "f32");
  return compileAndRun(*parseModel(context, text), target,
                       {toTensor(dtype, x), toTensor(dtype, y)})[0];
}

/// Doubles of every size, many of an everyday one, and the special ones.
static std::vector<double> sampleDoubles() {
  std::vector<double> all = {0, 1, HUGE_VAL, NAN, 0x1p-1074, 1 - 0x1p-53};
  std::mt19937_64 random(1);
  for (int index = 0; index < 20'000; ++index) {
    const double fraction = std::ldexp(static_cast<double>(random()), -64);
    all.insert(all.end(), {std::ldexp(fraction, index % 2098 - 1074),
                           std::ldexp(fraction, index % 14 - 3)});
    if (index < 64)
      all.push_back(index * llvm::numbers::pi / 2);
  }
  for (size_t index = all.size(); index-- > 0;)
    all.push_back(-all[index]);
  return all;
}

/// In units of the last place of `want`.
static double countUlps(double got, double want) {
  if (got == want || (std::isnan(got) && std::isnan(want)))
    return 0;
  const double size = std::abs(want);
  const double ulps =
      std::abs(got - want) / (std::nextafter(size, HUGE_VAL) - size);
  return std::isnan(ulps) ? HUGE_VAL : ulps;
}

TEST(PreciseMath, DoubleFunctionsMissByAFewLastDigits) {
  struct Function {
    StringRef name;
    double (*exact)(double);
    double ulps, limit = HUGE_VAL;
  };
  const std::vector<double> x = sampleDoubles();
  for (const Function &function :
       std::initializer_list<Function>{{"acos", std::acos, 5},
                                       {"asin", std::asin, 5},
                                       {"atan", std::atan, 4},
                                       {"ceil", std::ceil, 0},
                                       {"cos", std::cos, 4, 0x1p16},
                                       {"erf", std::erf, 64},
                                       {"exp", std::exp, 1},
                                       {"expm1", std::expm1, 4},
                                       {"floor", std::floor, 0},
                                       {"log", std::log, 1},
                                       {"log1p", std::log1p, 2},
                                       {"roundeven", std::nearbyint, 0},
                                       {"sin", std::sin, 4, 0x1p16},
                                       {"tanh", std::tanh, 5}}) {
    const HostTensor y = runCall(("math." + function.name + " %a").str(),
                                 "x86-64", DType::Float64, x, x);
    for (auto [index, at] : llvm::enumerate(x))
      if (!(std::abs(at) > function.limit))
        ASSERT_LE(countUlps(y.getDouble(static_cast<int64_t>(index)),
                            function.exact(at)),
                  function.ulps)
            << function.name.str() << " of " << at;
  }
}

TEST(PreciseMath, AnglesMayHaveTheSizeOfAnyFloat) {
  std::vector<double> x = sampleDoubles();
  const HostTensor y = runCall("math.sin %a", "native", DType::Float64, x, x);
  for (auto [index, at] : llvm::enumerate(x)) {
    const double got = y.getDouble(static_cast<int64_t>(index));
    if (std::abs(at) < 0x1p128)
      ASSERT_NEAR(got, std::sin(at), 1e-15) << at;
    else
      ASSERT_TRUE(std::isnan(got)) << at;
  }
}

TEST(PreciseMath, PowerThatAFloatHoldsIsExact) {
  for (const auto &[dtype, digits, range] :
       {std::tuple(DType::Float32, 24, 126), {DType::Float64, 53, 1022}}) {
    // (root^d * 2^(s d)) ^ (n / d) = root^n * 2^(s n)
    std::vector<double> bases, exponents, powers;
    auto add = [&](double root, int shift, int n, int d) {
      bases.push_back(std::ldexp(std::pow(root, d), shift * d));
      exponents.push_back(static_cast<double>(n) / d);
      powers.push_back(std::ldexp(std::pow(root, n), shift * n));
    };
    for (int n = -range; n <= range; ++n)
      add(1, 1, n, 1);
    for (double root = 3; root < 4096; root += 2)
      for (const int d : {1, 2, 4})
        for (int n = 1; std::log2(root) * std::max(n, d) < digits; ++n)
          for (const int shift : {-range, 0, range - digits})
            add(root, shift / std::max(n, d), n, d);

    for (const StringRef target : {"native", "x86-64"}) {
      const HostTensor y =
          runCall("math.powf %a, %b", target, dtype, bases, exponents);
      for (auto [index, power] : llvm::enumerate(powers))
        ASSERT_EQ(y.getDouble(static_cast<int64_t>(index)), power)
            << bases[index] << " ^ " << exponents[index];
    }
  }
}

TEST(PreciseMath, OtherPowersAreClose) {
  std::mt19937_64 random(2);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<double> bases, exponents;
  for (int index = 0; index < 100'000; ++index) {
    const float base = std::exp2(uniform(random) * (index % 2 ? 140 : 1));
    bases.push_back(base);
    exponents.push_back(uniform(random) * 160 / std::log2(base));
  }
  const HostTensor narrow =
      runCall("math.powf %a, %b", "native", DType::Float32, bases, exponents);
  const HostTensor wide =
      runCall("math.powf %a, %b", "native", DType::Float64, bases, exponents);
  for (int64_t index = 0; index < wide.getNumElements(); ++index) {
    const double want = std::pow(bases[index], exponents[index]);
    ASSERT_LE(countUlps(wide.getDouble(index), want), 10) << want;
    if (std::isinf(static_cast<float>(want)))
      ASSERT_EQ(narrow.getDouble(index), HUGE_VAL);
    else
      ASSERT_NEAR(narrow.getDouble(index), want, want * 5e-7 + 0x1p-149);
  }
}

} // namespace rnnc
