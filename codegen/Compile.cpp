// The pipeline. Each level is handed to the next:
//
//   layers -> stages -> plans -> vector code -> LLVM IR -> an object file
//
// Weights are referred to and not copied, so a level must outlive those below
// it.

#include "codegen/Compile.h"

#include "codegen/Flow.h"
#include "codegen/Planning.h"
#include "codegen/Pruning.h"
#include "codegen/cpu/CpuEmitter.h"
#include "codegen/emit/EntryPoints.h"
#include "codegen/emit/Tables.h"
#include "codegen/gpu/HostInterface.h"
#include "codegen/gpu/Kernels.h"
#include "codegen/llvm/Backend.h"
#include "codegen/llvm/ConstantArrays.h"
#include "codegen/llvm/Dispatch.h"
#include "codegen/llvm/Lowering.h"
#include "codegen/plan/Footprint.h"
#include "codegen/plan/Limits.h"
#include "codegen/schedule/Work.h"
#include "passes/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

namespace {
/// The model as it is planned for one target. `--dispatch` makes several.
struct Variant {
  CompileOptions options;
  ModuleOp stages;
  /// The plan of a call, and with `--step-batch` then that of many streams.
  std::deque<Plan> plans = {};
  /// The copies of the model that it was planned from.
  SmallVector<OwningOpRef<ModuleOp>> copies = {};
};
using Variants = std::deque<Variant>;

struct VectorCode {
  /// One for each variant.
  SmallVector<std::unique_ptr<ModuleEmitter>> modules;
  /// For a GPU, the only module.
  LaunchEmitter *launches = nullptr;
  std::shared_ptr<WeightsBlob> blob;
};

struct LLVMCode {
  Backend backend;
  std::unique_ptr<llvm::Module> host = nullptr;
  /// For a GPU. Emulated kernels have no PTX.
  std::unique_ptr<llvm::Module> kernels = nullptr;
  std::string ptx = {};
  std::string fingerprint = {};
};
} // namespace

//===----------------------------------------------------------------------===//
// From layers to plans
//===----------------------------------------------------------------------===//

static LogicalResult runPasses(ModuleOp module, const CompileOptions &options,
                               Level level, bool asBatch = false) {
  PassManager manager(module.getContext());
  manager.enableVerifier(false);
  OpPassManager &passes = manager.nest<func::FuncOp>();
  const Target &target = options.target;
  const bool isLargeCpu = !target.gpu && !target.isMicrocontroller;
  if (level >= Level::Scans)
    // On a GPU, each unrolled step would be a launch.
    buildScanPipeline(
        passes,
        {target.gpu ? options.unroll.value_or(1) : options.unroll,
         /*merge=*/isLargeCpu,
         /*expandWeights=*/isLargeCpu && options.weights == WeightType::F32,
         options.asFirstRelease});
  if (asBatch)
    buildBatchPipeline(passes);
  if (level >= Level::Stages)
    buildStagePipeline(passes, options.fuse, options.weights);
  return success(succeeded(manager.run(module)) && succeeded(verify(module)));
}

static LogicalResult planVariant(Variant &variant, StringRef lastRewrite) {
  const CompileOptions &options = variant.options;
  const ModuleOp batch =
      options.stepBatch ? *variant.copies.emplace_back(variant.stages.clone())
                        : ModuleOp();
  Plan &single = variant.plans.emplace_back();
  if (failed(runPasses(variant.stages, options, Level::Stages)) ||
      failed(makePlan(variant.stages, options, single, lastRewrite)))
    return failure();
  if (!batch)
    return success();
  Plan &many = variant.plans.emplace_back();
  many.batch = {single.interface};
  return success(
      succeeded(runPasses(batch, options, Level::Stages, /*asBatch=*/true)) &&
      succeeded(makePlan(batch, options, many, lastRewrite)));
}

static FailureOr<Variants> planVariants(ModuleOp layers,
                                        const CompileOptions &options) {
  Variants variants;
  variants.push_back({options, layers});
  for (const Target &target : options.higherLevels) {
    Variant &higher = variants.emplace_back(Variant{options, layers.clone()});
    higher.copies.emplace_back(higher.stages);
    higher.options.target = target;
  }
  if (failed(planVariant(variants[0], "")))
    return failure();
  // The lowest level has given every warning already.
  const ScopedDiagnosticHandler quiet(
      layers.getContext(), [](Diagnostic &text) {
        return success(text.getSeverity() != DiagnosticSeverity::Error);
      });
  for (Variant &higher : llvm::drop_begin(variants))
    if (failed(planVariant(higher, "")))
      return failure();
  return variants;
}

//===----------------------------------------------------------------------===//
// From plans to vector code
//===----------------------------------------------------------------------===//

static LogicalResult checkConstants(int64_t bytes, const Variant &variant) {
  return checkConstantBytes(bytes, variant.options.externalWeights.has_value(),
                            variant.options.target, variant.plans[0].location);
}

static FailureOr<VectorCode> emitVariants(Variants &variants) {
  VectorCode code;
  for (Variant &variant : variants) {
    const CompileOptions &options = variant.options;
    if (options.target.gpu)
      code.modules.emplace_back(
          code.launches =
              new LaunchEmitter(variant.stages.getContext(), options.target));
    else
      code.modules.push_back(std::make_unique<CpuEmitter>(
          variant.stages.getContext(), options.target));
    ModuleEmitter &module = *code.modules.back();
    if (options.externalWeights)
      module.weights = std::make_shared<WeightsEmitter>(
          module, code.modules[0]->weights.get());
    for (Plan &plan : variant.plans) {
      lowerScans(plan);
      if (code.launches)
        code.launches->emitPlan(plan, options.name);
      else
        emitEntryPoints(module, plan, options.name);
    }
    defineMathTables(module.getModule());
  }
  if (code.launches && failed(code.launches->checkKernels()))
    return failure();
  if (const std::optional<uint64_t> structure =
          variants[0].options.externalWeights) {
    code.blob = code.modules[0]->weights->finish(*structure);
    if (code.launches)
      code.blob->code ^= code.launches->digestKernels();
    if (failed(checkConstants(static_cast<int64_t>(code.blob->bytes.size()),
                              variants[0])))
      return failure();
  }
  return code;
}

//===----------------------------------------------------------------------===//
// From vector code to LLVM IR
//===----------------------------------------------------------------------===//

/// Hashes all that decides the code, and gives each entry point a second name
/// that ends with the hash.
static std::string addFingerprint(llvm::Module &module, Variant &variant,
                                  const ModuleEmitter &emitter) {
  const CompileOptions &options = variant.options;
  std::string summary;
  llvm::raw_string_ostream os(summary);
  os << RNNC_VERSION << options.name << options.target.name
     << options.target.cpu << options.target.features << options.threads
     << options.stepBatch;
  for (const Target &level : options.higherLevels)
    os << level.name;
  getModel(variant.stages)
      .print(os, OpPrintingFlags()
                     .assumeVerified()
                     .useLocalScope()
                     .elideLargeResourceString(0));
  for (const Buffer *constant : emitter.getConstants())
    os << llvm::xxh3_64bits(
        StringRef(constant->data.data(), constant->data.size()));
  std::string fingerprint = formatDigest(llvm::xxh3_64bits(summary));

  for (llvm::Function &function : module.getFunctionDefs())
    if (!function.hasLocalLinkage())
      llvm::GlobalAlias::create(function.getName() + "_" + fingerprint,
                                &function);
  return fingerprint;
}

static std::unique_ptr<llvm::Module> translateHost(ModuleEmitter &emitter,
                                                   llvm::LLVMContext &context) {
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

/// Compiles the kernels into the host's module, and adds the GPU's interface.
static LogicalResult addGpuKernels(LLVMCode &code, LaunchEmitter &launches,
                                   StringRef name) {
  const Gpu &gpu = *launches.target.gpu;
  code.kernels =
      lowerToLLVM(launches.getDeviceModule(), code.host->getContext());
  if (!code.kernels)
    return failure();
  optimizeKernels(*code.kernels, launches.kernels, gpu);
  if (gpu.emulated)
    addEmulatedKernels(*code.kernels, *code.host);
  else
    code.ptx = emitPtx(*code.kernels, gpu);
  addGpuInterface(*code.host, name, launches, code.ptx);
  return success();
}

static FailureOr<LLVMCode> translate(VectorCode &vectors, Variant &lowest,
                                     llvm::LLVMContext &context) {
  const CompileOptions &options = lowest.options;
  context.setDiscardValueNames(true);
  LLVMCode code{Backend(options.target),
                translateHost(*vectors.modules[0], context)};
  if (!code.host ||
      (vectors.launches &&
       failed(addGpuKernels(code, *vectors.launches, options.name))))
    return failure();

  std::vector<LevelCode> higher;
  for (const auto &module : llvm::drop_begin(vectors.modules)) {
    higher.push_back({module->target, translateHost(*module, context)});
    if (!higher.back().module)
      return failure();
  }
  addDispatch(*code.host, options.target, higher);
  if (!higher.empty() || options.stepBatch)
    mergeEqualConstants(*code.host);
  code.fingerprint = addFingerprint(*code.host, lowest, *vectors.modules[0]);
  code.backend.optimize(*code.host);
  // Packing pads the weights, and may have done so in several ways.
  if (failed(checkConstants(countConstantBytes(*code.host), lowest)))
    return failure();
  setLargeConstantsApart(*code.host);
  if (!options.weightsSection.empty())
    placeConstants(*code.host, options.weightsSection);
  return code;
}

//===----------------------------------------------------------------------===//
// The whole way
//===----------------------------------------------------------------------===//

/// Fills in what the header and the manifest say of the plans.
static void describePlans(Variants &variants, CompiledModel &model) {
  Plan &plan = variants[0].plans[0];
  model.interface = plan.interface;
  model.usesSeed = plan.usesSeed;
  model.workspaceShares =
      getWorkspaceShares(plan, variants[0].options.sampleExtents);
  if (model.target.gpu) {
    llvm::append_range(model.gpuScans, plan.gpuScans);
    model.hostInputs = plan.getBoundInputs();
  }
  for (auto [layer, work] : llvm::zip_equal(plan.timedLayers, countWork(plan)))
    model.layers.push_back({getNodeName(cast<LocationAttr>(layer.first)),
                            layer.second,
                            std::make_shared<LayerWork>(std::move(work))});
  for (RequireOp require : plan.requirements)
    model.requirements.push_back(llvm::formatv(
        "{0} {1} {2}: {3}", dropZeroMarks(require.getLhs().str()),
        require.getAtMost() ? "<=" : "==",
        dropZeroMarks(require.getRhs().str()), require.getReason()));
  for (DecideOp decide : plan.givenBounds)
    model.givenBounds.push_back(llvm::formatv(
        "{0}, which {1} decides, is at most {2}", *decide.getDim(),
        getNodeName(decide.getLoc()), dropZeroMarks(decide.getBound().str())));

  // The size functions give enough for every variant.
  std::optional<Extent> workspaceBytes;
  for (Variant &variant : variants) {
    if (variants.size() > 1)
      model.levels.push_back(variant.options.target.name);
    for (Plan &own : variant.plans) {
      std::optional<Extent> &bytes =
          own.batch ? model.batchWorkspaceBytes : workspaceBytes;
      const Extent needed = own.atLongestCall(own.getWorkspaceBytes());
      bytes = bytes ? Extent::max(*bytes, needed) : needed;
      own.walk([&](Step &step) {
        if (auto *team = step.getIf<Team>())
          model.threads = std::max(model.threads, team->width);
      });
    }
  }
  model.workspaceBytes = *workspaceBytes;
}

/// A kernel has the location of the node that it was emitted for.
static std::vector<MemoryShare> getCodeShares(ModuleOp lowered,
                                              const MachineCode &object) {
  std::vector<MemoryShare> shares;
  for (auto function : lowered.getOps<FunctionOpInterface>())
    if (std::string node = getNodeName(LocationAttr(function.getLoc()));
        !node.empty())
      shares.push_back(
          {std::move(node), object.symbolBytes.lookup(function.getName())});
  return shares;
}

FailureOr<CompiledModel> compile(ModuleOp module,
                                 const CompileOptions &options) {
  FailureOr<Variants> variants = planVariants(module, options);
  if (failed(variants))
    return failure();
  FailureOr<VectorCode> vectors = emitVariants(*variants);
  if (failed(vectors))
    return failure();
  llvm::LLVMContext context;
  FailureOr<LLVMCode> code = translate(*vectors, variants->front(), context);
  if (failed(code))
    return failure();
  llvm::Expected<MachineCode> object = code->backend.emitObject(*code->host);
  if (!object)
    return emitError(module.getLoc(), toString(object.takeError()));

  // The PTX lies among the constants, but is code.
  const auto ptxBytes = static_cast<int64_t>(code->ptx.size());
  CompiledModel model;
  model.name = options.name;
  model.target = options.target;
  model.object = std::move(object->file);
  model.fingerprint = code->fingerprint;
  model.codeBytes = object->codeBytes + ptxBytes;
  model.constantBytes = object->constantBytes - ptxBytes;
  model.stackBytes = object->stackBytes;
  model.hasPool = options.withPool;
  model.blob = vectors->blob;
  model.weights = options.weights;
  model.layerWeights = options.layerWeights;
  const ModuleEmitter &lowest = *vectors->modules[0];
  model.constantShares = getConstantShares(
      lowest.weights
          ? SmallVector<const Buffer *>(lowest.weights->getConstants())
          : SmallVector<const Buffer *>(lowest.getConstants()),
      /*areMerged=*/options.stepBatch && !lowest.weights);
  model.codeShares = getCodeShares(vectors->modules[0]->getModule(), *object);
  describePlans(*variants, model);
  return model;
}

FailureOr<std::shared_ptr<WeightsBlob>>
packWeights(ModuleOp module, const CompileOptions &options) {
  FailureOr<Variants> variants = planVariants(module, options);
  if (failed(variants))
    return failure();
  FailureOr<VectorCode> vectors = emitVariants(*variants);
  if (failed(vectors))
    return failure();
  return vectors->blob;
}

FailureOr<std::vector<PrunedProduct>>
findPrunedProducts(ModuleOp module, const CompileOptions &options) {
  Variant variant{options, module};
  if (failed(planVariant(variant, "")))
    return failure();
  return listPrunedProducts(variant.plans[0]);
}

FailureOr<Flow> findFlow(ModuleOp module, const CompileOptions &options) {
  Variant variant{options, module};
  variant.options.profile = true;
  variant.options.stepBatch = false;
  if (failed(planVariant(variant, "clocks")))
    return failure();
  return traceFlow(variant.plans[0]);
}

/// For a GPU, these levels show the kernels and not the host's code.
static LogicalResult printCode(Variants &variants, Level level,
                               raw_ostream &os) {
  FailureOr<VectorCode> vectors = emitVariants(variants);
  if (failed(vectors))
    return failure();
  LaunchEmitter *launches = vectors->launches;
  if (level == Level::Vector) {
    (launches ? launches->getDeviceModule() : vectors->modules[0]->getModule())
        .print(os);
    return success();
  }
  llvm::LLVMContext context;
  FailureOr<LLVMCode> code = translate(*vectors, variants[0], context);
  if (failed(code))
    return failure();
  if (level == Level::LLVM)
    os << (launches ? *code->kernels : *code->host);
  else if (!launches)
    code->backend.printAssembly(*code->host, os);
  else if (code->ptx.empty())
    os << emitPtx(*code->kernels, *launches->target.gpu);
  else
    os << code->ptx;
  return success();
}

LogicalResult printAtLevel(ModuleOp module, const CompileOptions &options,
                           Level level, raw_ostream &os, StringRef rewrite) {
  if (level < Level::Plan) {
    if (failed(runPasses(module, options, level)))
      return failure();
    module.print(os);
    return success();
  }
  if (level == Level::Plan) {
    Variant variant{options, module};
    if (failed(planVariant(variant, rewrite)))
      return failure();
    for (Plan &plan : variant.plans)
      printPlan(plan, os << (plan.batch ? "\n// For many streams:\n" : ""));
    return success();
  }
  FailureOr<Variants> variants = planVariants(module, options);
  return failed(variants) ? failure() : printCode(*variants, level, os);
}

} // namespace rnnc
