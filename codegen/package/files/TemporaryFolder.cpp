#include "codegen/package/files/TemporaryFolder.h"

#include "llvm/Support/FileSystem.h"

namespace rnnc {

TemporaryFolder::~TemporaryFolder() {
  if (!path.empty())
    (void)llvm::sys::fs::remove_directories(path);
}

llvm::Error TemporaryFolder::create(llvm::ArrayRef<OutputFile> files) {
  llvm::SmallString<128> created;
  if (const std::error_code error =
          llvm::sys::fs::createUniqueDirectory("rnnc", created))
    return llvm::createStringError("cannot make a temporary folder (" +
                                   error.message() +
                                   "); set TMPDIR to a writable one");
  path = created;
  return writeFiles(path, files);
}

} // namespace rnnc
