// The file of --depfile.

#ifndef RNNC_TOOLS_RNNC_DEPFILE_H
#define RNNC_TOOLS_RNNC_DEPFILE_H

#include "codegen/package/files/OutputFolder.h"

#include <set>

namespace rnnc {

/// A rule of Make's, by which `archive` depends on the model's files.
llvm::Expected<OutputFile> makeDepfile(llvm::StringRef depfile,
                                       const std::set<std::string> &files,
                                       llvm::StringRef archive);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DEPFILE_H
