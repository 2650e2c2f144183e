// A place for the files of a linker, or of another program.

#ifndef RNNC_CODEGEN_PACKAGE_FILES_TEMPORARYFOLDER_H
#define RNNC_CODEGEN_PACKAGE_FILES_TEMPORARYFOLDER_H

#include "codegen/package/files/Interrupts.h"
#include "codegen/package/files/OutputFolder.h"

#include "llvm/ADT/SmallString.h"

namespace rnnc {

/// A folder that is removed with all its files, even on an interrupt.
class TemporaryFolder {
public:
  ~TemporaryFolder();

  llvm::Error create(llvm::ArrayRef<OutputFile> files = {});
  llvm::StringRef getPath() const { return path; }
  std::string getPath(const llvm::Twine &file) const {
    return (path + "/" + file).str();
  }

private:
  InterruptGuard guard;
  llvm::SmallString<128> path;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_FILES_TEMPORARYFOLDER_H
