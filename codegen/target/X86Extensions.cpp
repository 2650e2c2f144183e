// The extensions of x86 that compiled code uses, and how CPUID reports them.

#include "codegen/target/Architecture.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/TargetSelect.h"

namespace rnnc {

namespace {
/// A question for CPUID: the values of EAX and ECX.
struct CpuidLeaf {
  uint32_t leaf, subleaf;
};
enum CpuidRegister : uint8_t { Eax, Ebx, Ecx, Edx };

struct X86Extension {
  /// LLVM's name.
  StringLiteral name;
  /// The first level of the x86-64 psABI that has it, or 0 for a dot product.
  unsigned level;
  /// Where CPUID reports it. The leaf is an index into `kCpuidLeaves`.
  unsigned leaf;
  CpuidRegister word;
  unsigned bit;
  /// The bits of XCR0 which say that the system saves its registers.
  uint32_t state = 0;
};
} // namespace

enum : uint8_t { kBasicLeaf, kExtendedLeaf, kStructuredLeaf, kLaterLeaf };
constexpr CpuidLeaf kCpuidLeaves[] = {{1, 0}, {0x80000001, 0}, {7, 0}, {7, 1}};
constexpr unsigned kOsxsaveBit = 27;
constexpr uint32_t kYmmState = 0x06, kZmmState = 0xe6;

/// A row's place is its bit in an `ExtensionSet`, so new rows go at the end.
constexpr X86Extension kX86Extensions[] = {
    {"64bit", 1, kExtendedLeaf, Edx, 29},
    {"sse3", 2, kBasicLeaf, Ecx, 0},
    {"ssse3", 2, kBasicLeaf, Ecx, 9},
    {"cx16", 2, kBasicLeaf, Ecx, 13},
    {"sse4.1", 2, kBasicLeaf, Ecx, 19},
    {"sse4.2", 2, kBasicLeaf, Ecx, 20},
    {"popcnt", 2, kBasicLeaf, Ecx, 23},
    {"sahf", 2, kExtendedLeaf, Ecx, 0},
    {"fma", 3, kBasicLeaf, Ecx, 12, kYmmState},
    {"movbe", 3, kBasicLeaf, Ecx, 22},
    {"avx", 3, kBasicLeaf, Ecx, 28, kYmmState},
    {"f16c", 3, kBasicLeaf, Ecx, 29, kYmmState},
    {"bmi", 3, kStructuredLeaf, Ebx, 3},
    {"avx2", 3, kStructuredLeaf, Ebx, 5, kYmmState},
    {"bmi2", 3, kStructuredLeaf, Ebx, 8},
    {"lzcnt", 3, kExtendedLeaf, Ecx, 5},
    {"avx512f", 4, kStructuredLeaf, Ebx, 16, kZmmState},
    {"avx512dq", 4, kStructuredLeaf, Ebx, 17, kZmmState},
    {"avx512cd", 4, kStructuredLeaf, Ebx, 28, kZmmState},
    {"avx512bw", 4, kStructuredLeaf, Ebx, 30, kZmmState},
    {"avx512vl", 4, kStructuredLeaf, Ebx, 31, kZmmState},
    {"avx512vnni", 0, kStructuredLeaf, Ecx, 11, kZmmState},
    {"avxvnni", 0, kLaterLeaf, Eax, 4, kYmmState},
};

static ExtensionSet
selectX86Extensions(function_ref<bool(const X86Extension &)> isChosen) {
  ExtensionSet set = 0;
  for (auto [index, extension] : llvm::enumerate(kX86Extensions))
    if (isChosen(extension))
      set |= ExtensionSet{1} << index;
  return set;
}

ExtensionSet getX86LevelSet(unsigned level) {
  return selectX86Extensions([&](const X86Extension &extension) {
    return extension.level != 0 && extension.level <= level;
  });
}

/// Whether a feature of LLVM's adds instructions. The others tune the code, or
/// harden it.
static bool isX86InstructionSet(StringRef name) {
  static constexpr StringLiteral kNames[] = {
#define X86_FEATURE(ENUM, NAME) NAME,
#include "llvm/TargetParser/X86TargetParser.def"
  };
  return llvm::is_contained(kNames, name) && !name.starts_with("retpoline") &&
         !name.starts_with("lvi");
}

/// Runs an instruction that takes EAX and ECX, and gives EAX to EDX.
static llvm::Value *askX86(llvm::IRBuilderBase &b, StringRef instruction,
                           CpuidLeaf question) {
  llvm::Type *word = b.getInt32Ty();
  auto *type = llvm::FunctionType::get(
      llvm::StructType::get(word, word, word, word), {word, word}, false);
  return b.CreateCall(
      llvm::InlineAsm::get(type, instruction, "={ax},={bx},={cx},={dx},0,2",
                           /*hasSideEffects=*/true),
      {b.getInt32(question.leaf), b.getInt32(question.subleaf)});
}

static llvm::Value *hasX86Bits(llvm::IRBuilderBase &b, llvm::Value *registers,
                               CpuidRegister word, uint32_t bits) {
  return b.CreateICmpEQ(
      b.CreateAnd(b.CreateExtractValue(registers, word), bits),
      b.getInt32(bits));
}

namespace {
struct X86Extensions : Extensions {
  ExtensionSet getUsable(const Target &target,
                         bool multipliesIntegers) const override {
    const CpuFeatures features(target);
    // What the extended leaf reports would speed nothing up, and each further
    // CPUID takes a virtual machine microseconds.
    return selectX86Extensions([&](const X86Extension &extension) {
      return extension.leaf != kExtendedLeaf && features.has(extension.name) &&
             (extension.level != 0 || multipliesIntegers);
    });
  }

  void confine(llvm::Function &function, const Target &target,
               ExtensionSet allowed) const override {
    SmallVector<std::string> features;
    for (StringRef feature : llvm::split(target.features, ','))
      if (!feature.empty() && (!isX86InstructionSet(feature.drop_front()) ||
                               feature == "-vzeroupper"))
        features.push_back(feature.str());
    // Some of those may imply vector instructions, which all build on this one.
    features.emplace_back("-sse3");
    for (auto [index, extension] : llvm::enumerate(kX86Extensions))
      if (allowed >> index & 1)
        features.push_back("+" + extension.name.str());
    function.addFnAttr("target-cpu", "x86-64");
    function.addFnAttr("target-features", llvm::join(features, ","));
    // Left to itself, LLVM tunes `x86-64` for today's processors.
    if (target.cpu != "x86-64")
      function.addFnAttr("tune-cpu", target.cpu);
  }

  llvm::Value *emitProbe(llvm::IRBuilderBase &b, const Target &target,
                         ExtensionSet wanted) const override {
    LLVMInitializeX86AsmParser(); // CPUID has no intrinsic.
    // macOS starts to save a thread's AVX-512 registers only once the thread
    // uses them, and XCR0 denies them until then.
    const uint32_t toldState =
        llvm::Triple(target.triple).isOSDarwin() ? kYmmState : kZmmState;
    std::array<llvm::Value *, std::size(kCpuidLeaves)> answers{};
    auto askIfWanted = [&](unsigned leaf) {
      if (wanted & selectX86Extensions([&](const X86Extension &extension) {
            return extension.leaf == leaf;
          }))
        answers[leaf] = askX86(b, "cpuid", kCpuidLeaves[leaf]);
    };
    auto gather = [&](llvm::Value *xcr0) {
      llvm::Value *found = b.getInt64(0);
      for (auto [index, extension] : llvm::enumerate(kX86Extensions)) {
        llvm::Value *answer = answers[extension.leaf];
        if (!answer || (extension.state && !xcr0))
          continue;
        llvm::Value *has =
            hasX86Bits(b, answer, extension.word, 1U << extension.bit);
        if (extension.state)
          has = b.CreateAnd(
              has, hasX86Bits(b, xcr0, Eax, extension.state & toldState));
        found = b.CreateOr(
            found, b.CreateShl(b.CreateZExt(has, b.getInt64Ty()), index));
      }
      return found;
    };

    answers[kBasicLeaf] = askX86(b, "cpuid", kCpuidLeaves[kBasicLeaf]);
    askIfWanted(kExtendedLeaf);
    llvm::Value *withoutXsave = gather(nullptr);
    llvm::BasicBlock *before = b.GetInsertBlock();
    auto *modern =
        llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
    auto *after =
        llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
    // XSAVE is described in leaf 13, so a processor that has it has leaf 7.
    b.CreateCondBr(hasX86Bits(b, answers[kBasicLeaf], Ecx, 1U << kOsxsaveBit),
                   modern, after);

    b.SetInsertPoint(modern);
    askIfWanted(kStructuredLeaf);
    askIfWanted(kLaterLeaf);
    llvm::Value *withXsave = gather(askX86(b, "xgetbv", {0, 0}));
    b.CreateBr(after);

    b.SetInsertPoint(after);
    llvm::PHINode *found = b.CreatePHI(b.getInt64Ty(), 2);
    found->addIncoming(withoutXsave, before);
    found->addIncoming(withXsave, modern);
    return found;
  }
};
} // namespace

const Extensions &getX86Extensions() {
  static const X86Extensions extensions;
  return extensions;
}

} // namespace rnnc
