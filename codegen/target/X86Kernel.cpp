#include "codegen/target/X86Kernel.h"

#include "ir/dialect/Integer.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace rnnc {

// For vectors of 128, 256 and 512 bits.
constexpr StringRef kX86PairSums[] = {"llvm.x86.sse2.pmadd.wd",
                                      "llvm.x86.avx2.pmadd.wd",
                                      "llvm.x86.avx512.pmaddw.d.512"};
constexpr StringRef kX86QuadSums[] = {"llvm.x86.avx512.vpdpbusd.128",
                                      "llvm.x86.avx512.vpdpbusd.256",
                                      "llvm.x86.avx512.vpdpbusd.512"};
constexpr StringRef kX86BytePairSums[] = {"llvm.x86.ssse3.pmadd.ub.sw.128",
                                          "llvm.x86.avx2.pmadd.ub.sw"};
constexpr StringRef kX86Signs[] = {"llvm.x86.ssse3.psign.b.128",
                                   "llvm.x86.avx2.psign.b"};

/// A shorter sum gains too little from 8-bit operands to give up the others.
constexpr int64_t kShallowestByteDot = 32;

namespace {
class X86Kernel : public PairSumKernel {
public:
  X86Kernel(const CpuFeatures &features, size_t widths)
      : PairSumKernel(ArrayRef(kX86PairSums).take_front(widths)),
        hasAvx512(widths == 3),
        hasVnni(features.has(hasAvx512 ? "avx512vnni" : "avxvnni")),
        // AVX-512 has no `psignb`.
        hasSigns(!hasAvx512 && features.has("ssse3")),
        registerBits(64 << widths) {}

  SmallVector<DotShape, 2> getDotShapes(const Target &target) const override {
    SmallVector<DotShape, 2> shapes = PairSumKernel::getDotShapes(target);
    if (target.plansAsFirstRelease || (!hasVnni && !hasSigns))
      return shapes;
    DotShape bytes{4, 8};
    bytes.hasUnsignedOperands = bytes.hasLatency = hasVnni;
    bytes.takesLeastByte = hasVnni;
    bytes.slots = hasVnni ? 1 : 3;
    bytes.temporaries = hasVnni ? 0 : 3;
    bytes.shallowest = kShallowestByteDot;
    return {bytes, shapes[0]};
  }

  /// LLVM would otherwise put the arithmetic off until the next loop has ended,
  /// and spill all that it had loaded for it.
  void finishSum(Builder &b, const Target &, Value sum, bool) const override {
    const auto type = cast<VectorType>(sum.getType());
    if (const int64_t bits = countLanes(sum) * type.getElementTypeBitWidth();
        bits >= 128 && bits <= registerBits)
      runAssembly(b, "", "v", {}, sum);
  }

  bool canPick(const Target &target) const override {
    return hasAvx512 && target.lanes == 16;
  }
  Value emitPick(Builder &b, Value low, Value high,
                 Value indices) const override {
    return callIntrinsic(b, "llvm.x86.avx512.vpermi2var.d.512", low.getType(),
                         {low, indices, high});
  }

protected:
  Value emitRegisterDot(Builder &b, const DotShape &dot, Value sums,
                        Value operands, Value weights) const override {
    if (dot.operandBits != 8)
      return PairSumKernel::emitRegisterDot(b, dot, sums, operands, weights);
    const size_t size = llvm::Log2_64(countLanes(sums) / 4);
    Value x = regroup(b, operands, 8), w = regroup(b, weights, 8);
    if (hasVnni)
      return callIntrinsic(b, kX86QuadSums[size], sums.getType(), {sums, x, w});

    // `pmaddubsw` takes one unsigned factor, and saturates. With the operand's
    // sign moved to the weight, two products stay within 2 * 128 * 127.
    Value magnitudes = math::AbsIOp::create(b, x);
    Value signedWeights =
        callIntrinsic(b, kX86Signs[size], w.getType(), {w, x});
    const Integer pairs(
        b, callIntrinsic(b, kX86BytePairSums[size],
                         VectorType::get(countLanes(x) / 2, b.getI16Type()),
                         {magnitudes, signedWeights}));
    return Integer(b, sums) + addPairs(b, pairs, pairs.number(1));
  }

private:
  const bool hasAvx512, hasVnni, hasSigns;
  const int64_t registerBits;
};
} // namespace

std::shared_ptr<MicroKernel> makeX86Kernel(const CpuFeatures &features) {
  const bool isWide = features.has("avx512bw") && features.has("avx512vl");
  const size_t widths = isWide ? 3 : features.has("avx2") ? 2 : 1;
  return std::make_shared<X86Kernel>(features, widths);
}

} // namespace rnnc
