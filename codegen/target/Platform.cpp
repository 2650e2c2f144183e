#include "codegen/target/Platform.h"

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

HeaderGuard getSystemGuard(const Target &target) {
  const llvm::Triple triple(target.triple);
  if (triple.isOSBinFormatMachO())
    return getTripleGuard(target, "defined(__APPLE__)");
  if (triple.isOSBinFormatCOFF())
    return getTripleGuard(target, "defined(_WIN32) || defined(__CYGWIN__)");
  return getTripleGuard(target, "!defined(__APPLE__) && !defined(_WIN32)");
}

} // namespace rnnc
