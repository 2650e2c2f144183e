// A place for the files of a linker, or of another program.

#ifndef RNNC_CODEGEN_PACKAGE_FILES_TEMPORARYFOLDER_H
#define RNNC_CODEGEN_PACKAGE_FILES_TEMPORARYFOLDER_H

#include "codegen/package/files/Interrupts.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"

namespace rnnc {

/// A folder that is removed with all its files, even on an interrupt.
class TemporaryFolder {
public:
  ~TemporaryFolder();

  llvm::Error create();
  llvm::StringRef getPath() const { return path; }
  std::string getPath(const llvm::Twine &file) const {
    return (path + "/" + file).str();
  }
  llvm::Error write(llvm::StringRef file, llvm::StringRef contents) const;

private:
  InterruptGuard guard;
  llvm::SmallString<128> path;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_FILES_TEMPORARYFOLDER_H
