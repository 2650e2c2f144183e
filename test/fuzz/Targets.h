// What the fuzzers call. Each function takes any bytes, returns rnnc's refusal
// of them if there is one, and aborts if rnnc breaks a promise.

#ifndef RNNC_TEST_FUZZ_TARGETS_H
#define RNNC_TEST_FUZZ_TARGETS_H

#include "llvm/Support/Error.h"

namespace rnnc {

/// An ONNX file.
llvm::Error fuzzModel(llvm::StringRef bytes);
/// The JSON of Neural Amp Modeler, RTNeural or GuitarML.
llvm::Error fuzzAudioModel(llvm::StringRef bytes);
/// A TFLite file.
llvm::Error fuzzTflite(llvm::StringRef bytes);
/// Lines with the entries of a tensor that is stored in another file, as in
/// `location=w.bin`. The keys `dim` and `type` describe the tensor itself. No
/// byte may come from outside the model's folder.
llvm::Error fuzzExternalData(llvm::StringRef bytes);
/// A blob for the sample model, whose generated code loads and uses it.
/// Exactly the sound blobs must load.
llvm::Error fuzzBlob(llvm::StringRef bytes);
/// The sample model's manifest, as `rnnc weights --for` reads it.
llvm::Error fuzzManifest(llvm::StringRef bytes);
/// A file of input data, in any of the formats. A last line such as `@a,2-3`
/// chooses columns.
llvm::Error fuzzTensorFile(llvm::StringRef bytes);
/// Lines with a flag of `rnnc compile` each, without its dashes.
llvm::Error fuzzFlags(llvm::StringRef bytes);

/// Aborts with `promise` unless it holds.
void expectPromise(bool holds, const llvm::Twine &promise);

/// The path of `name` in a folder that is removed when the process ends.
std::string getScratchPath(const llvm::Twine &name);
/// Writes a file there, with any folders that it needs, and returns its path.
std::string writeScratchFile(const llvm::Twine &name, llvm::StringRef bytes);

} // namespace rnnc

#endif // RNNC_TEST_FUZZ_TARGETS_H
