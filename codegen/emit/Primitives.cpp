#include "codegen/emit/Primitives.h"

#include "codegen/schedule/DotShape.h"

#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

Value callIntrinsic(Emitter &e, StringRef name, Type result,
                    ValueRange arguments) {
  const StringAttr intrinsic = e.getStringAttr(name);
  auto call =
      result ? LLVM::CallIntrinsicOp::create(e, result, intrinsic, arguments)
             : LLVM::CallIntrinsicOp::create(e, intrinsic, arguments);
  return call.getResults();
}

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
  auto type = VectorType::get(countLanes(vector), e.getIntegerType(bits));
  return vector.getType() == type ? vector
                                  : arith::ExtSIOp::create(e, type, vector);
}

static Value takeLanes(Emitter &e, Value vector, int64_t first, int64_t count,
                       int64_t stride = 1) {
  SmallVector<int64_t> mask;
  for (int64_t lane = 0; lane < count; ++lane)
    mask.push_back(first + lane * stride);
  return vector::ShuffleOp::create(e, vector, vector, mask);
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
static StringRef getPairSum(DotProduct kind, int64_t lanes) {
  if (kind == DotProduct::Wasm)
    return "llvm.wasm.dot";
  return lanes == 4   ? "llvm.x86.sse2.pmadd.wd"
         : lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                      : "llvm.x86.avx512.pmaddw.d.512";
}

static Value emitPairSums(Emitter &e, Value operands, Value weights) {
  const int64_t lanes = countLanes(operands) / 2;
  if (lanes <= e.target.pairSumLanes)
    return callIntrinsic(e, getPairSum(e.target.dotProduct, lanes),
                         VectorType::get(lanes, e.getI32Type()),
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
  auto unpack = [&](Value source) {
    return callIntrinsic(e, "llvm.arm.sxtb16", word, source);
  };
  Value even = unpack(bytes), odd = bytes;
  if (!getDotShape(e.target).pairsWeights)
    odd = unpack(LLVM::FshrOp::create(e, bytes, bytes, e.integer(8, word)));
  Value pairs = vector::ExtractOp::create(e, operands, 0);
  Value first = arith::TruncIOp::create(e, word, pairs);
  pairs = arith::ShRUIOp::create(e, pairs, e.integer(32, pairs.getType()));
  Value second = arith::TruncIOp::create(e, word, pairs);
  sum = callIntrinsic(e, "llvm.arm.smlad", word, {odd, second, sum});
  sum = callIntrinsic(e, "llvm.arm.smlad", word, {even, first, sum});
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

static Operation *emitAssembly(Emitter &e, TypeRange result,
                               ValueRange arguments, StringRef text,
                               StringRef constraints, bool hasSideEffects) {
  return LLVM::InlineAsmOp::create(e, result, arguments, text, constraints,
                                   hasSideEffects, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None,
                                   LLVM::AsmDialectAttr(), ArrayAttr());
}

/// Runs assembly whose first `count` results are wanted, as vectors of one
/// lane.
static SmallVector<Value> runAssembly(Emitter &e, StringRef text,
                                      StringRef constraints,
                                      ArrayRef<Type> results, int64_t count,
                                      ValueRange arguments) {
  // The side effect keeps two blocks' registers from being live at once.
  Type fields = LLVM::LLVMStructType::getLiteral(e.getContext(), results);
  Value all = emitAssembly(e, fields, arguments, text, constraints,
                           /*hasSideEffects=*/true)
                  ->getResult(0);
  SmallVector<Value> values;
  for (int64_t index = 0; index < count; ++index)
    values.push_back(vector::BroadcastOp::create(
        e, VectorType::get(1, results[index]),
        LLVM::ExtractValueOp::create(e, all, ArrayRef(index))));
  return values;
}

void computeNow(Emitter &e, Value value) {
  StringRef constraint = "w";
  if (!isa<VectorType>(value.getType()) || countLanes(value) == 1) {
    if (isa<VectorType>(value.getType()))
      value = vector::ExtractOp::create(e, value, 0);
    if (value.getType().getIntOrFloatBitWidth() != 32)
      return;
    constraint = value.getType().isF32() && e.target.hasFloatUnit ? "t" : "r";
  } else if (countLanes(value) != 4) {
    return;
  }
  emitAssembly(e, {}, value, "", constraint, /*hasSideEffects=*/true);
}

/// LLVM forms a `vldm` only where its register allocator happens to allow one.
SmallVector<Value> loadRegisterRun(Emitter &e, Value address, int64_t count) {
  if (count == 1)
    return {e.loadFrom(address, VectorType::get(1, e.getF32Type()))};
  constexpr int64_t kFirst = 32 - kLongestRegisterRun;
  std::string constraints;
  for (int64_t index = 0; index < count; ++index)
    constraints += "={s" + std::to_string(kFirst + index) + "},";
  return runAssembly(e,
                     "vldmia $" + std::to_string(count) + ", {s" +
                         std::to_string(kFirst) + "-s" +
                         std::to_string(kFirst + count - 1) + "}",
                     constraints + "r",
                     SmallVector<Type>(count, e.getF32Type()), count, address);
}

SmallVector<Value> loadHalfRun(Emitter &e, Value address, int64_t count) {
  SmallVector<Value> floats;
  for (Value pair : loadRegisterRun(e, address, count / 2)) {
    for (StringRef text : {"vcvtb.f32.f16 $0, $1", "vcvtt.f32.f16 $0, $1"}) {
      Value bits = vector::ExtractOp::create(e, pair, 0);
      Value widened = emitAssembly(e, bits.getType(), bits, text, "=t,t",
                                   /*hasSideEffects=*/false)
                          ->getResult(0);
      floats.push_back(vector::BroadcastOp::create(e, pair.getType(), widened));
    }
  }
  return floats;
}

SmallVector<Value> loadWords(Emitter &e, Value address, int64_t count,
                             Type element, int64_t width) {
  SmallVector<Value> words;
  for (int64_t at = 0; at + 1 < count; at += 2) {
    // Only a volatile load is sure to stay one ldrd.
    Value both =
        LLVM::LoadOp::create(e, e.getI64Type(), e.advance(address, element, at),
                             /*alignment=*/4, /*isVolatile=*/true);
    for (int64_t shift : {0, 32})
      words.push_back(e.createOrFold<arith::BitcastOp>(
          element, arith::TruncIOp::create(
                       e, e.getI32Type(),
                       arith::ShRUIOp::create(
                           e, both, e.integer(shift, e.getI64Type())))));
  }
  if (count % 2)
    words.push_back(
        e.loadFrom(e.advance(address, element, count - 1), element));
  for (Value &word : words)
    word =
        vector::BroadcastOp::create(e, VectorType::get(width, element), word);
  return words;
}

/// Takes one word of weights apart, and adds its products to register {0}.
constexpr StringLiteral kThumb1Word = R"(
  ldm r0!, {{r2}
  sxtb r1, r2
  muls r1, r3, r1
  add r{0}, r1
  asrs r1, r2, #24
  muls r1, r6, r1
  add r{0}, r1
  rev16 r2, r2
  sxtb r1, r2
  muls r1, r4, r1
  add r{0}, r1
  asrs r2, r2, #24
  muls r2, r5, r2
  add r{0}, r2)";

/// The sums and the loop's bounds live in the high registers, which LLVM leaves
/// unused on this architecture; it would spill at every product.
SmallVector<Value> emitThumb1Sums(Emitter &e, Value operands, Value weights,
                                  int64_t depth, int64_t count) {
  constexpr int64_t kFirstSum = 8;
  std::string start = "mov r12, r1\n mov lr, r2\n movs r1, #0\n";
  std::string loop = "1: mov r1, r12\n ldm r1!, {r3-r6}\n mov r12, r1";
  std::string constraints;
  for (int64_t sum = kFirstSum; sum < kFirstSum + count; ++sum) {
    start += llvm::formatv("mov r{0}, r1\n", sum);
    loop += llvm::formatv(kThumb1Word.data(), sum);
    constraints += "={r" + std::to_string(sum) + "},";
  }
  constraints += "={r0},={r1},={r2},{r0},{r1},{r2},"
                 "~{r3},~{r4},~{r5},~{r6},~{r12},~{lr},~{cc},~{memory}";
  return runAssembly(
      e, start + loop + "\n cmp r0, lr\n bne 1b", constraints,
      SmallVector<Type>(count + 3, e.getI32Type()), count,
      {weights, operands, e.advance(weights, e.getI32Type(), depth * count)});
}

} // namespace rnnc
