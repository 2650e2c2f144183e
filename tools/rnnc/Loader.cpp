#include "tools/rnnc/Loader.h"

#include "ir/dialect/Constant.h"
#include "passes/stream/Advice.h"
#include "tools/rnnc/StreamHint.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/SaveAndRestore.h"

namespace rnnc {

Loader::Loader(CommandLine &line) : ModelFlags(line), line(line) {
  context.loadDialect<RnnDialect>();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    printDiagnostic(path, diagnostic, llvm::errs());
  });
}

void Loader::addRunFlags() {
  timeout.emplace(
      line.flag("timeout S",
                "How long an emulator may take over a call; by default 300"),
      cl::init(kDefaultTimeoutSeconds));
}

Error Loader::checkRunner() {
  const Target &target = compileOptions.target;
  const RunnerKind *kind = findRunner(target);
  if (!kind)
    return usageError("this machine cannot run code for " + target.name,
                      "'rnnc targets' shows which it can");
  if (!(*timeout > 0 && *timeout <= 1e6))
    return usageError("--timeout needs a number above 0, and up to 1000000");
  if (kind->findTools)
    return kind->findTools(target);
  if (timeout->getNumOccurrences())
    return usageError("--timeout is for emulators, but code for " +
                      target.name + " runs inside rnnc");
  return Error::success();
}

Error Loader::parse(StringRef help) {
  if (Error error = line.parse(help))
    return error;
  if (Error error = readFlags())
    return error;
  return timeout ? checkRunner() : Error::success();
}

Expected<ModelDescription> Loader::describe() const {
  Expected<SourceModel> source = readModel(path);
  Expected<ModelDescription> description =
      source ? describeModel(*source) : source.takeError();
  if (!description)
    return refusal(path, description.takeError());
  return description;
}

Error Loader::writeOutputs(StringRef folder, ArrayRef<OutputFile> files,
                           std::vector<std::string> inputs) const {
  llvm::append_range(inputs, modelFiles);
  return writeFiles(folder, files, inputs);
}

Error Loader::writeOutput(StringRef file, StringRef bytes,
                          std::vector<std::string> inputs) const {
  const StringRef folder = llvm::sys::path::parent_path(file);
  return writeOutputs(
      folder.empty() ? "." : folder,
      OutputFile::of(llvm::sys::path::filename(file).str(), bytes),
      std::move(inputs));
}

/// Whether the model takes sequences that are a whole number of chunks.
static bool fitsChunks(func::FuncOp model, const StreamRequest &request) {
  const Interface interface = Interface::read(model);
  const auto [port, axis] = findStreamedAxis(interface, request.inputs.front());
  const Extent &length = port->shape[axis];
  return !request.isFixed || length.staticOr(0) % request.maxSteps == 0;
}

bool Loader::failsByShapeFlags() {
  if (importOptions.shapes.empty() || compileOptions.externalWeights)
    return false;
  const ScopedDiagnosticHandler quiet(&context,
                                      [](Diagnostic &) { return success(); });
  std::optional<SourceModel> source = llvm::expectedToOptional(readModel(path));
  ImportOptions options = importOptions;
  options.shapes.clear();
  return source && importModel(std::move(*source), options, context).module;
}

Error Loader::import(WeightValues values) {
  SourceModel source;
  if (Error error = readModel(path).moveInto(source))
    return refusal(path, std::move(error));
  modelFiles = listModelFiles(source);
  importOptions.widensBytes = static_cast<bool>(compileOptions.target.gpu);
  ImportResult result =
      compileOptions.externalWeights
          ? importWithExternalWeights(std::move(source), importOptions, context,
                                      values, structure)
          : importModel(std::move(source), importOptions, context);
  if (!result.module && !result.flagIsWrong && failsByShapeFlags())
    llvm::errs()
        << "  note: the file imports without --shape, so if the exporter has "
           "built its old sizes in, export it again for the new ones\n";
  if (!result.module)
    return alreadyReported(result.flagIsWrong ? ExitStatus::Usage
                                              : ExitStatus::Refused);
  module = std::move(result.module);
  if (compileOptions.externalWeights)
    compileOptions.externalWeights = structure.digest;
  if (values == WeightValues::Probe)
    compileOptions.unevenColumns = UnevenColumns::Ignore;
  if (triesOtherWeights && values == WeightValues::Trained)
    unprepared = module->clone();
  return prepareModule(values);
}

Error Loader::prepareModule(WeightValues values) {
  if (Error error = markWideLayers(getFunction(), compileOptions))
    return error;
  if (streamRequest.inputs.empty()) {
    advanceDraws(getFunction());
  } else {
    if (failed(checkRequest(getFunction(), streamRequest)))
      return alreadyReported(ExitStatus::Usage);
    // A stream's draws need not be those of the whole model.
    if (fitsChunks(getFunction(), streamRequest) &&
        values == WeightValues::Trained && !drawsRandomNumbers(getFunction()))
      whole = module->clone();
    if (failed(rollForStreaming(getFunction(), streamRequest,
                                importOptions.asFirstRelease)) ||
        failed(checkStreamedLengths(*this)))
      return alreadyReported();
    if (Error error = toExpected(streamModel(getFunction(), streamRequest))
                          .moveInto(rhythm))
      return error;
  }
  if (compileOptions.stepBatch && Interface::read(getFunction()).states.empty())
    return usageError("--step-batch needs a model that keeps a state",
                      "add --state or --stream; 'rnnc inspect' suggests which");
  return Error::success();
}

Expected<CompiledModel> Loader::compile() {
  if (compileOptions.externalWeights)
    return compileWithoutWeights();
  return toExpected(rnnc::compile(*module, compileOptions));
}

Error Loader::print(Level level, StringRef rewrite, raw_ostream &os) {
  // The layout that the code expects of a blob is that of the probe values.
  if (compileOptions.externalWeights && level >= Level::Vector) {
    if (failed(rnnc::packWeights(*module, compileOptions)))
      return alreadyReported();
    const ScopedDiagnosticHandler quiet = silenceWarnings();
    if (Error error = import(WeightValues::Probe))
      return error;
  }
  if (failed(printAtLevel(*module, compileOptions, level, os, rewrite)))
    return alreadyReported();
  return Error::success();
}

ScopedDiagnosticHandler Loader::silenceWarnings() {
  return {&context, [](Diagnostic &diagnostic) {
            return success(diagnostic.getSeverity() !=
                           DiagnosticSeverity::Error);
          }};
}

/// LLVM's JIT cannot link the large constants of a library, and would copy them
/// several times. So a heavy model that runs in this process gets a blob.
static Expected<CompiledModel> compileToRun(ModuleOp module,
                                            CompileOptions options) {
  constexpr size_t kMostLinkedBytes = 128 << 20;
  DenseSet<Attribute> seen;
  size_t bytes = 0;
  module.walk([&](ConstantOp op) {
    if (seen.insert(op.getValue()).second)
      bytes += getRawData(op.getValue()).size();
  });
  if (bytes > kMostLinkedBytes && !options.externalWeights &&
      findRunner(options.target) == &kInProcessRunner)
    options.externalWeights = 0;
  return toExpected(compile(module, options));
}

Expected<Executable> Loader::loadCopy(const CompileOptions &options) {
  // The model itself will give the same warnings.
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  const OwningOpRef<ModuleOp> copy = module->clone();
  Expected<CompiledModel> model = compileToRun(*copy, options);
  return model ? Executable::load(std::move(*model)) : model.takeError();
}

Expected<Executable> Loader::loadWithWideWeights() {
  CompileOptions options{compileOptions.name, {}, compileOptions.unroll};
  if (Error error = Target::parse("native").moveInto(options.target))
    return error;
  return loadCopy(options);
}

Expected<Executable>
Loader::loadWithOtherWeights(WeightType type,
                             std::vector<LayerWeights> layers) {
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  const llvm::SaveAndRestore givenOptions(compileOptions);
  const llvm::SaveAndRestore givenModule(
      module, OwningOpRef<ModuleOp>(unprepared->clone()));
  const llvm::SaveAndRestore givenWhole(whole, OwningOpRef<ModuleOp>());
  compileOptions.weights = type;
  compileOptions.layerWeights = std::move(layers);
  compileOptions.unevenColumns = UnevenColumns::Balance;
  compileOptions.wideProducts = std::make_shared<WideProducts>();
  if (Error error = prepareModule(WeightValues::Trained))
    return error;
  return compileAndLoad();
}

std::vector<WeightLayer> Loader::listWeightLayers() const {
  OwningOpRef<func::FuncOp> copy = getModel(*unprepared).clone();
  llvm::cantFail(markWideLayers(*copy, compileOptions));
  return findWeightLayers(*copy, compileOptions);
}

Expected<Executable> Loader::loadProfiled() {
  CompileOptions options = compileOptions;
  options.profile = true;
  options.threads = 1;
  options.externalWeights.reset();
  for (const Target &level : std::exchange(options.higherLevels, {}))
    if (level.runsOnHost())
      options.target = level;
  return loadCopy(options);
}

Expected<Flow> Loader::findFlow() {
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  const OwningOpRef<ModuleOp> copy = module->clone();
  return toExpected(rnnc::findFlow(*copy, compileOptions));
}

Expected<Executable> Loader::compileAndLoad() {
  Target &target = compileOptions.target;
  if (findRunner(target) == &kGpuEmulatorRunner && !target.gpu->emulated) {
    llvm::errs() << "This machine has no GPU for " << target.name
                 << ", so the kernels are emulated\n";
    target = cantFail(Target::parse(target.name + ",emulated"));
  }
  Expected<CompiledModel> model = compileOptions.externalWeights
                                      ? compileWithoutWeights()
                                      : compileToRun(*module, compileOptions);
  if (!model)
    return model.takeError();
  Expected<Executable> executable =
      Executable::load(std::move(*model), *timeout);
  if (!executable)
    return refusal(path, executable.takeError());
  return executable;
}

} // namespace rnnc
