#include "tools/rnnc/PeakRate.h"

#include "codegen/cpu/CpuEmitter.h"
#include "codegen/llvm/Backend.h"
#include "codegen/llvm/Lowering.h"
#include "codegen/target/Architecture.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"

#include <chrono>

namespace rnnc {

constexpr int64_t kPeakTurns = 20000;
/// How many vectors one turn of the reading loop loads.
constexpr int64_t kVectorsRead = 8;
/// Any first cache holds the least of these sizes, and no last one the most.
constexpr int64_t kLeastReadBytes = 16 << 10, kMostReadBytes = 512 << 20;
/// One trial reads about this much.
constexpr int64_t kTrialBytes = 8 << 20;
constexpr StringLiteral kReadLoop = "read_vectors";

static std::string getLoopName(const std::optional<DotShape> &dot) {
  return dot ? llvm::formatv("dot_{0}_{1}", dot->depth, dot->operandBits).str()
             : "multiply_add";
}

static int64_t countChains(const Target &target,
                           const std::optional<DotShape> &dot) {
  return target.registers - 2 - (dot ? dot->temporaries : 0);
}

/// Starts a function of a pointer and so many counts, and gives its arguments.
static ValueRange beginLoop(ModuleEmitter &module, Emitter &e, StringRef name,
                            unsigned counts) {
  SmallVector<Type> types(1 + counts, e.getCounterType());
  types[0] = e.getPointerType();
  Block &entry = module.addFunction(name, types, {}).front();
  e.setInsertionPointToStart(&entry);
  return entry.getArguments();
}

/// One factor is the sum itself, since LLVM would lift a constant product out
/// of the loop. That is the one of its own width, which needs no conversion.
static Value addToItself(Emitter &e, const DotShape &dot, Value sum,
                         Value other) {
  const bool isWeights = dot.depth == 4;
  const Value operands = e.resize(
      isWeights ? other : sum, e.getIntegerType(dot.depth * dot.operandBits));
  const Value weights =
      e.resize(isWeights ? sum : other, e.getIntegerType(dot.depth * 8));
  return e.target.microKernel->emitDot(e, dot, sum, operands, weights);
}

/// Defines `NAME(vectors)`, which updates as many of them as the registers
/// hold, over and over, by a factor that follows them.
static void emitArithmeticLoop(ModuleEmitter &module,
                               const std::optional<DotShape> &dot) {
  Emitter e(module.getModule().getContext(), module.target, nullptr);
  const Value vectors = beginLoop(module, e, getLoopName(dot), 0)[0];
  const Type type = VectorType::get(e.target.lanes, dot ? Type(e.getI32Type())
                                                        : e.getF32Type());
  SmallVector<Value> sums;
  for (int64_t index = 0; index <= countChains(e.target, dot); ++index)
    sums.push_back(e.loadFrom(e.advance(vectors, type, index), type));
  const Value factor = sums.pop_back_val();
  e.loop(0, kPeakTurns, 1, sums, [&](const Extent &, MutableArrayRef<Value>) {
    for (Value &sum : sums)
      sum = dot ? addToItself(e, *dot, sum, factor)
                : e.multiplyAdd(sum, factor, factor);
  });
  for (auto [index, sum] : llvm::enumerate(sums))
    e.storeTo(e.advance(vectors, type, static_cast<int64_t>(index)), sum);
  func::ReturnOp::create(e);
}

/// Defines `NAME(vectors, turns, passes, alternates)`.
static void emitReadLoop(ModuleEmitter &module) {
  Emitter e(module.getModule().getContext(), module.target, nullptr);
  const ValueRange arguments = beginLoop(module, e, kReadLoop, 3);
  const Value vectors = arguments[0];
  const Extent turns = e.name(arguments[1]), passes = e.name(arguments[2]);
  const Type type = VectorType::get(e.target.lanes, e.getI32Type());
  SmallVector<Value> sums(kVectorsRead, e.loadFrom(vectors, type));
  e.loop(0, passes, 1, sums, [&](const Extent &pass, MutableArrayRef<Value>) {
    const Extent isBackwards = e.name(e.emit(pass) & arguments[3]);
    e.loop(0, turns, 1, sums, [&](const Extent &turn, MutableArrayRef<Value>) {
      const Extent place = turn + isBackwards * (turns - 1 - turn * 2);
      const Value first =
          e.advance(vectors, type, e.emit(place * kVectorsRead));
      for (int64_t index = 0; index < kVectorsRead; ++index)
        sums[index] = Integer(e, sums[index]) ^
                      e.loadFrom(e.advance(first, type, index), type);
    });
  });
  for (int64_t index = 0; index < kVectorsRead; ++index)
    e.storeTo(e.advance(vectors, type, index), sums[index]);
  func::ReturnOp::create(e);
}

static llvm::Expected<MachineCode> compileLoops(const Target &target) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<RnnDialect, func::FuncDialect>();
  CpuEmitter loops(&context, target);
  emitReadLoop(loops);
  emitArithmeticLoop(loops, std::nullopt);
  for (const DotShape &dot : target.microKernel->getDotShapes(target))
    emitArithmeticLoop(loops, dot);

  llvm::LLVMContext llvmContext;
  const std::unique_ptr<llvm::Module> module =
      lowerToLLVM(loops.getModule(), llvmContext);
  if (!module)
    return llvm::createStringError("cannot measure this machine's limits");
  // The host may lack extensions of the target's that no model would use.
  if (const Extensions *extensions =
          Architecture::of(target).getExtensions(target))
    for (llvm::Function &function : module->getFunctionDefs())
      extensions->confine(
          function, target,
          extensions->getUsable(target, /*multipliesIntegers=*/true));
  const Backend backend(target);
  backend.optimize(*module);
  return backend.emitObject(*module);
}

llvm::Expected<PeakRates> PeakRates::compile(const Target &target) {
  llvm::Expected<MachineCode> code = compileLoops(target);
  if (!code)
    return code.takeError();
  auto jit = llvm::orc::LLJITBuilder().create();
  if (!jit)
    return jit.takeError();
  if (llvm::Error error = (*jit)->addObjectFile(std::move(code->file)))
    return error;
  // This links the object, so no later lookup can fail.
  if (auto address = (*jit)->lookup(kReadLoop); !address)
    return address.takeError();
  PeakRates rates;
  rates.target = target;
  rates.jit = std::move(*jit);
  return rates;
}

/// The nanoseconds of the quickest of several trials.
static double timeBestTrial(function_ref<void()> trial) {
  using Clock = std::chrono::steady_clock;
  constexpr int kFewestTrials = 3;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(10);
  std::chrono::duration<double, std::nano> best = std::chrono::hours(1);
  for (int count = 0; count < kFewestTrials || Clock::now() < end; ++count) {
    const Clock::time_point start = Clock::now();
    trial();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

/// Vectors of floats, aligned as a model's buffers are.
static std::unique_ptr<llvm::WritableMemoryBuffer> makeVectors(int64_t bytes) {
  auto memory = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      bytes, "", llvm::Align(kBufferAlignment));
  if (!memory)
    llvm::report_bad_alloc_error("no memory to measure the bandwidth with");
  std::fill_n(reinterpret_cast<float *>(memory->getBufferStart()),
              bytes / sizeof(float), 0.5F);
  return memory;
}

double PeakRates::getArithmetic(const std::optional<DotShape> &dot) {
  const std::string name = getLoopName(dot);
  double &rate = arithmetic[name];
  if (rate == 0) {
    auto *loop = llvm::cantFail(jit->lookup(name)).toPtr<void(void *)>();
    const auto vectors = makeVectors(kLeastReadBytes);
    rate = kPeakTurns * countChains(target, dot) * target.lanes /
           timeBestTrial([&] { loop(vectors->getBufferStart()); });
  }
  return dot && dot->takesRowPairs ? 2 * rate : rate;
}

double PeakRates::getBandwidth(int64_t bytes, bool alternates) {
  // Sizes that agree in their first three bits share a measurement.
  bytes = std::clamp(bytes, kLeastReadBytes, kMostReadBytes);
  bytes -= bytes % (llvm::bit_floor<uint64_t>(bytes) / 4);
  double &rate = bandwidths[{bytes, alternates}];
  if (rate == 0) {
    auto *loop = llvm::cantFail(jit->lookup(kReadLoop))
                     .toPtr<void(void *, size_t, size_t, size_t)>();
    const auto vectors = makeVectors(bytes);
    const size_t turns = bytes / (kVectorsRead * target.lanes * sizeof(float));
    const int64_t passes = 2 * llvm::divideCeil(kTrialBytes, 2 * bytes);
    rate = passes * bytes / timeBestTrial([&] {
             loop(vectors->getBufferStart(), turns, passes, alternates);
           });
  }
  return rate;
}

} // namespace rnnc
