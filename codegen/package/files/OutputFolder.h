// Writing several files so that they appear whole, or not at all.

#ifndef RNNC_CODEGEN_PACKAGE_FILES_OUTPUTFOLDER_H
#define RNNC_CODEGEN_PACKAGE_FILES_OUTPUTFOLDER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <functional>

namespace rnnc {

struct OutputFile {
  /// The bytes must outlive the result.
  static OutputFile of(std::string name, llvm::StringRef bytes);

  /// A name in the folder, or else an absolute path.
  std::string name;
  std::function<llvm::Error(llvm::raw_ostream &)> write;
};

/// Creates folders if need be, and writes each file under a temporary name.
/// Only when all are complete do they replace the old ones. After an error or
/// an interrupt, nothing has changed. Symbolic links are followed. Only regular
/// files are replaced, and none of `inputs`.
llvm::Error writeFiles(llvm::StringRef folder, llvm::ArrayRef<OutputFile> files,
                       llvm::ArrayRef<std::string> inputs = {});

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_FILES_OUTPUTFOLDER_H
