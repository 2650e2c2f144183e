#include "frontend/Formats.h"

#include "frontend/audio/AudioModel.h"
#include "frontend/tflite/Reader.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"

namespace rnnc {

FormatReader findFormatReader(StringRef path) {
  return llvm::StringSwitch<FormatReader>(
             llvm::sys::path::extension(path).lower())
      .Cases({".nam", ".json", ".aidax"}, readAudioModel)
      .Case(".tflite", readTflite)
      .Default(nullptr);
}

} // namespace rnnc
