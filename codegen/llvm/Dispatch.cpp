#include "codegen/llvm/Dispatch.h"

#include "codegen/emit/ContextFields.h"
#include "codegen/target/Architecture.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace rnnc {

unsigned getX86Level(const Target &target) {
  constexpr StringLiteral kCpus[kHighestX86Level] = {"x86-64", "x86-64-v2",
                                                     "x86-64-v3", "x86-64-v4"};
  for (auto [index, cpu] : llvm::enumerate(kCpus))
    if (target.cpu == cpu && !target.gpu &&
        !StringRef(target.name).starts_with("native"))
      return index + 1;
  return 0;
}

static bool isExported(const llvm::Function &function) {
  return !function.isDeclaration() && !function.hasLocalLinkage();
}

static bool givesSize(const llvm::Function &function) {
  return function.getReturnType()->isIntegerTy(64);
}

/// Such an entry point gives a status, and takes the context last.
static bool runsModel(const llvm::Function &function) {
  return function.arg_size() >= 3 &&
         !function.getName().ends_with("_load_weights");
}

//===----------------------------------------------------------------------===//
// The extensions of each function
//===----------------------------------------------------------------------===//

static bool multipliesIntegerVectors(const llvm::Function &function) {
  auto isIntegerVector = [](llvm::Type *type) {
    return type->isVectorTy() && type->isIntOrIntVectorTy();
  };
  if (function.isTargetIntrinsic())
    return isIntegerVector(function.getReturnType());
  return llvm::any_of(instructions(function), [&](const auto &instruction) {
    return instruction.getOpcode() == llvm::Instruction::Mul &&
           isIntegerVector(instruction.getType());
  });
}

/// Gives the extensions that the model's code may then use.
static ExtensionSet confineModule(llvm::Module &module, const Target &target,
                                  const Extensions &extensions) {
  const ExtensionSet used =
      extensions.getUsable(target,
                           llvm::any_of(module, multipliesIntegerVectors)) &
      ~extensions.findUnneeded(module);
  SmallVector<llvm::Function *> portable;
  for (llvm::Function &function : module.getFunctionDefs()) {
    extensions.confine(function, target, used);
    if (used && isExported(function) && !runsModel(function))
      portable.push_back(&function);
  }

  // A kernel of the reset may serve the model too, so the reset gets a copy.
  DenseMap<llvm::Function *, llvm::Function *> copies;
  while (!portable.empty()) {
    llvm::Function *caller = portable.pop_back_val();
    extensions.confine(*caller, target, 0);
    for (llvm::Instruction &instruction : instructions(caller)) {
      auto *call = dyn_cast<llvm::CallInst>(&instruction);
      llvm::Function *callee = call ? call->getCalledFunction() : nullptr;
      if (!callee || callee->isDeclaration())
        continue;
      llvm::Function *&copy = copies[callee];
      if (!copy) {
        llvm::ValueToValueMapTy values;
        portable.push_back(copy = llvm::CloneFunction(callee, values));
      }
      call->setCalledFunction(copy);
    }
  }
  return used;
}

/// The back end is set up for the lowest level, and may be told not to fuse.
static void fuseMultiplyAdds(llvm::Module &module) {
  for (llvm::Function &function : module)
    if (function.getIntrinsicID() == llvm::Intrinsic::fmuladd)
      function.replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(
          &module, llvm::Intrinsic::fma, function.getReturnType()));
}

//===----------------------------------------------------------------------===//
// The functions in front
//===----------------------------------------------------------------------===//

namespace {
/// One of the functions that stand behind an entry point.
struct EntryVersion {
  llvm::Function *function;
  unsigned level;
  ExtensionSet needs;
};

/// Builds an entry point in front of its versions, which are lowest first.
class FrontBuilder {
public:
  FrontBuilder(const Target &target, const Extensions &extensions,
               ArrayRef<EntryVersion> versions)
      : target(target), extensions(extensions), versions(versions),
        lowest(*versions[0].function), b(lowest.getContext()) {}

  llvm::Function *buildLargest();
  llvm::Function *buildCheck();

private:
  llvm::Function *buildFirstCall();
  void callBest(llvm::Value *known, llvm::Value *level);

  /// Starts a function of the entry point's type, for any processor.
  llvm::Function *begin();
  /// Runs `leave`, which returns, if the condition holds.
  void leaveIf(llvm::Value *condition, function_ref<void()> leave);
  void jumpTo(llvm::Function *callee);
  llvm::Value *has(llvm::Value *known, ExtensionSet set) {
    return b.CreateICmpEQ(b.CreateAnd(known, set), b.getInt64(set));
  }
  llvm::Value *locate(int64_t field) {
    return b.CreateConstGEP1_64(b.getInt64Ty(), arguments.back(), field);
  }
  llvm::Value *load(int64_t field) {
    return b.CreateLoad(b.getInt64Ty(), locate(field));
  }
  bool hasLevels() const { return versions.size() > 1; }

  const Target &target;
  const Extensions &extensions;
  ArrayRef<EntryVersion> versions;
  llvm::Function &lowest;
  llvm::IRBuilder<> b;
  SmallVector<llvm::Value *> arguments;
};
} // namespace

llvm::Function *FrontBuilder::begin() {
  auto *function = llvm::Function::Create(lowest.getFunctionType(),
                                          llvm::Function::InternalLinkage, "",
                                          lowest.getParent());
  extensions.confine(*function, target, 0);
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", function));
  arguments.clear();
  llvm::append_range(arguments, llvm::make_pointer_range(function->args()));
  return function;
}

void FrontBuilder::leaveIf(llvm::Value *condition, function_ref<void()> leave) {
  llvm::Function *function = b.GetInsertBlock()->getParent();
  auto *exit = llvm::BasicBlock::Create(b.getContext(), "", function);
  auto *rest = llvm::BasicBlock::Create(b.getContext(), "", function);
  b.CreateCondBr(condition, exit, rest);
  b.SetInsertPoint(exit);
  leave();
  b.SetInsertPoint(rest);
}

void FrontBuilder::jumpTo(llvm::Function *callee) {
  llvm::CallInst *call = b.CreateCall(callee, arguments);
  call->setTailCall();
  b.CreateRet(call);
}

llvm::Function *FrontBuilder::buildLargest() {
  llvm::Function *function = begin();
  llvm::Value *size = b.getInt64(0);
  for (const EntryVersion &version : versions)
    size = b.CreateBinaryIntrinsic(llvm::Intrinsic::umax, size,
                                   b.CreateCall(version.function, arguments));
  b.CreateRet(size);
  return function;
}

void FrontBuilder::callBest(llvm::Value *known, llvm::Value *level) {
  for (const EntryVersion &version : llvm::reverse(versions.drop_front()))
    leaveIf(b.CreateAnd(b.CreateICmpUGE(level, b.getInt64(version.level)),
                        has(known, version.needs)),
            [&] { jumpTo(version.function); });
  jumpTo(&lowest);
}

/// The processor's answer is kept in the context: asking takes microseconds in
/// a virtual machine, and a model may have no writable global.
llvm::Function *FrontBuilder::buildFirstCall() {
  llvm::Function *function = begin();
  function->setName(lowest.getName() + ".first");
  const ExtensionSet needs = versions[0].needs;
  llvm::Value *found = extensions.emitProbe(
      b, target, needs | (hasLevels() ? getX86LevelSet(kHighestX86Level) : 0));
  leaveIf(b.CreateNot(has(found, needs)),
          [&] { b.CreateRet(b.getInt32(RNNC_ERROR_CPU)); });
  // Any version reports a missing context.
  leaveIf(b.CreateIsNull(arguments.back()), [&] { jumpTo(&lowest); });
  // Another model may have asked for other extensions.
  b.CreateStore(b.CreateOr(load(kCpuFeaturesField), found),
                locate(kCpuFeaturesField));

  llvm::Value *level = nullptr;
  if (hasLevels()) {
    llvm::Value *own = b.getInt64(0), *given = load(kCpuLevelField);
    for (unsigned each = 1; each <= kHighestX86Level; ++each)
      own = b.CreateSelect(has(found, getX86LevelSet(each)), b.getInt64(each),
                           own);
    level = b.CreateSelect(b.CreateIsNull(given), own, given);
    b.CreateStore(level, locate(kCpuLevelField));
  }
  callBest(found, level);
  return function;
}

/// This function saves no register, and only jumps on.
llvm::Function *FrontBuilder::buildCheck() {
  llvm::Function *first = buildFirstCall(), *function = begin();
  auto askIf = [&](llvm::Value *condition) {
    leaveIf(condition, [&] { jumpTo(first); });
  };
  askIf(b.CreateIsNull(arguments.back()));
  llvm::Value *known = load(kCpuFeaturesField), *level = nullptr;
  askIf(b.CreateNot(
      has(known, versions[0].needs | (hasLevels() ? getX86LevelSet(1) : 0))));
  if (hasLevels())
    askIf(b.CreateIsNull(level = load(kCpuLevelField)));
  callBest(known, level);
  return function;
}

void addDispatch(llvm::Module &module, const Target &target,
                 MutableArrayRef<LevelCode> higher) {
  const Extensions *extensions = Architecture::of(target).getExtensions(target);
  if (!extensions)
    return;
  auto getLevelName = [](StringRef name, const Target &level) {
    return (name + "." + level.cpu).str();
  };
  const SmallVector<llvm::Function *> entries(
      llvm::make_pointer_range(llvm::make_filter_range(module, isExported)));
  const ExtensionSet needs = confineModule(module, target, *extensions);
  SmallVector<ExtensionSet> higherNeeds;
  for (LevelCode &level : higher) {
    if (level.target.fusesMultiplyAdd)
      fuseMultiplyAdds(*level.module);
    higherNeeds.push_back(
        confineModule(*level.module, level.target, *extensions));
    for (llvm::Function &function : *level.module)
      if (isExported(function))
        function.setName(getLevelName(function.getName(), level.target));
    llvm::Linker::linkModules(module, std::move(level.module));
  }

  for (llvm::Function *lowest : entries) {
    const std::string name = lowest->getName().str();
    SmallVector<EntryVersion> versions{{lowest, 0, needs}};
    for (auto [level, levelNeeds] : llvm::zip_equal(higher, higherNeeds)) {
      llvm::Function *version =
          module.getFunction(getLevelName(name, level.target));
      version->setLinkage(llvm::Function::InternalLinkage);
      versions.push_back({version, getX86Level(level.target), levelNeeds});
    }
    FrontBuilder builder(target, *extensions, versions);
    llvm::Function *front = nullptr;
    if (givesSize(*lowest) && !higher.empty())
      front = builder.buildLargest();
    else if (runsModel(*lowest) && (needs || !higher.empty()))
      front = builder.buildCheck();
    else
      continue; // It does the same on every processor.
    lowest->setName(getLevelName(name, target));
    lowest->setLinkage(llvm::Function::InternalLinkage);
    front->setName(name);
    front->setLinkage(llvm::Function::ExternalLinkage);
  }
}

} // namespace rnnc
