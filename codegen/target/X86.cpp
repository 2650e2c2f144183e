// 64-bit x86.

#include "codegen/target/Architecture.h"
#include "codegen/target/FloatKernel.h"
#include "codegen/target/Platform.h"
#include "codegen/target/X86Kernel.h"

#include "llvm/IR/Module.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace rnnc {

constexpr Architecture::Name kX86Names[] = {
    {"x86-64", "any 64-bit x86, with SSE2"},
    {"x86-64-v3", "x86 with AVX2 and FMA"},
    {"x86-64-v4", "x86 with AVX-512"},
};

/// Many cores take a hundred times as long over a subnormal number, and decayed
/// weights and the state of a silent stream are full of them. Keeping the
/// sticky exception flags makes a change of mode cheaper.
constexpr FloatControl kMxcsr{
    "llvm.x86.sse.stmxcsr", "llvm.x86.sse.ldmxcsr", /*bits=*/32,
    /*kept=*/0x3f,          /*plain=*/0x1f80,       /*flushing=*/0x8040,
    /*isByAddress=*/true};

static bool isX86Cpu(StringRef name) {
  return llvm::X86::parseArchX86(name, /*Only64Bit=*/true) !=
         llvm::X86::CK_None;
}

namespace {
struct X86Architecture : Architecture {
  X86Architecture() : Architecture("64-bit x86", kX86Names, {96, 128, 0}) {}

  bool covers(const llvm::Triple &triple) const override {
    return triple.getArch() == llvm::Triple::x86_64 && !triple.isX32();
  }

  std::string getTripleFor(StringRef name) const override {
    return isX86Cpu(name) ? "x86_64-unknown-linux-gnu" : "";
  }

  llvm::Error resolve(TargetRequest &request) const override {
    if (request.cpu.empty() || request.cpu == "generic")
      request.cpu = "x86-64";
    if (!isX86Cpu(request.cpu))
      return llvm::createStringError("'" + request.cpu +
                                     "' is not a 64-bit x86 CPU");
    // The host says what it has, which may be less than its name suggests.
    if (!request.features.empty())
      return llvm::Error::success();
    SmallVector<StringRef> names;
    llvm::X86::getFeaturesForCPU(request.cpu, names);
    llvm::StringMap<bool> features;
    for (StringRef name : names) {
      features[name] = true;
      llvm::X86::updateImpliedFeatures(name, true, features);
    }
    for (StringRef name : features.keys())
      request.features.push_back("+" + name.str());
    llvm::sort(request.features);
    return llvm::Error::success();
  }

  llvm::Error describe(Target &target,
                       const CpuFeatures &features) const override {
    if (!features.has("sse2"))
      return llvm::createStringError("code for x86 needs SSE2");
    const bool wide = features.has("avx512f") && features.has("avx512vl");
    target.lanes = wide ? 16 : features.has("avx") ? 8 : 4;
    target.registers = wide ? 32 : 16;
    if (wide)
      target.l2Bytes = 1 << 20;
    target.fusesMultiplyAdd = features.has("fma");
    target.convertsHalves = features.has("f16c");
    target.microKernel = makeX86Kernel(features);
    target.floatControl = kMxcsr;
    if (wide && features.has("avx512dq"))
      target.floatKernel = &getAvx512FloatKernel();
    // ELF has sections for large constants. The limit is then LLVM's, which
    // counts the bytes of an array in 32 bits.
    if (llvm::Triple(target.triple).isOSBinFormatELF())
      target.mostConstantBytes = 4'000'000'000;
    return llvm::Error::success();
  }

  void annotate(const Target &target, llvm::Module &module) const override {
    // Without a frame pointer LLVM cannot align the stack for wide vectors, and
    // every other spill straddles two cache lines.
    for (llvm::Function &function : module.getFunctionDefs())
      if (function.hasLocalLinkage())
        function.addFnAttr("frame-pointer", "all");
    // One object that is not marked for CET turns it off in the whole program.
    if (llvm::Triple(target.triple).isOSBinFormatELF())
      for (StringRef flag : {"cf-protection-branch", "cf-protection-return"})
        module.addModuleFlag(llvm::Module::Min, flag, 1);
  }

  const Extensions *getExtensions(const Target &) const override {
    return &getX86Extensions();
  }

  SmallVector<HeaderGuard> getGuards(const Target &target) const override {
    return {
        getTripleGuard(
            target,
            "(defined(__x86_64__) || defined(_M_X64)) && !defined(__ILP32__)"),
        getSystemGuard(target)};
  }

  bool isWithin(const Target &target, const Target &host) const override {
    auto getUsable = [](const Target &machine) {
      return getX86Extensions().getUsable(machine, /*multipliesIntegers=*/true);
    };
    return (getUsable(target) & ~getUsable(host)) == 0;
  }
};
} // namespace

const Architecture &getX86Architecture() {
  static const X86Architecture architecture;
  return architecture;
}

} // namespace rnnc
