#include "codegen/Compile.h"

#include "codegen/emit/EntryPoints.h"
#include "codegen/emit/FixedPoint.h"
#include "codegen/emit/Tables.h"
#include "codegen/emit/WeightsEmitter.h"
#include "codegen/gpu/GpuProgram.h"
#include "codegen/llvm/Backend.h"
#include "codegen/llvm/ConstantArrays.h"
#include "codegen/llvm/Dispatch.h"
#include "codegen/llvm/Lowering.h"
#include "codegen/plan/Footprint.h"
#include "codegen/plan/Limits.h"
#include "codegen/schedule/Lookahead.h"
#include "codegen/schedule/Narrowing.h"
#include "codegen/threads/Distribute.h"
#include "passes/Passes.h"
#include "passes/stream/Stream.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

namespace {
/// One model on its way down. Each level needs the ones before it alive, since
/// weights are referred to and not copied.
class Compilation {
public:
  Compilation(ModuleOp model, const CompileOptions &options)
      : model(model), options(options),
        emitter(model.getContext(), options.target) {}

  LogicalResult lowerTo(Level level);
  void print(Level level, raw_ostream &os);
  FailureOr<CompiledModel> finish();

  /// With external weights, from the level of vectors on.
  std::shared_ptr<WeightsBlob> blob;

private:
  LogicalResult runPasses(ModuleOp module, Level level, bool asBatch);
  /// Plans the module, up to the allocation of buffers.
  LogicalResult planSteps(ModuleOp module, Plan &result);
  LogicalResult emitStepBatch();
  /// As far as `Level::Vector`.
  LogicalResult emitModule(Level level, WeightsEmitter *lowest = nullptr);
  std::unique_ptr<llvm::Module> translate(llvm::LLVMContext &context);
  LogicalResult emitHigherLevels(ModuleOp original);
  LogicalResult dispatch();
  void addFingerprint();
  LogicalResult checkConstants(int64_t bytes) {
    return checkConstantBytes(bytes, options.externalWeights.has_value(),
                              options.target, model.getLoc());
  }
  LogicalResult report(llvm::Error error) {
    return emitError(model.getLoc(), toString(std::move(error)));
  }

  ModuleOp model;
  const CompileOptions &options;
  Plan plan;
  /// With `stepBatch`, a copy of the model that takes many streams.
  OwningOpRef<ModuleOp> batchModel;
  BatchPlan batchPlan;
  unsigned threads = 1;
  /// What the size functions return: enough for every level.
  Extent workspaceBytes, batchWorkspaceBytes;
  ModuleEmitter emitter;
  std::optional<WeightsEmitter> weights;
  struct HigherLevel {
    CompileOptions options;
    OwningOpRef<ModuleOp> model;
    std::unique_ptr<Compilation> compilation;
  };
  std::deque<HigherLevel> higherLevels;
  llvm::LLVMContext llvmContext;
  std::optional<GpuProgram> gpu;
  std::unique_ptr<llvm::Module> llvmModule;
  std::optional<Backend> backend;
  std::string fingerprint;
};
} // namespace

LogicalResult Compilation::runPasses(ModuleOp module, Level level,
                                     bool asBatch) {
  PassManager manager(model.getContext());
  manager.enableVerifier(false);
  OpPassManager &passes = manager.nest<func::FuncOp>();
  if (level >= Level::Scans)
    // On a GPU, each unrolled step would be a launch.
    buildScanPipeline(
        passes,
        options.target.gpu ? options.unroll.value_or(1) : options.unroll,
        /*merge=*/!options.target.gpu && !options.target.isMicrocontroller);
  if (asBatch)
    buildBatchPipeline(passes);
  if (level >= Level::Stages)
    buildStagePipeline(passes, options.fuse, options.weights);
  return success(succeeded(manager.run(module)) && succeeded(verify(module)));
}

/// Hashes all that decides the code, and gives each entry point a second name
/// that ends with the hash.
void Compilation::addFingerprint() {
  std::string summary;
  llvm::raw_string_ostream os(summary);
  os << RNNC_VERSION << options.name << options.target.name
     << options.target.cpu << options.target.features << options.threads
     << options.stepBatch;
  for (const Target &level : options.higherLevels)
    os << level.name;
  getModel(model).print(os, OpPrintingFlags()
                                .assumeVerified()
                                .useLocalScope()
                                .elideLargeResourceString(0));
  for (const Buffer *constant : emitter.getConstants())
    os << llvm::xxh3_64bits(
        StringRef(constant->data.data(), constant->data.size()));
  fingerprint = llvm::utohexstr(llvm::xxh3_64bits(summary), true, 16);

  for (llvm::Function &function : *llvmModule)
    if (!function.isDeclaration() && !function.hasLocalLinkage())
      llvm::GlobalAlias::create(function.getName() + "_" + fingerprint,
                                &function);
}

LogicalResult Compilation::planSteps(ModuleOp module, Plan &result) {
  if (failed(planModel(getModel(module), options.target, result,
                       getEmptyChunk(module))))
    return failure();
  if (options.profile)
    emitter.timedLayers = groupByLayer(result);
  threads =
      std::max(threads, distributeSteps(result, options.target, options.weights,
                                        options.threads));
  if (failed(narrowWeights(result, options)))
    return failure();
  chooseFixedPoint(result, options.target);
  if (!options.target.gpu)
    offerLookahead(result, options.target);
  return success();
}

LogicalResult Compilation::emitStepBatch() {
  if (failed(runPasses(*batchModel, Level::Stages, /*asBatch=*/true)) ||
      failed(planSteps(*batchModel, batchPlan)))
    return failure();
  batchPlan.allocateWithStates(plan.interface);
  if (failed(checkLimits(batchPlan, options.target, model.getLoc())))
    return failure();
  batchWorkspaceBytes = batchPlan.getWorkspaceBytes();
  emitBatchEntryPoints(emitter, batchPlan, options.name, options.target);
  return success();
}

LogicalResult Compilation::emitModule(Level level, WeightsEmitter *lowest) {
  if (options.stepBatch)
    batchModel = model.clone();
  if (failed(runPasses(model, level, /*asBatch=*/false)))
    return failure();
  if (level < Level::Vector)
    return success();

  if (failed(planSteps(model, plan)))
    return failure();
  if (options.target.gpu)
    gpu.emplace(emitter, plan, options, model.getLoc());
  allocateBuffers(plan);
  if (failed(checkLimits(plan, options.target, model.getLoc())) ||
      failed(checkConstants(countConstantBytes(plan))))
    return failure();
  workspaceBytes = plan.getWorkspaceBytes();
  if (options.externalWeights)
    emitter.weights = &weights.emplace(emitter, lowest);
  emitEntryPoints(emitter, plan, options.name, options.target);
  if (options.stepBatch && failed(emitStepBatch()))
    return failure();
  if (gpu && failed(gpu->finishHost()))
    return failure();
  defineMathTables(emitter.getModule());
  return success();
}

std::unique_ptr<llvm::Module>
Compilation::translate(llvm::LLVMContext &context) {
  // An entry point only checks its arguments and calls kernels. One this long
  // would take LLVM's passes quadratic time, and gain nothing.
  constexpr unsigned kLongestOptimizedEntry = 16'384;
  std::unique_ptr<llvm::Module> module =
      lowerToLLVM(emitter.getModule(), context);
  if (!module)
    return nullptr;
  for (llvm::Function &function : *module) {
    if (function.hasLocalLinkage() ||
        function.getInstructionCount() <= kLongestOptimizedEntry)
      continue;
    function.addFnAttr(llvm::Attribute::OptimizeNone);
    function.addFnAttr(llvm::Attribute::NoInline);
  }
  return module;
}

LogicalResult Compilation::emitHigherLevels(ModuleOp original) {
  // The lowest level has given every warning already.
  const ScopedDiagnosticHandler quiet(model.getContext(), [](Diagnostic &text) {
    return success(text.getSeverity() != DiagnosticSeverity::Error);
  });
  for (const Target &target : options.higherLevels) {
    HigherLevel &own = higherLevels.emplace_back(
        HigherLevel{options, original.clone(), nullptr});
    own.options.target = target;
    own.compilation = std::make_unique<Compilation>(*own.model, own.options);
    Compilation &level = *own.compilation;
    if (failed(level.emitModule(Level::Vector, emitter.weights)))
      return failure();
    threads = std::max(threads, level.threads);
    workspaceBytes = Extent::max(workspaceBytes, level.workspaceBytes);
    batchWorkspaceBytes =
        Extent::max(batchWorkspaceBytes, level.batchWorkspaceBytes);
  }
  return success();
}

LogicalResult Compilation::dispatch() {
  std::vector<LevelCode> levels;
  for (HigherLevel &level : higherLevels) {
    levels.push_back(
        {level.options.target, level.compilation->translate(llvmContext)});
    if (!levels.back().module)
      return failure();
  }
  addDispatch(*llvmModule, options.target, levels);
  return success();
}

LogicalResult Compilation::lowerTo(Level level) {
  const OwningOpRef<ModuleOp> original =
      options.higherLevels.empty() ? ModuleOp() : model.clone();
  if (failed(emitModule(level)))
    return failure();
  if (level < Level::Vector)
    return success();
  if (original && failed(emitHigherLevels(*original)))
    return failure();
  if (weights) {
    blob = weights->finish(*options.externalWeights);
    if (failed(checkConstants(static_cast<int64_t>(blob->bytes.size()))))
      return failure();
  }
  if (level < Level::LLVM)
    return success();

  llvm::Expected<Backend> created = Backend::create(options.target);
  if (!created)
    return report(created.takeError());
  backend = std::move(*created);
  llvmContext.setDiscardValueNames(true);
  llvmModule = translate(llvmContext);
  if (!llvmModule || (gpu && failed(gpu->addTo(*llvmModule))) ||
      failed(dispatch()))
    return failure();
  if (original || options.stepBatch)
    mergeEqualConstants(*llvmModule);
  addFingerprint();
  backend->optimize(*llvmModule);
  // Packing pads the weights, and may have done so in several ways.
  if (failed(checkConstants(countConstantBytes(*llvmModule))))
    return failure();
  setLargeConstantsApart(*llvmModule);
  if (!options.weightsSection.empty())
    placeConstants(*llvmModule, options.weightsSection);
  return success();
}

void Compilation::print(Level level, raw_ostream &os) {
  if (gpu)
    gpu->print(level, os);
  else if (level == Level::Assembly)
    backend->printAssembly(*llvmModule, os);
  else if (level == Level::LLVM)
    os << *llvmModule;
  else
    (level == Level::Vector ? emitter.getModule() : model).print(os);
}

FailureOr<CompiledModel> Compilation::finish() {
  llvm::Expected<MachineCode> code = backend->emitObject(*llvmModule);
  if (!code)
    return report(code.takeError());
  CompiledModel result{options.name,     options.target,
                       plan.interface,   std::move(code->file),
                       fingerprint,      workspaceBytes,
                       code->codeBytes,  code->constantBytes,
                       code->stackBytes, {},
                       plan.usesSeed};
  result.blob = blob;
  if (gpu)
    gpu->describe(result);
  result.constantShares =
      getShares(SmallVector<const Buffer *>(emitter.getConstants()), plan);
  result.workspaceShares = getShares(getFullestWorkspace(plan), plan);
  result.threads = threads;
  result.hasPool = options.withPool;
  if (options.stepBatch)
    result.batchWorkspaceBytes = batchWorkspaceBytes;
  if (!options.higherLevels.empty())
    result.levels.push_back(options.target.name);
  for (const Target &level : options.higherLevels)
    result.levels.push_back(level.name);
  for (const auto &[origin, multiplyAdds] : emitter.timedLayers) {
    auto node = cast<LocationAttr>(origin).findInstanceOf<NameLoc>();
    result.layers.push_back({node ? node.getName().str() : "", multiplyAdds});
  }
  for (RequireOp require : plan.requirements)
    result.requirements.push_back(
        llvm::formatv("{0} {1} {2}: {3}", require.getLhs().str(),
                      require.getAtMost() ? "<=" : "==", require.getRhs().str(),
                      require.getReason()));
  return result;
}

FailureOr<CompiledModel> compile(ModuleOp module,
                                 const CompileOptions &options) {
  Compilation compilation(module, options);
  if (failed(compilation.lowerTo(Level::LLVM)))
    return failure();
  return compilation.finish();
}

FailureOr<std::shared_ptr<WeightsBlob>>
packWeights(ModuleOp module, const CompileOptions &options) {
  Compilation compilation(module, options);
  if (failed(compilation.lowerTo(Level::Vector)))
    return failure();
  return compilation.blob;
}

LogicalResult printAtLevel(ModuleOp module, const CompileOptions &options,
                           Level level, raw_ostream &os) {
  Compilation compilation(module, options);
  if (failed(compilation.lowerTo(level)))
    return failure();
  compilation.print(level, os);
  return success();
}

} // namespace rnnc
