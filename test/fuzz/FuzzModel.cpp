#include "test/fuzz/Targets.h"

#include "frontend/onnx/weights/ExternalWeights.h"

namespace rnnc {

/// A user can do nothing with a verifier's complaint about the IR.
static bool isInternalMessage(const Diagnostic &diagnostic) {
  const std::string text = diagnostic.str();
  return llvm::any_of(
      ArrayRef<StringRef>{"'rnn.", "'arith.", "'math.", "'func.", "operand #"},
      [&](StringRef start) { return StringRef(text).starts_with(start); });
}

/// Making a context takes longer than most imports, but one never frees what it
/// has uniqued. So each serves a few inputs.
static MLIRContext &getFuzzContext() {
  constexpr unsigned kInputsPerContext = 64;
  static unsigned inputs = 0;
  // It is never destroyed, as MLIR's own globals may be gone by then.
  static MLIRContext *context = nullptr;
  if (inputs++ % kInputsPerContext == 0)
    delete std::exchange(context,
                         new MLIRContext(MLIRContext::Threading::DISABLED));
  return *context;
}

/// The extension of `name` chooses the reader.
static llvm::Error fuzzModelFile(StringRef name, StringRef bytes) {
  llvm::Expected<SourceModel> model = readModel(writeScratchFile(name, bytes));
  if (!model)
    return model.takeError();
  MLIRContext &context = getFuzzContext();
  std::string refusal;
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    expectPromise(!isInternalMessage(diagnostic),
                  "the importer makes valid IR, but " + diagnostic.str());
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      refusal = diagnostic.str();
  });

  // The other readers of a model get a share of the inputs.
  const size_t share = bytes.size() % 8;
  if (share == 0) {
    llvm::consumeError(describeModel(*model).takeError());
    listModelFiles(*model);
  }
  ModelStructure structure;
  const ImportResult result =
      share == 1 ? importWithExternalWeights(*model, {}, context,
                                             WeightValues::Trained, structure)
                 : importModel(*model, {}, context);
  expectPromise(!result.module == !refusal.empty(),
                "an import gives either a module or an error " + refusal);
  return result.module ? llvm::Error::success()
                       : llvm::createStringError(refusal);
}

llvm::Error fuzzModel(StringRef bytes) {
  return fuzzModelFile("model.onnx", bytes);
}

llvm::Error fuzzAudioModel(StringRef bytes) {
  return fuzzModelFile("model.json", bytes);
}

llvm::Error fuzzTflite(StringRef bytes) {
  return fuzzModelFile("model.tflite", bytes);
}

} // namespace rnnc
