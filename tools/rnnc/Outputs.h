// Writes a command's files without harm to those that it read.

#ifndef RNNC_TOOLS_RNNC_OUTPUTS_H
#define RNNC_TOOLS_RNNC_OUTPUTS_H

#include "codegen/package/files/OutputFolder.h"

namespace rnnc {

/// As `writeFiles`. The model and its external data count among the inputs.
llvm::Error writeOutputs(llvm::StringRef folder,
                         llvm::ArrayRef<OutputFile> files,
                         llvm::StringRef modelPath,
                         std::vector<std::string> inputs = {});

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_OUTPUTS_H
