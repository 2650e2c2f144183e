// The objects of runtime/, which rnnc carries inside itself.

#include "codegen/package/Package.h"

#include "llvm/TargetParser/Triple.h"

namespace rnnc {

namespace {
struct RuntimeObject {
  llvm::StringRef file, triple;
  /// They are aligned, as reading an object needs.
  llvm::StringRef (*getBytes)();
};
} // namespace

constexpr RuntimeObject kRuntimeObjects[] = {
#include "runtime/RuntimeObjects.inc"
};

/// The objects assume no particular C library, so that part may differ.
static bool isSamePlatform(const llvm::Triple &a, const llvm::Triple &b) {
  return a.getArch() == b.getArch() &&
         a.getArchPointerBitWidth() == b.getArchPointerBitWidth() &&
         a.getObjectFormat() == b.getObjectFormat() &&
         (a.getOS() == b.getOS() || (a.isMacOSX() && b.isMacOSX()));
}

std::optional<llvm::MemoryBufferRef> findRuntimeMember(llvm::StringRef name,
                                                       llvm::StringRef triple) {
  for (const RuntimeObject &object : kRuntimeObjects)
    if (object.file.rsplit('.').first == name &&
        isSamePlatform(llvm::Triple(object.triple), llvm::Triple(triple)))
      return llvm::MemoryBufferRef(object.getBytes(), object.file);
  return std::nullopt;
}

} // namespace rnnc
