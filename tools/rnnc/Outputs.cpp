#include "tools/rnnc/Outputs.h"

#include "frontend/onnx/reader/ModelFiles.h"
#include "tools/rnnc/Errors.h"

namespace rnnc {

Error writeOutputs(StringRef folder, ArrayRef<OutputFile> files,
                   StringRef modelPath, std::vector<std::string> inputs) {
  Expected<std::set<std::string>> modelFiles = listModelFiles(modelPath);
  if (!modelFiles)
    return refusal(modelPath, modelFiles.takeError());
  llvm::append_range(inputs, *modelFiles);
  return writeFiles(folder, files, inputs);
}

} // namespace rnnc
