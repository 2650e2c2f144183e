#include "tools/rnnc/Loader.h"

#include "ir/dialect/Constant.h"

namespace rnnc {

Loader::Loader(CommandLine &line) : flags(line), line(line) {
  context.loadDialect<RnnDialect>();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    printDiagnostic(path, diagnostic, llvm::errs());
  });
}

void Loader::addRunFlags() {
  timeout.emplace(
      "timeout", cl::value_desc("S"), cl::sub(line),
      cl::init(RunOptions().timeoutSeconds),
      cl::desc("How long an emulator may take over a call; by default 300"));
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
  return readFlags();
}

Error Loader::readFlags() {
  if (Error error = flags.getPath().moveInto(path))
    return error;
  if (Error error = flags.getImportOptions().moveInto(importOptions))
    return error;
  if (Error error =
          flags.getStreamRequest(importOptions).moveInto(streamRequest))
    return error;
  if (Error error = flags.getCompileOptions().moveInto(compileOptions))
    return error;
  if (timeout && compileOptions.stepBatch)
    return usageError("'" + line.getName() +
                      "' calls one stream, and has no use for --step-batch");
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

Error Loader::import(WeightValues values) {
  SourceModel source;
  if (Error error = readModel(path).moveInto(source))
    return refusal(path, std::move(error));
  modelFiles = listModelFiles(source);
  ImportResult result =
      compileOptions.externalWeights
          ? importWithExternalWeights(std::move(source), importOptions, context,
                                      values, structure)
          : importModel(std::move(source), importOptions, context);
  if (!result.module)
    return alreadyReported(result.flagIsWrong ? ExitStatus::Usage
                                              : ExitStatus::Refused);
  module = std::move(result.module);
  if (compileOptions.externalWeights)
    compileOptions.externalWeights = structure.digest;
  if (values == WeightValues::Probe)
    compileOptions.unevenColumns = UnevenColumns::Ignore;
  if (streamRequest.inputs.empty()) {
    advanceDraws(getFunction());
    return checkStepBatch();
  }
  if (failed(checkRequest(getFunction(), streamRequest)))
    return alreadyReported(ExitStatus::Usage);
  // A stream's draws need not be those of the whole model.
  if (!streamRequest.isFixed && values == WeightValues::Trained &&
      !drawsRandomNumbers(getFunction()))
    whole = module->clone();
  if (failed(rollForStreaming(getFunction(), streamRequest)) ||
      failed(streamModel(getFunction(), streamRequest)))
    return alreadyReported();
  return checkStepBatch();
}

Error Loader::checkStepBatch() const {
  if (compileOptions.stepBatch && Interface::read(getFunction()).states.empty())
    return usageError("--step-batch needs a model that keeps a state",
                      "add --state or --stream; 'rnnc inspect' suggests which");
  return Error::success();
}

Expected<CompiledModel> Loader::compile() {
  if (compileOptions.externalWeights)
    return compileWithoutWeights();
  FailureOr<CompiledModel> model = rnnc::compile(*module, compileOptions);
  if (failed(model))
    return alreadyReported();
  return std::move(*model);
}

Error Loader::print(Level level, StringRef rewrite, raw_ostream &os) {
  // The layout that the code expects of a blob is that of the probe values.
  if (compileOptions.externalWeights && level >= Level::Vector) {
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
static FailureOr<CompiledModel> compileToRun(ModuleOp module,
                                             CompileOptions options) {
  constexpr size_t kMostLinkedBytes = 128 << 20;
  DenseSet<Attribute> seen;
  size_t bytes = 0;
  module.walk([&](ConstantOp op) {
    if (seen.insert(op.getValue()).second)
      bytes += getRawData(op.getValue()).size();
  });
  if (bytes > kMostLinkedBytes && !options.externalWeights &&
      findRunner(options.target) == &getInProcessRunner())
    options.externalWeights = 0;
  return compile(module, options);
}

Expected<Executable> Loader::loadCopy(const CompileOptions &options) {
  // The model itself will give the same warnings.
  const ScopedDiagnosticHandler quiet = silenceWarnings();
  const OwningOpRef<ModuleOp> copy = module->clone();
  FailureOr<CompiledModel> model = compileToRun(*copy, options);
  if (failed(model))
    return alreadyReported();
  return Executable::load(std::move(*model));
}

Expected<Executable> Loader::loadWithWideWeights() {
  CompileOptions options{compileOptions.name, {}, compileOptions.unroll};
  if (Error error = Target::parse("native").moveInto(options.target))
    return error;
  return loadCopy(options);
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

Expected<Executable> Loader::compileAndLoad() {
  Target &target = compileOptions.target;
  if (findRunner(target) == &getGpuEmulatorRunner() && !target.gpu->emulated) {
    llvm::errs() << "This machine has no GPU for " << target.name
                 << ", so the kernels are emulated\n";
    target = cantFail(Target::parse(target.name + ",emulated"));
  }
  FailureOr<CompiledModel> model = failure();
  if (compileOptions.externalWeights) {
    Expected<CompiledModel> probed = compileWithoutWeights();
    if (!probed)
      return probed.takeError();
    model = std::move(*probed);
  } else if (failed(model = compileToRun(*module, compileOptions))) {
    return alreadyReported();
  }
  Expected<Executable> executable =
      Executable::load(std::move(*model), {*timeout});
  if (!executable)
    return refusal(path, executable.takeError());
  return executable;
}

} // namespace rnnc
