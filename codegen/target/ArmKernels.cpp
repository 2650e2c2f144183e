#include "codegen/target/ArmKernels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

/// The float registers that one `vldm` may fill.
constexpr int64_t kLongestRegisterRun = 16;

static Value skipWords(ImplicitLocOpBuilder &b, Value address, Type word,
                       int64_t count) {
  return count == 0 ? address
                    : LLVM::GEPOp::create(
                          b, address.getType(), word, address,
                          ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(count)));
}

static Value loadWord(ImplicitLocOpBuilder &b, Value address, Type type) {
  return LLVM::LoadOp::create(b, type, address, /*alignment=*/4);
}

static Operation *emitAssembly(ImplicitLocOpBuilder &b, TypeRange result,
                               ValueRange arguments, StringRef text,
                               StringRef constraints, bool hasSideEffects) {
  return LLVM::InlineAsmOp::create(b, result, arguments, text, constraints,
                                   hasSideEffects, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None,
                                   LLVM::AsmDialectAttr(), ArrayAttr());
}

/// Runs assembly whose first `count` results are wanted, as vectors of one
/// lane.
static SmallVector<Value> runAssembly(ImplicitLocOpBuilder &b, StringRef text,
                                      StringRef constraints,
                                      ArrayRef<Type> results, int64_t count,
                                      ValueRange arguments) {
  // The side effect keeps two blocks' registers from being live at once.
  Type fields = LLVM::LLVMStructType::getLiteral(b.getContext(), results);
  Value all = emitAssembly(b, fields, arguments, text, constraints,
                           /*hasSideEffects=*/true)
                  ->getResult(0);
  SmallVector<Value> values;
  for (int64_t index = 0; index < count; ++index)
    values.push_back(vector::BroadcastOp::create(
        b, VectorType::get(1, results[index]),
        LLVM::ExtractValueOp::create(b, all, ArrayRef(index))));
  return values;
}

/// Keeps LLVM from mixing what computes a sum with what follows, which would
/// take more registers than there are.
static void computeNow(ImplicitLocOpBuilder &b, const Target &target,
                       Value value) {
  StringRef constraint = "w";
  if (!isa<VectorType>(value.getType()) || countLanes(value) == 1) {
    if (isa<VectorType>(value.getType()))
      value = vector::ExtractOp::create(b, value, 0);
    if (value.getType().getIntOrFloatBitWidth() != 32)
      return;
    constraint = value.getType().isF32() && target.hasFloatUnit ? "t" : "r";
  } else if (countLanes(value) != 4) {
    return;
  }
  emitAssembly(b, {}, value, "", constraint, /*hasSideEffects=*/true);
}

/// Loads consecutive floats with one `vldm`, as vectors of one lane. LLVM forms
/// one only where its register allocator happens to allow one.
static SmallVector<Value> loadRegisterRun(ImplicitLocOpBuilder &b,
                                          Value address, int64_t count) {
  if (count == 1)
    return {loadWord(b, address, VectorType::get(1, b.getF32Type()))};
  constexpr int64_t kFirst = 32 - kLongestRegisterRun;
  std::string constraints;
  for (int64_t index = 0; index < count; ++index)
    constraints += "={s" + std::to_string(kFirst + index) + "},";
  return runAssembly(b,
                     "vldmia $" + std::to_string(count) + ", {s" +
                         std::to_string(kFirst) + "-s" +
                         std::to_string(kFirst + count - 1) + "}",
                     constraints + "r",
                     SmallVector<Type>(count, b.getF32Type()), count, address);
}

/// The same for an even number of halves, which it widens.
static SmallVector<Value> loadHalfRun(ImplicitLocOpBuilder &b, Value address,
                                      int64_t count) {
  SmallVector<Value> floats;
  for (Value pair : loadRegisterRun(b, address, count / 2)) {
    for (StringRef text : {"vcvtb.f32.f16 $0, $1", "vcvtt.f32.f16 $0, $1"}) {
      Value bits = vector::ExtractOp::create(b, pair, 0);
      Value widened = emitAssembly(b, bits.getType(), bits, text, "=t,t",
                                   /*hasSideEffects=*/false)
                          ->getResult(0);
      floats.push_back(vector::BroadcastOp::create(b, pair.getType(), widened));
    }
  }
  return floats;
}

/// Loads consecutive 32-bit elements two at a time, and broadcasts each.
static SmallVector<Value> loadWords(ImplicitLocOpBuilder &b, Value address,
                                    int64_t count, Type element,
                                    int64_t width) {
  SmallVector<Value> words;
  for (int64_t at = 0; at + 1 < count; at += 2) {
    // Only a volatile load is sure to stay one ldrd.
    Value both = LLVM::LoadOp::create(b, b.getI64Type(),
                                      skipWords(b, address, element, at),
                                      /*alignment=*/4, /*isVolatile=*/true);
    for (int64_t shift : {0, 32})
      words.push_back(b.createOrFold<arith::BitcastOp>(
          element,
          arith::TruncIOp::create(
              b, b.getI32Type(),
              arith::ShRUIOp::create(
                  b, both, arith::ConstantIntOp::create(b, shift, 64)))));
  }
  if (count % 2)
    words.push_back(
        loadWord(b, skipWords(b, address, element, count - 1), element));
  for (Value &word : words)
    word =
        vector::BroadcastOp::create(b, VectorType::get(width, element), word);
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

namespace {
/// A core without vectors. A Cortex-M with an FPU loads runs of weights.
struct ScalarArmKernel : MicroKernel {
  static bool loadsRuns(const Target &target) {
    return target.isMicrocontroller && target.hasFloatUnit;
  }

  SmallVector<Value> loadWeights(Builder &b, const Target &target,
                                 Address address, Type element, bool isInt8,
                                 int64_t each, int64_t terms) const override {
    if (!loadsRuns(target) || each > kLongestRegisterRun)
      return {};
    const int64_t count = std::min(kLongestRegisterRun / each, terms) * each;
    if (element.isF16() && target.convertsHalves && each % 2 == 0)
      return loadHalfRun(b, address(), count);
    return element.isF32() ? loadRegisterRun(b, address(), count)
                           : SmallVector<Value>();
  }

  void finishSum(Builder &b, const Target &target, Value sum,
                 bool) const override {
    if (loadsRuns(target))
      computeNow(b, target, sum);
  }
};

/// `smlad` of the DSP extension adds two products of 16 bits.
struct DspKernel : ScalarArmKernel {
  DotShape getDotShape(const Target &target) const override {
    // sxtb16 unpacks bytes 0 and 2, which meet the first two operands.
    return {4, 16, 4, /*pairsWeights=*/target.hasFloatUnit,
            /*swapsWeights=*/true};
  }

  Value emitDot(Builder &b, const Target &target, Value sums, Value operands,
                Value weights) const override {
    Type word = b.getI32Type();
    Value sum = vector::ExtractOp::create(b, sums, 0);
    Value bytes = vector::ExtractOp::create(b, weights, 0);
    auto unpack = [&](Value source) {
      return callIntrinsic(b, "llvm.arm.sxtb16", word, source);
    };
    Value even = unpack(bytes), odd = bytes;
    if (!getDotShape(target).pairsWeights)
      odd = unpack(LLVM::FshrOp::create(
          b, bytes, bytes, arith::ConstantIntOp::create(b, 8, 32)));
    Value pairs = vector::ExtractOp::create(b, operands, 0);
    Value first = arith::TruncIOp::create(b, word, pairs);
    pairs = arith::ShRUIOp::create(b, pairs,
                                   arith::ConstantIntOp::create(b, 32, 64));
    Value second = arith::TruncIOp::create(b, word, pairs);
    sum = callIntrinsic(b, "llvm.arm.smlad", word, {odd, second, sum});
    sum = callIntrinsic(b, "llvm.arm.smlad", word, {even, first, sum});
    return vector::BroadcastOp::create(b, sums.getType(), sum);
  }

  SmallVector<Value> loadWeights(Builder &b, const Target &target,
                                 Address address, Type element, bool isInt8,
                                 int64_t each, int64_t terms) const override {
    return isInt8 ? loadWords(b, address(), each, b.getI32Type(), 1)
                  : ScalarArmKernel::loadWeights(b, target, address, element,
                                                 isInt8, each, terms);
  }

  void finishSum(Builder &b, const Target &target, Value sum,
                 bool) const override {
    computeNow(b, target, sum);
  }
};

/// Armv6-M has plain multiplications, and only eight registers for them.
struct Thumb1Kernel : MicroKernel {
  DotShape getDotShape(const Target &) const override {
    DotShape shape{4, 32, 4};
    shape.hasOwnLoop = true;
    return shape;
  }

  /// The sums and the loop's bounds live in the high registers, which LLVM
  /// leaves unused on this architecture; it would spill at every product.
  SmallVector<Value> emitWholeSums(Builder &b, Value operands, Value weights,
                                   int64_t depth,
                                   int64_t count) const override {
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
    return runAssembly(b, start + loop + "\n cmp r0, lr\n bne 1b", constraints,
                       SmallVector<Type>(count + 3, b.getI32Type()), count,
                       {weights, operands,
                        skipWords(b, weights, b.getI32Type(), depth * count)});
  }
};

/// `vmladava` of Helium adds sixteen products to a general register.
struct HeliumKernel : MicroKernel {
  DotShape getDotShape(const Target &) const override { return {16, 8, 4}; }

  Value emitDot(Builder &b, const Target &, Value sums, Value operands,
                Value weights) const override {
    Value sum = vector::ExtractOp::create(b, sums, 0);
    Value no = arith::ConstantIntOp::create(b, 0, 32);
    sum = callIntrinsic(
        b, "llvm.arm.mve.vmldava", b.getI32Type(),
        {no, no, no, sum, regroup(b, operands, 8), regroup(b, weights, 8)});
    return vector::BroadcastOp::create(b, sums.getType(), sum);
  }

  /// A multiply-add takes one factor from a general register.
  SmallVector<Value> loadOperands(Builder &b, Address address, int64_t terms,
                                  int64_t width) const override {
    return terms < 2 ? SmallVector<Value>()
                     : loadWords(b, address(), 2, b.getF32Type(), width);
  }

  void finishSum(Builder &b, const Target &target, Value sum,
                 bool isInt8) const override {
    if (isInt8)
      computeNow(b, target, sum);
  }
};
} // namespace

std::shared_ptr<MicroKernel> makeArmKernel(const Target &target,
                                           const CpuFeatures &features) {
  if (features.has("mve.fp"))
    return std::make_shared<HeliumKernel>();
  if (features.has("dsp") && !features.has("neon"))
    return std::make_shared<DspKernel>();
  // Its loop keeps a sum in r9.
  if (target.isMicrocontroller && !features.has("thumb2") &&
      !features.has("reserve-r9"))
    return std::make_shared<Thumb1Kernel>();
  return std::make_shared<ScalarArmKernel>();
}

} // namespace rnnc
