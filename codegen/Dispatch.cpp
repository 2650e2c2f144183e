#include "codegen/Dispatch.h"

#include "codegen/ContextFields.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/TargetSelect.h"

namespace rnnc {

namespace {
/// The bits that a level needs on top of the level below, after the x86-64
/// psABI: in ECX of CPUID's leaf 1, EBX of leaf 7, ECX of leaf 0x80000001, and
/// in XCR0, which says what registers the system saves.
struct LevelBits {
  StringLiteral cpu;
  std::array<uint32_t, 4> words;
};
} // namespace

template <typename... Bits> static constexpr uint32_t maskOf(Bits... bits) {
  return ((1U << bits) | ...);
}

constexpr unsigned kOsxsaveBit = 27;
constexpr LevelBits kLevelBits[] = {
    {"x86-64", {}},
    // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, POPCNT; LAHF.
    {"x86-64-v2", {maskOf(0, 9, 13, 19, 20, 23), 0, maskOf(0), 0}},
    // FMA, MOVBE, AVX, F16C; BMI1, AVX2, BMI2; LZCNT; XMM and YMM.
    {"x86-64-v3",
     {maskOf(12, 22, 28, 29), maskOf(3, 5, 8), maskOf(5), maskOf(1, 2)}},
    // AVX-512 F, DQ, CD, BW and VL; the masks and both halves of ZMM.
    {"x86-64-v4", {0, maskOf(16, 17, 28, 30, 31), 0, maskOf(5, 6, 7)}}};

unsigned getX86Level(const Target &target) {
  for (auto [index, level] : llvm::enumerate(kLevelBits))
    if (target.cpu == level.cpu && !target.gpu &&
        !StringRef(target.name).starts_with("native"))
      return index + 1;
  return 0;
}

/// Runs an instruction that takes EAX and ECX, and gives one of EAX to EDX.
static llvm::Value *askProcessor(llvm::IRBuilder<> &b, StringRef instruction,
                                 uint32_t eax, unsigned result) {
  llvm::Type *word = b.getInt32Ty();
  auto *type = llvm::FunctionType::get(
      llvm::StructType::get(word, word, word, word), {word, word}, false);
  llvm::Value *registers = b.CreateCall(
      llvm::InlineAsm::get(type, instruction, "={ax},={bx},={cx},={dx},0,2",
                           /*hasSideEffects=*/true),
      {b.getInt32(eax), b.getInt32(0)});
  return b.CreateExtractValue(registers, result);
}

/// A function that gives the level of the processor that it runs on.
static llvm::Function *addLevelProbe(llvm::Module &module) {
  LLVMInitializeX86AsmParser(); // CPUID has no intrinsic.
  llvm::LLVMContext &context = module.getContext();
  llvm::IRBuilder<> b(context);
  auto *probe = llvm::Function::Create(
      llvm::FunctionType::get(b.getInt64Ty(), false),
      llvm::Function::InternalLinkage, "findCpuLevel", module);
  auto *entry = llvm::BasicBlock::Create(context, "", probe);
  auto *modern = llvm::BasicBlock::Create(context, "", probe);
  auto *old = llvm::BasicBlock::Create(context, "", probe);
  auto returnLevel = [&](ArrayRef<llvm::Value *> words) {
    llvm::Value *holds = b.getTrue(), *level = b.getInt64(0);
    for (const LevelBits &needed : kLevelBits) {
      for (auto [word, mask] : llvm::zip(words, needed.words))
        holds = b.CreateAnd(
            holds, b.CreateICmpEQ(b.CreateAnd(word, mask), b.getInt32(mask)));
      level = b.CreateAdd(level, b.CreateZExt(holds, b.getInt64Ty()));
    }
    b.CreateRet(level);
  };

  enum : uint8_t { Eax, Ebx, Ecx };
  b.SetInsertPoint(entry);
  llvm::Value *basic = askProcessor(b, "cpuid", 1, Ecx);
  llvm::Value *extended = askProcessor(b, "cpuid", 0x80000001, Ecx);
  // XSAVE is described in leaf 13, so a processor that has it has leaf 7.
  b.CreateCondBr(b.CreateIsNotNull(b.CreateAnd(basic, maskOf(kOsxsaveBit))),
                 modern, old);
  b.SetInsertPoint(modern);
  llvm::Value *structured = askProcessor(b, "cpuid", 7, Ebx);
  returnLevel({basic, structured, extended, askProcessor(b, "xgetbv", 0, Eax)});
  b.SetInsertPoint(old);
  returnLevel({basic, b.getInt32(0), extended, b.getInt32(0)});
  return probe;
}

namespace {
/// The functions that stand behind one entry point, lowest level first.
using Versions = SmallVector<std::pair<unsigned, llvm::Function *>>;
} // namespace

static void buildLargest(llvm::IRBuilder<> &b, const Versions &versions,
                         ArrayRef<llvm::Value *> arguments) {
  llvm::Value *size = b.getInt64(0);
  for (llvm::Function *version : llvm::make_second_range(versions))
    size = b.CreateBinaryIntrinsic(llvm::Intrinsic::umax, size,
                                   b.CreateCall(version, arguments));
  b.CreateRet(size);
}

/// The answer is kept in the context: CPUID takes microseconds in a virtual
/// machine, and a model may have no writable global.
static void buildChoice(llvm::IRBuilder<> &b, const Versions &versions,
                        ArrayRef<llvm::Value *> arguments,
                        llvm::Function *probe) {
  llvm::Function *entry = b.GetInsertBlock()->getParent();
  auto addBlock = [&] {
    return llvm::BasicBlock::Create(b.getContext(), "", entry);
  };
  auto callIf = [&](llvm::Value *condition, llvm::Function *version) {
    llvm::BasicBlock *call = addBlock(), *rest = addBlock();
    b.CreateCondBr(condition, call, rest);
    b.SetInsertPoint(call);
    b.CreateRet(b.CreateCall(version, arguments));
    b.SetInsertPoint(rest);
  };

  // Any level reports a missing context.
  callIf(b.CreateIsNull(arguments.back()), versions[0].second);
  llvm::Type *word = b.getInt64Ty();
  llvm::Value *field =
      b.CreateConstGEP1_32(word, arguments.back(), kCpuLevelField);
  llvm::BasicBlock *ask = addBlock(), *known = addBlock();
  b.CreateCondBr(b.CreateIsNull(b.CreateLoad(word, field)), ask, known);
  b.SetInsertPoint(ask);
  b.CreateStore(b.CreateCall(probe), field);
  b.CreateBr(known);

  b.SetInsertPoint(known);
  llvm::Value *level = b.CreateLoad(word, field);
  for (auto [least, version] : llvm::reverse(ArrayRef(versions).drop_front()))
    callIf(b.CreateICmpUGE(level, b.getInt64(least)), version);
  b.CreateRet(b.CreateCall(versions[0].second, arguments));
}

static bool isExported(const llvm::Function &function) {
  return !function.isDeclaration() && !function.hasLocalLinkage();
}

static bool givesSize(const llvm::Function &function) {
  return function.getReturnType()->isIntegerTy(64);
}

/// The back end is set up for the lowest level, and may be told not to fuse.
static void fuseMultiplyAdds(llvm::Module &module) {
  for (llvm::Function &function : module)
    if (function.getIntrinsicID() == llvm::Intrinsic::fmuladd)
      function.replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(
          &module, llvm::Intrinsic::fma, function.getReturnType()));
}

void addDispatch(llvm::Module &module, MutableArrayRef<LevelCode> higher) {
  auto getLevelName = [](StringRef name, const Target &target) {
    return (name + "." + target.cpu).str();
  };
  SmallVector<llvm::Function *> entries(
      llvm::make_pointer_range(llvm::make_filter_range(module, isExported)));
  for (LevelCode &level : higher) {
    if (level.target.fusesMultiplyAdd)
      fuseMultiplyAdds(*level.module);
    for (llvm::Function &function : *level.module) {
      if (function.isDeclaration())
        continue;
      // Every level's size functions are called, on any processor.
      if (!isExported(function) || !givesSize(function)) {
        function.addFnAttr("target-cpu", level.target.cpu);
        function.addFnAttr("target-features", level.target.features);
      }
      if (isExported(function))
        function.setName(getLevelName(function.getName(), level.target));
    }
    llvm::Linker::linkModules(module, std::move(level.module));
  }

  llvm::Function *probe = addLevelProbe(module);
  for (llvm::Function *lowest : entries) {
    Versions versions{{0, lowest}};
    for (const LevelCode &level : higher) {
      llvm::Function *version =
          module.getFunction(getLevelName(lowest->getName(), level.target));
      version->setLinkage(llvm::Function::InternalLinkage);
      versions.emplace_back(getX86Level(level.target), version);
    }
    // The rest, which run no model, do the same on every level.
    if ((!givesSize(*lowest) && lowest->arg_size() < 3) ||
        lowest->getName().ends_with("_load_weights"))
      continue;
    auto *entry = llvm::Function::Create(
        lowest->getFunctionType(), llvm::Function::ExternalLinkage, "", module);
    entry->takeName(lowest);
    lowest->setName(entry->getName() + ".lowest");
    lowest->setLinkage(llvm::Function::InternalLinkage);
    llvm::IRBuilder<> b(
        llvm::BasicBlock::Create(module.getContext(), "", entry));
    const SmallVector<llvm::Value *> arguments(
        llvm::make_pointer_range(entry->args()));
    if (givesSize(*lowest))
      buildLargest(b, versions, arguments);
    else
      buildChoice(b, versions, arguments, probe);
  }
}

} // namespace rnnc
