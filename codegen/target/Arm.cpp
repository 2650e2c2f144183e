// 32-bit Arm: the Cortex-M cores, and Cortex-A and -R from Armv6 on.

#include "codegen/target/Arm.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetOptions.h"
#include "llvm/TargetParser/ARMTargetParser.h"

namespace arm = llvm::ARM;

namespace rnnc {

/// The mode is the half format, default NaN, flushing, rounding and traps. The
/// rest of FPSCR holds flags, and Helium's loop state.
constexpr FloatControl kFpscr{"llvm.arm.get.fpscr", "llvm.arm.set.fpscr",
                              /*bits=*/32, /*kept=*/~0x07c89f00, /*plain=*/0};

constexpr Architecture::Name kArmNames[] = {
    {"cortex-m0plus", "Cortex-M0+ and M0, which have no FPU"},
    {"cortex-m4", "Cortex-M4F, hard float"},
    {"cortex-m7", "Cortex-M7 with a double-precision FPU, hard float"},
    {"cortex-m33", "Cortex-M33 with DSP and an FPU, hard float"},
    {"cortex-m55", "Cortex-M55 with Helium, hard float"},
};

static arm::ProfileKind getArmProfile(arm::ArchKind kind) {
  return arm::parseArchProfile(arm::getArchName(kind));
}

static void setHardFloatAbi(llvm::Triple &triple, bool isHard) {
  using llvm::Triple;
  if (triple.isMusl())
    triple.setEnvironment(isHard ? Triple::MuslEABIHF : Triple::MuslEABI);
  else if (triple.isOSLinux())
    triple.setEnvironment(isHard ? Triple::GNUEABIHF : Triple::GNUEABI);
  else
    triple.setEnvironment(isHard ? Triple::EABIHF : Triple::EABI);
}

/// Gives the triple the CPU's version of the architecture, which is where LLVM
/// reads it from. With neither, takes the Armv7 of Debian and of Android.
static llvm::Expected<arm::ArchKind> resolveArmVersion(TargetRequest &request) {
  llvm::Triple &triple = request.triple;
  const bool isGeneric = request.cpu.empty() || request.cpu == "generic";
  arm::ArchKind kind = isGeneric ? arm::parseArch(triple.getArchName())
                                 : arm::parseCPUArch(request.cpu);
  if (isGeneric) {
    request.cpu = "generic";
    if (kind == arm::ArchKind::INVALID && !triple.isOSUnknown())
      kind = arm::ArchKind::ARMV7A;
  }
  if (kind == arm::ArchKind::INVALID)
    return llvm::createStringError(
        isGeneric ? "the triple names no core; try one such as cortex-m4"
                  : "'" + request.cpu + "' is not a 32-bit Arm CPU");
  if (arm::parseArchVersion(arm::getArchName(kind)) < 6)
    return llvm::createStringError("code for Arm needs Armv6 or later");
  const bool isThumb =
      triple.isThumb() || getArmProfile(kind) == arm::ProfileKind::M;
  triple.setArchName((isThumb ? "thumb" : "arm") + arm::getSubArch(kind).str());
  return kind;
}

/// The least FPU that a system with the hard-float ABI has.
static arm::FPUKind getLeastArmFpu(arm::ArchKind kind) {
  const unsigned version = arm::parseArchVersion(arm::getArchName(kind));
  if (getArmProfile(kind) != arm::ProfileKind::M)
    return version < 7 ? arm::FK_VFPV2 : arm::FK_VFPV3_D16;
  if (kind == arm::ArchKind::ARMV7EM)
    return arm::FK_FPV4_SP_D16;
  return kind == arm::ArchKind::ARMV8MMainline ||
                 kind == arm::ArchKind::ARMV8_1MMainline
             ? arm::FK_FPV5_SP_D16
             : arm::FK_NONE;
}

/// `float-abi` and `fpu` mean what GCC's `-mfloat-abi` and `-mfpu` do.
static llvm::Error resolveArmFloats(TargetRequest &request,
                                    arm::ArchKind kind) {
  const bool isGeneric = request.cpu == "generic";
  const arm::FPUKind own =
      isGeneric ? getLeastArmFpu(kind) : arm::getDefaultFPU(request.cpu, kind);
  arm::FPUKind fpu = own;
  const std::optional<StringRef> fpuName = request.take("fpu");
  if (fpuName) {
    fpu = arm::parseFPU(*fpuName);
    if (fpu == arm::FK_INVALID)
      return llvm::createStringError(
          "unknown FPU '" + *fpuName +
          "'; the names are those of GCC's -mfpu, such as fpv5-sp-d16");
    if (fpu != arm::FK_NONE && getLeastArmFpu(kind) == arm::FK_NONE)
      return llvm::createStringError("this core cannot have an FPU");
  }

  StringRef usual = request.triple.isHardFloatABI() ? "hard" : "soft";
  if (fpuName && fpu == arm::FK_NONE)
    usual = "soft";
  else if (usual == "soft" && (fpuName || request.triple.isAndroid()))
    usual = "softfp";
  const StringRef abi = request.take("float-abi").value_or(usual);
  if (!llvm::is_contained({"hard", "softfp", "soft"}, abi))
    return llvm::createStringError("float-abi is hard, softfp or soft");
  if (abi == "hard" && fpu == arm::FK_NONE)
    return llvm::createStringError("the hard-float ABI needs an FPU");
  if (abi == "soft" && fpuName && fpu != arm::FK_NONE)
    return llvm::createStringError(
        "float-abi=soft uses no FPU; softfp is the same ABI with one");
  if (!request.triple.isAndroid())
    setHardFloatAbi(request.triple, abi == "hard");
  else if (abi == "hard")
    return llvm::createStringError("Android has no hard-float ABI");

  if (abi == "soft")
    fpu = arm::FK_NONE;
  std::vector<StringRef> features;
  if (fpu != own || isGeneric)
    arm::getFPUFeatures(fpu, features);
  // Helium shares the FPU's registers.
  if (fpu == arm::FK_NONE)
    llvm::append_values(features, "-fpregs", "+soft-float");
  for (StringRef feature : features)
    request.features.push_back(feature.str());
  return llvm::Error::success();
}

/// A microcontroller's program is compiled for the very core that runs it, so
/// its compiler knows all that the library may use.
static void addCortexMGuards(const CpuFeatures &features,
                             SmallVectorImpl<HeaderGuard> &guards) {
  auto need = [&](StringRef feature, StringRef condition, StringRef what,
                  StringRef advice, StringRef instruction = "") {
    if (features.has(feature))
      guards.push_back({condition.str(),
                        ("needs " + what +
                         ", which this program is not compiled for; " + advice)
                            .str(),
                        instruction.str()});
  };
  const StringRef anotherCore = "give rnnc its -mcpu as --target";
  need("thumb2", "__ARM_ARCH_ISA_THUMB >= 2", "Thumb-2", anotherCore);
  // LLVM's "v8m" is a part of Armv7-M too.
  need("acquire-release", "__ARM_ARCH >= 8", "Armv8-M", anotherCore);
  need("dsp", "defined(__ARM_FEATURE_DSP)", "the DSP extension",
       "add ,-dsp to --target, or name another core");
  need("vfp2sp", "defined(__ARM_FP)", "an FPU",
       "give the C compiler -mfloat-abi=hard, or add ,float-abi=soft to "
       "--target");
  need("mve", "defined(__ARM_FEATURE_MVE)", "Helium",
       "add ,-mve to --target, or name another core");
  need("mve.fp", "__ARM_FEATURE_MVE & 2", "Helium for floats",
       "add ,-mve.fp to --target");
  // GCC defines this macro for Armv8.1-M too. Helium, if it is there, has
  // settled the matter.
  if (!features.has("mve"))
    need("v8.1m.main", "!defined(__clang__) || !defined(__ARM_ARCH_8M_MAIN__)",
         "Armv8.1-M", anotherCore, "csel r0, r1, r2, eq");
  need("vfp2", "__ARM_FP & 8", "a double-precision FPU",
       "add ,fpu=fpv5-sp-d16 to --target, or name another core");
  // A double-precision FPU, or one of Armv8-M, is always an FPv5.
  if (!features.has("vfp2") && !features.has("acquire-release"))
    need("fp-armv8d16sp", "!defined(__clang__) || defined(__ARM_FPV5__)",
         "an FPv5 FPU", anotherCore, "vseleq.f32 s0, s0, s0");
}

namespace {
struct ArmArchitecture : Architecture {
  ArmArchitecture() : Architecture("32-bit Arm", kArmNames, {8, 0, 4}) {}

  bool covers(const llvm::Triple &triple) const override {
    return (triple.isARM() || triple.isThumb()) && triple.isLittleEndian() &&
           triple.isOSBinFormatELF();
  }

  std::string getTripleFor(StringRef name) const override {
    const arm::ArchKind kind = arm::parseCPUArch(name);
    if (kind == arm::ArchKind::INVALID)
      return "";
    const arm::ProfileKind profile = getArmProfile(kind);
    const bool isBare =
        profile == arm::ProfileKind::M || profile == arm::ProfileKind::R;
    return std::string(isBare ? "arm-unknown-none-eabi"
                              : "arm-unknown-linux-gnueabi") +
           (arm::getDefaultFPU(name, kind) == arm::FK_NONE ? "" : "hf");
  }

  llvm::Error resolve(TargetRequest &request) const override {
    llvm::Expected<arm::ArchKind> kind = resolveArmVersion(request);
    if (!kind)
      return kind.takeError();
    // Firmware may trap unaligned accesses, or keep tensors in Device memory.
    if (request.triple.isOSUnknown())
      request.features.emplace_back("+strict-align");
    // There VFMA takes three cycles, and VMUL and VADD one each.
    if (request.cpu == "cortex-m4")
      request.options.try_emplace("fma", "off");
    return resolveArmFloats(request, *kind);
  }

  llvm::Error describe(Target &target,
                       const CpuFeatures &features) const override {
    if (llvm::Triple(target.triple).isHardFloatABI() && !features.has("fpregs"))
      return llvm::createStringError("the hard-float ABI needs an FPU");
    const bool neon = features.has("neon"), helium = features.has("mve.fp");
    const bool hasFpu = features.has("vfp2sp");
    // LLVM fails on floats in a core with integer Helium and no FPU.
    if (!hasFpu && features.has("fpregs"))
      target.features += ",-mve,+soft-float";
    target.indexBits = target.pointerBits = 32;
    target.lanes = neon || helium ? 4 : 1;
    target.registers = neon                     ? 16
                       : helium                 ? 8
                       : hasFpu                 ? 32
                       : features.has("thumb2") ? 12
                                                : 8;
    target.chains = neon ? 8 : 2;
    target.fusesMultiplyAdd = features.has("vfp4d16sp");
    target.hasFloatUnit = hasFpu;
    target.hasPlainVectors = neon || helium;
    target.convertsHalves = features.has("fp16");
    target.isMicrocontroller = features.has("mclass");
    target.microKernel = makeArmKernel(target, features);
    if (hasFpu)
      target.floatControl = kFpscr;
    return llvm::Error::success();
  }

  void configure(const Target &target,
                 llvm::TargetOptions &options) const override {
    options.FloatABIType = llvm::Triple(target.triple).isHardFloatABI()
                               ? llvm::FloatABI::Hard
                               : llvm::FloatABI::Soft;
    // Arm's own unwind tables name a personality routine, which would pull the
    // unwinder into the program.
    options.ExceptionModel = llvm::ExceptionHandling::DwarfCFI;
  }

  /// A program may enforce BTI, and call through a pointer or a veneer.
  void annotate(const Target &target, llvm::Module &module) const override {
    if (!CpuFeatures(target).has("pacbti"))
      return;
    module.addModuleFlag(llvm::Module::Min, "branch-target-enforcement", 1);
    for (llvm::Function &function : module.getFunctionDefs())
      function.addFnAttr("branch-target-enforcement");
  }

  void avoidFaults(const Target &target, llvm::Module &module) const override {
    if (!CpuFeatures(target).has("mve.fp"))
      return;
    guardHeliumComparisons(module);
    guardHeliumConversions(module);
  }

  SmallVector<HeaderGuard> getGuards(const Target &target) const override {
    const CpuFeatures features(target);
    const bool isCortexM = features.has("mclass");
    const std::string profile =
        isCortexM ? "defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'"
                  : "defined(__ARM_ARCH_ISA_ARM) && !defined(__aarch64__)";
    SmallVector<HeaderGuard> guards{
        getTripleGuard(target, profile + " && !defined(__ARM_BIG_ENDIAN)")};
    if (isCortexM)
      addCortexMGuards(features, guards);
    if (!features.has("reserve-r9"))
      guards.push_back({"!defined(__ARM_RWPI)",
                        "uses r9, where this program keeps its static base; "
                        "add ,+reserve-r9 to --target"});
    if (llvm::Triple(target.triple).isHardFloatABI())
      guards.push_back({"defined(__ARM_PCS_VFP)",
                        "has the hard-float ABI, and this program has not; add "
                        ",float-abi=softfp to --target"});
    else
      guards.push_back({"!defined(__ARM_PCS_VFP)",
                        "has the soft-float ABI, and this program has not; "
                        "give --target its core, with ,float-abi=hard"});
    return guards;
  }
};
} // namespace

const Architecture &getArmArchitecture() {
  static const ArmArchitecture architecture;
  return architecture;
}

} // namespace rnnc
