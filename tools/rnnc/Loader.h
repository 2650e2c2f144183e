// Takes a command's model from its file to machine code.

#ifndef RNNC_TOOLS_RNNC_LOADER_H
#define RNNC_TOOLS_RNNC_LOADER_H

#include "codegen/Flow.h"
#include "codegen/package/files/OutputFolder.h"
#include "frontend/onnx/weights/ExternalWeights.h"
#include "tools/rnnc/Executable.h"
#include "tools/rnnc/ModelFlags.h"
#include "tools/rnnc/WeightLayers.h"

namespace rnnc {

/// Owns the model, and prints its diagnostics as they arise.
class Loader : public ModelFlags {
public:
  using Blob = std::shared_ptr<WeightsBlob>;

  explicit Loader(CommandLine &line);

  /// For a command that runs the model. Comes before `parse`.
  void addRunFlags();
  /// Parses the command line; see `CommandLine::parse`.
  Error parse(StringRef help);
  /// Whether the flags suit the place where the model would run. `parse` does
  /// this.
  Error checkRunner();
  MLIRContext &getContext() { return context; }
  /// What the model's file says about itself. This needs no import.
  Expected<ModelDescription> describe() const;
  Error import(WeightValues values = WeightValues::Trained);

  /// The imported function, until it is compiled.
  func::FuncOp getFunction() const { return getModel(*module); }

  /// Whether the model is a stream that can be compared with its whole
  /// sequences.
  bool takesChunks() const { return static_cast<bool>(whole); }
  /// What the compiled code must agree with: for such a stream, the model of
  /// whole sequences, whose arguments and results are the first of its own.
  func::FuncOp getReference() const {
    return whole ? getModel(*whole) : getFunction();
  }

  /// The imported function with f32 weights, on this machine. It stays to be
  /// compiled again.
  Expected<Executable> loadWithWideWeights();
  /// The model as `compileAndLoad` would give it after other `--weights` flags.
  /// The import must have been for narrow weights, and may have been consumed.
  Expected<Executable> loadWithOtherWeights(WeightType type,
                                            std::vector<LayerWeights> layers);
  /// The layers that `--weights` narrows, after such an import.
  std::vector<WeightLayer> listWeightLayers() const;
  /// The model for one thread, made so that each layer can be timed. This
  /// too leaves the imported function as it is.
  Expected<Executable> loadProfiled();
  /// The layers that such a profile has, for any target.
  Expected<Flow> findFlow();

  /// Each of these consumes the imported function.
  Expected<CompiledModel> compile();
  Error print(Level level, StringRef rewrite, raw_ostream &os);
  Expected<Executable> compileAndLoad();
  Expected<Blob> packWeights();
  /// Imports the model again, and packs probe values, or `stored` in their
  /// place.
  Expected<Blob> packProbe(const StoredWeights *stored = nullptr,
                           UnevenColumns columns = UnevenColumns::Ignore);

  /// As `writeFiles`, and counts the model's files among the inputs.
  Error writeOutputs(StringRef folder, ArrayRef<OutputFile> files,
                     std::vector<std::string> inputs = {}) const;
  /// The same for a command that writes one file.
  Error writeOutput(StringRef file, StringRef bytes,
                    std::vector<std::string> inputs) const;

  /// Makes the import keep a copy of the model, for `loadWithOtherWeights` and
  /// `listWeightLayers`.
  bool triesOtherWeights = false;
  /// After the import, the model's file and its external data.
  std::set<std::string> modelFiles;
  /// With external weights, what the import found.
  ModelStructure structure;
  /// Has no counts unless the model is a stream.
  Rhythm rhythm;

private:
  /// Applies the flags that come after the import to `module`.
  Error prepareModule(WeightValues values);
  /// After a failed import, whether it would succeed without `--shape`.
  bool failsByShapeFlags();
  ScopedDiagnosticHandler silenceWarnings();
  Expected<Executable> loadCopy(const CompileOptions &options);
  Expected<CompiledModel> compileWithoutWeights();
  /// Gives a blob of trained values the layout of the one of probe values.
  Error seal(WeightsBlob &blob, const WeightsBlob &probe) const;

  CommandLine &line;
  std::optional<cl::opt<double>> timeout;
  // One thread keeps diagnostics in order, and is quicker to start.
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module, whole;
  /// With `triesOtherWeights`, a copy of the module before it was prepared.
  OwningOpRef<ModuleOp> unprepared;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_LOADER_H
