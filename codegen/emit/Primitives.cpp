#include "codegen/emit/Primitives.h"

#include "codegen/schedule/DotShape.h"

#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

Value emitMultiplyAdd(Emitter &e, Value a, Value b, Value c) {
  // Left the choice, LLVM would fuse on no Cortex-M.
  if (e.target.fusesMultiplyAdd)
    return LLVM::FMAOp::create(e, a, b, c);
  return arith::AddFOp::create(e, arith::MulFOp::create(e, a, b), c);
}

static int64_t countLanes(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

/// The same bits as integers of another width.
static Value regroup(Emitter &e, Value vector, unsigned bits) {
  const int64_t total =
      countLanes(vector) *
      cast<VectorType>(vector.getType()).getElementTypeBitWidth();
  return vector::BitCastOp::create(
      e, VectorType::get(total / bits, e.getIntegerType(bits)), vector);
}

static Value extendLanes(Emitter &e, Value vector, unsigned bits) {
  return arith::ExtSIOp::create(
      e, VectorType::get(countLanes(vector), e.getIntegerType(bits)), vector);
}

static Value takeLanes(Emitter &e, Value vector, int64_t first, int64_t count,
                       int64_t stride = 1) {
  SmallVector<int64_t> mask;
  for (int64_t lane = 0; lane < count; ++lane)
    mask.push_back(first + lane * stride);
  return vector::ShuffleOp::create(e, vector, vector, mask);
}

static Value callIntrinsic(Emitter &e, StringRef name, Type result,
                           ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(e, result, e.getStringAttr(name),
                                       arguments)
      .getResult(0);
}

/// For any target and any number of lanes.
static Value emitPlainDot(Emitter &e, Value sums, Value operands,
                          Value weights) {
  const DotShape dot = getDotShape(e.target);
  Value wide = extendLanes(e, regroup(e, operands, dot.operandBits), 32);
  Value products = arith::MulIOp::create(
      e, extendLanes(e, regroup(e, weights, 8), 32), wide);
  for (unsigned term = 0; term < dot.depth; ++term)
    sums = arith::AddIOp::create(
        e, sums, takeLanes(e, products, term, countLanes(sums), dot.depth));
  return sums;
}

/// The instruction that adds up pairs of 16-bit products in so many lanes.
static StringRef findPairSum(const Target &target, int64_t lanes) {
  auto has = [&](StringRef feature) {
    return llvm::is_contained(llvm::split(target.features, ','), feature);
  };
  if (lanes == 4)
    return target.dotProduct == DotProduct::Wasm ? "llvm.wasm.dot"
                                                 : "llvm.x86.sse2.pmadd.wd";
  if (lanes == 8 && has("+avx2"))
    return "llvm.x86.avx2.pmadd.wd";
  return lanes == 16 && has("+avx512bw") ? "llvm.x86.avx512.pmaddw.d.512" : "";
}

static Value emitPairSums(Emitter &e, Value operands, Value weights) {
  const int64_t lanes = countLanes(operands) / 2;
  if (StringRef name = findPairSum(e.target, lanes); !name.empty())
    return callIntrinsic(e, name, VectorType::get(lanes, e.getI32Type()),
                         {operands, weights});
  auto half = [&](int64_t first) {
    Value some = takeLanes(e, operands, first, lanes);
    return emitPairSums(e, some, takeLanes(e, weights, first, lanes));
  };
  Value low = half(0);
  return vector::ShuffleOp::create(e, low, half(lanes),
                                   llvm::to_vector(llvm::seq(lanes)));
}

static Value emitDspDot(Emitter &e, Value sum, Value operands, Value weights) {
  Type word = e.getI32Type();
  Value bytes = vector::ExtractOp::create(e, weights, 0);
  Value rotated = LLVM::FshrOp::create(e, bytes, bytes, e.integer(8, word));
  Value pairs = vector::ExtractOp::create(e, operands, 0);
  for (Value source : {bytes, rotated}) {
    Value pair = arith::TruncIOp::create(e, word, pairs);
    sum = callIntrinsic(
        e, "llvm.arm.smlad", word,
        {callIntrinsic(e, "llvm.arm.sxtb16", word, source), pair, sum});
    pairs = arith::ShRUIOp::create(e, pairs, e.integer(32, pairs.getType()));
  }
  return sum;
}

static Value emitHeliumDot(Emitter &e, Value sum, Value operands,
                           Value weights) {
  Value no = e.integer(0, e.getI32Type());
  return callIntrinsic(
      e, "llvm.arm.mve.vmldava", e.getI32Type(),
      {no, no, no, sum, regroup(e, operands, 8), regroup(e, weights, 8)});
}

Value emitDotProduct(Emitter &e, Value sums, Value operands, Value weights) {
  const DotProduct kind = e.target.dotProduct;
  const int64_t lanes = countLanes(sums);
  if (kind == DotProduct::Dsp || kind == DotProduct::Helium) {
    auto *emit = kind == DotProduct::Dsp ? emitDspDot : emitHeliumDot;
    return vector::BroadcastOp::create(
        e, sums.getType(),
        emit(e, vector::ExtractOp::create(e, sums, 0), operands, weights));
  }
  if (kind == DotProduct::Neon && lanes == 4)
    return callIntrinsic(
        e, "llvm.aarch64.neon.sdot", sums.getType(),
        {sums, regroup(e, weights, 8), regroup(e, operands, 8)});
  if ((kind == DotProduct::X86 || kind == DotProduct::Wasm) && lanes >= 4) {
    Value wide = extendLanes(e, regroup(e, weights, 8), 16);
    return arith::AddIOp::create(
        e, sums, emitPairSums(e, regroup(e, operands, 16), wide));
  }
  return emitPlainDot(e, sums, operands, weights);
}

/// LLVM forms a `vldm` only where its register allocator happens to allow one.
SmallVector<Value> loadRegisterRun(Emitter &e, Value address, int64_t count) {
  auto type = VectorType::get(1, e.getF32Type());
  if (count == 1)
    return {e.loadFrom(address, type)};
  constexpr int64_t kFirst = 32 - kLongestRegisterRun;
  std::string constraints;
  for (int64_t index = 0; index < count; ++index)
    constraints += llvm::formatv("={{s{0}},", kFirst + index);
  const std::string text = "vldmia $" + std::to_string(count) + ", {s" +
                           std::to_string(kFirst) + "-s" +
                           std::to_string(kFirst + count - 1) + "}";
  auto floats = LLVM::LLVMStructType::getLiteral(
      e.getContext(), SmallVector<Type>(count, e.getF32Type()));
  // The side effect keeps two runs from being live at once.
  Value run = LLVM::InlineAsmOp::create(
                  e, floats, address, text, constraints + "r",
                  /*has_side_effects=*/true, /*is_align_stack=*/false,
                  LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr())
                  .getResult(0);
  SmallVector<Value> values;
  for (int64_t index = 0; index < count; ++index)
    values.push_back(vector::BroadcastOp::create(
        e, type, LLVM::ExtractValueOp::create(e, run, ArrayRef(index))));
  return values;
}

} // namespace rnnc
