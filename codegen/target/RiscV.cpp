// RISC-V, with scalar code.

#include "codegen/target/Architecture.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Target/TargetOptions.h"
#include "llvm/TargetParser/RISCVTargetParser.h"

namespace rnnc {

/// The mode holds only the direction of rounding, and 1 is to nearest.
constexpr FloatControl kRoundingMode{"llvm.get.rounding", "llvm.set.rounding",
                                     /*bits=*/32, /*kept=*/0, /*plain=*/1};

/// The ABI passes in registers the widest floats that the core has, as GCC's
/// does by default. C compilers spell it `__riscv_float_abi_` and this.
static StringRef getRiscVFloatAbi(const Target &target) {
  const CpuFeatures features(target);
  return features.has("d") ? "double" : features.has("f") ? "single" : "soft";
}

/// Removing an extension leaves on the parts that it implied, and those are
/// what LLVM chooses instructions by. This removes them along with it.
static std::string removeRiscVParts(StringRef features) {
  SmallVector<StringRef> expanded;
  for (StringRef feature : llvm::split(features, ','))
    expanded.push_back(llvm::StringSwitch<StringRef>(feature)
                           .Case("-m", "-m,-zmmul")
                           .Case("-a", "-a,-zaamo,-zalrsc")
                           .Case("-c", "-c,-zca")
                           .Case("-b", "-b,-zba,-zbb,-zbs")
                           .Default(feature));
  return llvm::join(expanded, ",");
}

namespace {
struct RiscVArchitecture : Architecture {
  RiscVArchitecture() : Architecture("RISC-V", {}, {16, 0, 8}) {}

  bool covers(const llvm::Triple &triple) const override {
    return triple.isRISCV() && triple.isLittleEndian() &&
           triple.isOSBinFormatELF();
  }

  std::string getTripleFor(StringRef name) const override {
    if (name == "riscv64" || llvm::RISCV::parseCPU(name, /*IsRV64=*/true))
      return "riscv64-unknown-linux-gnu";
    if (name == "riscv32" || llvm::RISCV::parseCPU(name, /*IsRV64=*/false))
      return "riscv32-unknown-none-elf";
    return "";
  }

  llvm::Error resolve(TargetRequest &request) const override {
    const bool is64 = request.triple.isArch64Bit();
    if (llvm::is_contained({"", "generic", "riscv32", "riscv64"},
                           request.cpu)) {
      request.cpu = is64 ? "generic-rv64" : "generic-rv32";
      llvm::append_values(request.features, "+m", "+a", "+c");
      if (is64 || !request.triple.isOSUnknown())
        llvm::append_values(request.features, "+f", "+d");
    }
    if (!llvm::RISCV::parseCPU(request.cpu, is64))
      return llvm::createStringError("'" + request.cpu + "' is not a CPU for " +
                                     request.triple.getArchName());
    // The kernels are scalar, and a frame with vectors has no fixed size.
    request.features.push_back("-zve32x");
    return llvm::Error::success();
  }

  llvm::Error describe(Target &target,
                       const CpuFeatures &features) const override {
    const bool is64 = llvm::Triple(target.triple).isArch64Bit();
    if (features.has("e") || features.has("zve32x") ||
        features.has("64bit") != is64 || features.has("32bit") == is64)
      return llvm::createStringError(
          "code for RISC-V is for RV32I or RV64I, without vectors");
    target.features = removeRiscVParts(target.features);
    target.indexBits = target.pointerBits = is64 ? 64 : 32;
    target.registers = features.has("f") ? 32 : 12;
    target.chains = 4;
    target.fusesMultiplyAdd = target.hasFloatUnit = features.has("f");
    if (target.hasFloatUnit)
      target.floatControl = kRoundingMode;
    target.isMicrocontroller = !is64 && isBareMetal(target);
    return llvm::Error::success();
  }

  void configure(const Target &target,
                 llvm::TargetOptions &options) const override {
    const StringRef abi = getRiscVFloatAbi(target);
    options.MCOptions.ABIName =
        std::string(target.pointerBits == 64 ? "lp64" : "ilp32") +
        (abi == "double"   ? "d"
         : abi == "single" ? "f"
                           : "");
  }

  SmallVector<HeaderGuard> getGuards(const Target &target) const override {
    const std::string abi = getRiscVFloatAbi(target).str();
    SmallVector<HeaderGuard> guards{
        getTripleGuard(target, "defined(__riscv) && __riscv_xlen == " +
                                   std::to_string(target.pointerBits)),
        {"defined(__riscv_float_abi_" + abi + ")",
         "has the " + abi +
             "-float ABI, and this program has not; add ,+f ,+d ,-f or ,-d "
             "to --target"}};
    const CpuFeatures features(target);
    auto need = [&](StringRef condition, StringRef what, StringRef feature) {
      guards.push_back({condition.str(),
                        ("needs " + what +
                         ", which this program is not compiled for; add ,-" +
                         feature + " to --target")
                            .str()});
    };
    if (features.has("m"))
      need("defined(__riscv_mul) && defined(__riscv_div)", "the M extension",
           "m");
    else if (features.has("zmmul"))
      need("defined(__riscv_mul) || defined(__riscv_zmmul)", "multiplication",
           "zmmul");
    if (features.has("zca"))
      need("defined(__riscv_compressed) || defined(__riscv_zca)",
           "compressed instructions", "c");
    return guards;
  }
};
} // namespace

const Architecture &getRiscVArchitecture() {
  static const RiscVArchitecture architecture;
  return architecture;
}

} // namespace rnnc
