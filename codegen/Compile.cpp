#include "codegen/Compile.h"

#include "codegen/Backend.h"
#include "codegen/Footprint.h"
#include "codegen/Lowering.h"
#include "codegen/emit/EntryPoints.h"
#include "codegen/emit/Tables.h"
#include "codegen/emit/WeightsEmitter.h"
#include "codegen/schedule/Lookahead.h"
#include "codegen/schedule/Narrowing.h"
#include "passes/Passes.h"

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
  LogicalResult runPasses(Level level);
  void addFingerprint();
  LogicalResult report(llvm::Error error) {
    return emitError(model.getLoc(), toString(std::move(error)));
  }

  ModuleOp model;
  const CompileOptions &options;
  Plan plan;
  ModuleEmitter emitter;
  std::optional<WeightsEmitter> weights;
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> llvmModule;
  std::optional<Backend> backend;
  std::string fingerprint;
};
} // namespace

LogicalResult Compilation::runPasses(Level level) {
  PassManager manager(model.getContext());
  manager.enableVerifier(false);
  OpPassManager &passes = manager.nest<func::FuncOp>();
  if (level >= Level::Scans)
    buildScanPipeline(passes, options.unroll);
  if (level >= Level::Stages)
    buildStagePipeline(passes, options.fuse, options.weights);
  return success(succeeded(manager.run(model)) && succeeded(verify(model)));
}

/// Hashes all that decides the code, and gives each entry point a second name
/// that ends with the hash.
void Compilation::addFingerprint() {
  std::string summary;
  llvm::raw_string_ostream os(summary);
  os << RNNC_VERSION << options.name << options.target.name
     << options.target.cpu << options.target.features;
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

LogicalResult Compilation::lowerTo(Level level) {
  if (failed(runPasses(level)))
    return failure();
  if (level < Level::Vector)
    return success();

  if (failed(planModel(getModel(model), options.target, plan)))
    return failure();
  narrowWeights(plan, options.target, options.weights);
  if (!options.target.gpu)
    offerLookahead(plan, options.target);
  allocateBuffers(plan);
  if (failed(checkAddressable(plan, options.target, model.getLoc())))
    return failure();
  if (options.externalWeights)
    emitter.weights = &weights.emplace(emitter);
  emitEntryPoints(emitter, plan, options.name, options.target);
  defineMathTables(emitter.getModule());
  if (weights)
    blob = weights->finish(*options.externalWeights);
  if (level < Level::LLVM)
    return success();

  llvm::Expected<Backend> created = Backend::create(options.target);
  if (!created)
    return report(created.takeError());
  backend = std::move(*created);
  llvmContext.setDiscardValueNames(true);
  llvmModule = lowerToLLVM(emitter.getModule(), llvmContext);
  if (!llvmModule)
    return failure();
  addFingerprint();
  backend->optimize(*llvmModule);
  if (!options.weightsSection.empty())
    placeConstants(*llvmModule, options.weightsSection);
  return success();
}

void Compilation::print(Level level, raw_ostream &os) {
  if (level == Level::Assembly)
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
                       fingerprint,      plan.getWorkspaceBytes(),
                       code->codeBytes,  code->constantBytes,
                       code->stackBytes, {},
                       plan.usesSeed};
  result.blob = blob;
  result.constantShares =
      getShares(SmallVector<const Buffer *>(emitter.getConstants()), plan);
  result.workspaceShares = getShares(getFullestWorkspace(plan), plan);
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
