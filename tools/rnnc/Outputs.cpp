#include "tools/rnnc/Outputs.h"

#include "frontend/ModelFiles.h"
#include "tools/rnnc/Errors.h"

#include "llvm/Support/FileSystem.h"

namespace rnnc {

Error writeOutputs(StringRef folder, ArrayRef<OutputFile> files,
                   StringRef modelPath, std::vector<std::string> inputs) {
  // A model that came through a pipe cannot be read again.
  if (llvm::sys::fs::is_regular_file(modelPath)) {
    Expected<std::set<std::string>> modelFiles = listModelFiles(modelPath);
    if (!modelFiles)
      return refusal(modelPath, modelFiles.takeError());
    llvm::append_range(inputs, *modelFiles);
  }
  return writeFiles(folder, files, inputs);
}

} // namespace rnnc
