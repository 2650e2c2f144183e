// 64-bit Arm, with NEON.

#include "codegen/target/Architecture.h"
#include "codegen/target/Platform.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/AArch64TargetParser.h"

namespace rnnc {

constexpr Architecture::Name kAArch64Names[] = {
    {"aarch64", "any 64-bit Arm, with NEON"},
};

constexpr FloatControl kFpcr{"llvm.aarch64.get.fpcr", "llvm.aarch64.set.fpcr",
                             /*bits=*/64, /*kept=*/0, /*plain=*/0};

constexpr StringLiteral kNeonMatrixDot = "llvm.aarch64.neon.smmla";

namespace {
/// `sdot` adds four products of bytes to each lane. `smmla` multiplies two rows
/// of eight bytes by two columns, which is twice the work in the same time.
struct NeonDotKernel : MicroKernel {
  explicit NeonDotKernel(bool hasMatrices) : hasMatrices(hasMatrices) {}

  SmallVector<DotShape, 2> getDotShapes(const Target &target) const override {
    DotShape quads{4, 8};
    quads.hasLatency = true;
    if (target.plansAsFirstRelease)
      return {quads};
    quads.slots = 1;
    quads.temporaries = 0;
    if (!hasMatrices)
      return {quads};
    DotShape matrices = quads;
    matrices.depth = 8;
    matrices.takesRowPairs = true;
    matrices.temporaries = 2;
    return {matrices, quads};
  }

  Value emitDot(Builder &b, const DotShape &dot, Value sums, Value operands,
                Value weights) const override {
    if (countLanes(sums) != 4)
      return MicroKernel::emitDot(b, dot, sums, operands, weights);
    // Of eight bytes, each half takes an instruction.
    const int64_t halves = dot.depth / 4;
    Value lhs = regroup(b, operands, 32), rhs = regroup(b, weights, 32);
    for (int64_t half = 0; half < halves; ++half) {
      Value w = regroup(b, takeLanes(b, rhs, half, 4, halves), 8);
      Value x = regroup(b, takeLanes(b, lhs, half, 4, halves), 8);
      sums = callIntrinsic(b, "llvm.aarch64.neon.sdot", sums.getType(),
                           {sums, w, x});
    }
    return sums;
  }

  void emitRowPairDot(Builder &b, Value &firstSums, Value &secondSums,
                      Value firstRow, Value secondRow,
                      Value weights) const override {
    Value first = takeLanes(b, firstRow, 0, 1);
    Value rows =
        regroup(b, joinLanes(b, first, takeLanes(b, secondRow, 0, 1)), 8);
    auto add = [&](Value &sums, int64_t lane) {
      Value columns = regroup(b, takeLanes(b, weights, lane, 2), 8);
      sums = callIntrinsic(b, kNeonMatrixDot, sums.getType(),
                           {sums, rows, columns});
    };
    add(firstSums, 0);
    add(secondSums, 2);
  }

  const bool hasMatrices;
};

/// Beyond Armv8.0, only the products of bytes help a model.
struct AArch64Extensions : Extensions {
  /// LLVM's name, and the field of a register that is not 0 if it is there.
  struct Extension {
    StringLiteral name, query;
    unsigned field;
  };
  /// A row's place is its bit in an `ExtensionSet`.
  static constexpr Extension kAll[] = {
      {"dotprod", "mrs $0, ID_AA64ISAR0_EL1", 44},
      {"i8mm", "mrs $0, ID_AA64ISAR1_EL1", 52}};

  ExtensionSet getUsable(const Target &target,
                         bool multipliesIntegers) const override {
    const CpuFeatures features(target);
    ExtensionSet set = 0;
    for (auto [index, extension] : llvm::enumerate(kAll))
      if (multipliesIntegers && features.has(extension.name))
        set |= ExtensionSet{1} << index;
    return set;
  }

  /// Only a product of several rows gains from `i8mm`.
  ExtensionSet findUnneeded(const llvm::Module &module) const override {
    constexpr ExtensionSet kMatrices = 2;
    return llvm::any_of(module,
                        [](const llvm::Function &function) {
                          return function.getName().starts_with(kNeonMatrixDot);
                        })
               ? 0
               : kMatrices;
  }

  void confine(llvm::Function &function, const Target &target,
               ExtensionSet allowed) const override {
    SmallVector<std::string> features;
    for (StringRef feature : llvm::split(target.features, ','))
      if (!llvm::AArch64::targetFeatureToExtension(feature) &&
          !feature.starts_with("+v8") && !feature.starts_with("+v9"))
        features.push_back(feature.str());
    for (auto [index, extension] : llvm::enumerate(kAll))
      if (allowed >> index & 1)
        features.push_back("+" + extension.name.str());
    function.addFnAttr("target-cpu", "generic");
    function.addFnAttr("tune-cpu", target.cpu);
    function.addFnAttr("target-features", llvm::join(features, ","));
  }

  llvm::Value *emitProbe(llvm::IRBuilderBase &b, const Target &,
                         ExtensionSet wanted) const override {
    llvm::Value *found = b.getInt64(0);
    for (auto [index, extension] : llvm::enumerate(kAll)) {
      if (!(wanted >> index & 1))
        continue;
      llvm::Value *attributes = b.CreateCall(
          llvm::InlineAsm::get(llvm::FunctionType::get(b.getInt64Ty(), false),
                               extension.query, "=r", /*hasSideEffects=*/true));
      llvm::Value *has = b.CreateIsNotNull(
          b.CreateAnd(attributes, uint64_t{0xf} << extension.field));
      found = b.CreateOr(found,
                         b.CreateShl(b.CreateZExt(has, b.getInt64Ty()), index));
    }
    return found;
  }
};

struct AArch64Architecture : Architecture {
  AArch64Architecture()
      : Architecture("64-bit Arm", kAArch64Names, {16, 0, 8}) {}

  bool covers(const llvm::Triple &triple) const override {
    return triple.getArch() == llvm::Triple::aarch64 &&
           triple.getEnvironment() != llvm::Triple::GNUILP32;
  }

  std::string getTripleFor(StringRef name) const override {
    const bool isCpu = name != "generic" && llvm::AArch64::parseCpu(name);
    return isCpu || name == "aarch64" || name == "arm64"
               ? "aarch64-unknown-linux-gnu"
               : "";
  }

  llvm::Error resolve(TargetRequest &request) const override {
    if (llvm::is_contained({"", "aarch64", "arm64"}, request.cpu))
      request.cpu = "generic";
    // The kernels use NEON alone, and some systems turn SVE off.
    llvm::append_values(request.features, "-sve", "-sme");
    // Android and any program with a shadow call stack keep x18 for themselves.
    request.features.emplace_back("+reserve-x18");
    // Early Cortex-A53s can get a multiply-add wrong that follows a load.
    if (request.cpu == "generic" || request.cpu == "cortex-a53")
      request.features.emplace_back("+fix-cortex-a53-835769");
    return llvm::Error::success();
  }

  llvm::Error describe(Target &target,
                       const CpuFeatures &features) const override {
    if (!features.has("neon"))
      return llvm::createStringError("code for AArch64 needs NEON");
    target.lanes = 4;
    target.registers = 32;
    target.fusesMultiplyAdd = target.convertsHalves = true;
    target.multipliesByLane = true;
    if (features.has("dotprod"))
      target.microKernel =
          std::make_shared<NeonDotKernel>(features.has("i8mm"));
    target.floatControl = kFpcr;
    return llvm::Error::success();
  }

  /// As `-mbranch-protection=standard`, whose instructions older cores ignore.
  /// One object without these marks turns them off in the whole program.
  void annotate(const Target &target, llvm::Module &module) const override {
    if (!llvm::Triple(target.triple).isOSBinFormatELF())
      return;
    for (StringRef flag : {"branch-target-enforcement", "sign-return-address",
                           "guarded-control-stack"})
      module.addModuleFlag(llvm::Module::Min, flag, 1);
    for (llvm::Function &function : module.getFunctionDefs()) {
      function.addFnAttr("branch-target-enforcement");
      function.addFnAttr("sign-return-address", "non-leaf");
      function.addFnAttr("guarded-control-stack");
    }
  }

  /// Linux lets a program read the processor's registers of features, from 4.11
  /// on. Some phones that have the dot product have an older kernel.
  const Extensions *getExtensions(const Target &target) const override {
    static const AArch64Extensions extensions;
    const llvm::Triple triple(target.triple);
    return triple.isOSLinux() && !triple.isAndroid() ? &extensions : nullptr;
  }

  SmallVector<HeaderGuard> getGuards(const Target &target) const override {
    return {getTripleGuard(target,
                           "(defined(__aarch64__) || defined(_M_ARM64)) && "
                           "!defined(__AARCH64EB__)"),
            getSystemGuard(target)};
  }

  bool isWithin(const Target &target, const Target &host) const override {
    const CpuFeatures wanted(target), present(host);
    // The extensions whose instructions LLVM may choose for our code.
    constexpr StringLiteral kUsed[] = {"dotprod", "i8mm", "fullfp16", "fp16fml",
                                       "rdm",     "sha3", "lse",      "rcpc",
                                       "cssc",    "mops", "sve"};
    return llvm::all_of(kUsed, [&](StringRef name) {
      return !wanted.has(name) || present.has(name);
    });
  }
};
} // namespace

const Architecture &getAArch64Architecture() {
  static const AArch64Architecture architecture;
  return architecture;
}

} // namespace rnnc
