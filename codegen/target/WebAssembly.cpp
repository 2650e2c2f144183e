// 32-bit WebAssembly, with SIMD128.

#include "codegen/target/Architecture.h"

namespace rnnc {

constexpr Architecture::Name kWebAssemblyNames[] = {
    {"wasm32", "browsers and Node, with SIMD128; also writes an ES module"},
};

namespace {
struct WebAssemblyArchitecture : Architecture {
  /// Only arrays are on the stack in memory; the engine keeps the rest.
  WebAssemblyArchitecture()
      : Architecture("WebAssembly", kWebAssemblyNames, {16, 0, UINT_MAX}) {}

  bool covers(const llvm::Triple &triple) const override {
    return triple.getArch() == llvm::Triple::wasm32 &&
           triple.isOSBinFormatWasm();
  }

  std::string getTripleFor(StringRef name) const override {
    return name == "wasm32" ? "wasm32-unknown-unknown" : "";
  }

  llvm::Error resolve(TargetRequest &request) const override {
    // LLVM's "generic" grows with each release. Every engine that has SIMD128
    // has these others too.
    if (request.cpu.empty() || request.cpu == "wasm32")
      request.cpu = "mvp";
    llvm::append_values(request.features, "+simd128", "+sign-ext",
                        "+nontrapping-fptoint", "+mutable-globals",
                        "+bulk-memory");
    return llvm::Error::success();
  }

  llvm::Error describe(Target &target,
                       const CpuFeatures &features) const override {
    if (!features.has("simd128"))
      return llvm::createStringError("code for WebAssembly needs SIMD128");
    target.lanes = 4;
    // An engine on x86 keeps two of the sixteen for itself.
    target.registers = 14;
    target.indexBits = target.pointerBits = 32;
    target.isRecompiled = true;
    target.microKernel =
        std::make_shared<PairSumKernel>(StringRef("llvm.wasm.dot"));
    target.mostConstantBytes = kMaxWasmModuleBytes;
    return llvm::Error::success();
  }

  SmallVector<HeaderGuard> getGuards(const Target &target) const override {
    return {getTripleGuard(target, "defined(__wasm32__)")};
  }
};
} // namespace

const Architecture &getWebAssemblyArchitecture() {
  static const WebAssemblyArchitecture architecture;
  return architecture;
}

} // namespace rnnc
