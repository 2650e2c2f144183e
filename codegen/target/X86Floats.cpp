// AVX-512's instructions for the range and the exponent of a float.

#include "codegen/target/FloatKernel.h"
#include "codegen/target/MicroKernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace rnnc {

/// Makes `vrangeps` take the smaller size, with the first operand's sign.
constexpr int64_t kRangeSmallerSize = 2;
/// Rounds as MXCSR says.
constexpr int64_t kCurrentRounding = 4;

/// Calls the masked form of an instruction, with every lane enabled.
static Value callAvx512(ImplicitLocOpBuilder &b, StringRef instruction,
                        SmallVector<Value> arguments) {
  const Value first = arguments.front();
  const int64_t lanes = countLanes(first);
  arguments.push_back(first);
  arguments.push_back(
      arith::ConstantIntOp::create(b, -1, std::max<unsigned>(lanes, 8)));
  if (lanes == 16)
    arguments.push_back(arith::ConstantIntOp::create(b, kCurrentRounding, 32));
  const std::string name =
      ("llvm.x86.avx512.mask." + instruction + ".ps." + Twine(32 * lanes))
          .str();
  return callIntrinsic(b, name, first.getType(), arguments);
}

namespace {
struct Avx512FloatKernel : FloatKernel {
  bool takes(int64_t lanes) const override {
    return lanes == 4 || lanes == 8 || lanes == 16;
  }
  Value clampSize(ImplicitLocOpBuilder &b, Value x, Value most) const override {
    return callAvx512(
        b, "range",
        {x, most, arith::ConstantIntOp::create(b, kRangeSmallerSize, 32)});
  }
  Value scale(ImplicitLocOpBuilder &b, Value x, Value n) const override {
    return callAvx512(b, "scalef", {x, n});
  }
};
} // namespace

const FloatKernel &getAvx512FloatKernel() {
  static const Avx512FloatKernel kernel;
  return kernel;
}

} // namespace rnnc
