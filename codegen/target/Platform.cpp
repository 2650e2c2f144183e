#include "codegen/target/Platform.h"

#include "llvm/IR/Module.h"

namespace rnnc {

/// Apple's linker warns of an object for a newer system than the program's, so
/// these name the oldest that there are or that Xcode builds for.
constexpr Platform kPlatforms[] = {
    {{"macos-arm64", "Macs with Apple silicon"},
     "arm64-apple-macosx11.0.0",
     "apple-m1"},
    {{"macos-x86-64", "Macs with Intel processors"},
     "x86_64-apple-macosx10.13.0",
     "x86-64"},
    {{"windows-x86-64", "64-bit Windows, with MSVC or clang-cl"},
     "x86_64-pc-windows-msvc",
     "x86-64"},
};

ArrayRef<Platform> getPlatforms() { return kPlatforms; }

/// The oldest that LLVM writes an LC_BUILD_VERSION for. It raises the version
/// by itself for a processor or a simulator that came later.
static StringRef getOldAppleSystem(const llvm::Triple &triple) {
  switch (triple.getOS()) {
  case llvm::Triple::Darwin:
  case llvm::Triple::MacOSX:
    return triple.isAArch64() ? "macosx11.0.0" : "macosx10.14.0";
  case llvm::Triple::IOS:
    return triple.isMacCatalystEnvironment() ? "ios13.1.0" : "ios12.0.0";
  case llvm::Triple::TvOS:
    return "tvos12.0.0";
  case llvm::Triple::WatchOS:
    return "watchos5.0.0";
  case llvm::Triple::XROS:
    return "xros1.0.0";
  case llvm::Triple::DriverKit:
    return "driverkit19.0.0";
  default:
    return triple.getOSName();
  }
}

void addSystemVersion(llvm::Triple &triple) {
  if (triple.isOSDarwin() && triple.getOSMajorVersion() == 0)
    triple.setOSName(getOldAppleSystem(triple));
}

void annotateForSystem(const Target &target, llvm::Module &module) {
  // In firmware, unwind tables would only take up flash.
  if (isBareMetal(target))
    return;
  const llvm::Triple triple(target.triple);
  for (llvm::Function &function : module.getFunctionDefs()) {
    // Profilers and debuggers need to unwind through the code.
    function.setUWTableKind(llvm::UWTableKind::Async);
    // Apple's ABI wants a chain of frame records.
    if (triple.isOSDarwin())
      function.addFnAttr("frame-pointer", "non-leaf");
    // A large frame must not step over the guard page of a thread's stack.
    if (triple.isOSBinFormatELF() && triple.isArch64Bit())
      function.addFnAttr("probe-stack", "inline-asm");
  }
}

HeaderGuard getSystemGuard(const Target &target) {
  const llvm::Triple triple(target.triple);
  if (triple.isOSBinFormatMachO())
    return getTripleGuard(target, "defined(__APPLE__)");
  if (triple.isOSBinFormatCOFF())
    return getTripleGuard(target, "defined(_WIN32) || defined(__CYGWIN__)");
  return getTripleGuard(target, "!defined(__APPLE__) && !defined(_WIN32)");
}

} // namespace rnnc
