#include "tools/rnnc/report/Build.h"

#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Bounds.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Survey.h"

namespace rnnc {

static void noteMemory(Build &build, const CompiledModel &model) {
  build.codeBytes = model.codeBytes;
  build.constantBytes = model.constantBytes;
  if (model.blob)
    build.constantBytes += static_cast<int64_t>(model.blob->bytes.size());
  build.stateBytes = model.interface.getStateOffsets().back();
  build.stackBytes = model.stackBytes;

  SmallVector<Dim, 2> dims = model.interface.dims;
  build.hasBoundedWorkspace =
      getUpperBound(model.workspaceBytes, dims).has_value();
  for (auto [dim, extent] : llvm::zip_equal(dims, build.extents))
    if (!dim.isBounded())
      dim.min = dim.max = extent;
  build.workspaceBytes = getUpperBound(model.workspaceBytes, dims).value_or(0);

  build.codeShares = model.codeShares;
  build.constantShares = model.constantShares;
  build.workspaceShares = model.workspaceShares;
}

static Error noteSpeed(Build &build, const Executable &executable,
                       const std::optional<Executable> &profiled,
                       const SomeTensors &given, const Rhythm &rhythm,
                       double seconds) {
  Tensors arguments = completeArguments(given, executable);
  keepFirstTurn(build.flow.interface, arguments);
  if (Error error = advanceToBusiestCall(executable, rhythm, arguments)
                        .moveInto(build.period))
    return error;
  if (Error error =
          CallCost::measure(executable, arguments, seconds, "timing calls")
              .moveInto(build.cost))
    return error;
  build.place = build.cost->count ? "in " + executable.getRunner().getEmulator()
                                  : describePlace(executable);
  if (!profiled || profiled->getModel().layers.empty())
    return Error::success();
  if (Error error = LayerTimes::measure(*profiled, arguments, seconds / 4)
                        .moveInto(build.times))
    return error;
  // The profile's code differs a little, so the plain call's is the true total.
  if (executable.getModel().threads == 1)
    build.times.total = build.cost->getFigure();
  return Error::success();
}

/// How many random calls to try narrow weights on.
static int64_t countTrialCalls(const Interface &interface, const Tensors &call,
                               int64_t frames) {
  constexpr int64_t kExamples = 16, kFewestOfStream = 50;
  if (interface.states.empty())
    return kExamples;
  return std::max<int64_t>(
      llvm::divideCeil(frames, countFrames(interface, call)),
      std::min(frames, kFewestOfStream));
}

Expected<Build> Build::measure(Loader &loader, const CallFlags &call,
                               const Trials &given, int64_t frames) {
  CompileOptions &options = loader.compileOptions;
  Build build;
  build.target = options.target;
  build.weights = options.weights;
  build.hasExternalWeights = options.externalWeights.has_value();
  build.passedStates = guessStatePairs(loader.getFunction());
  if (Error error = loader.findFlow().moveInto(build.flow))
    return error;
  const Interface &interface = build.flow.interface;
  Tensors firstCall = completeArguments(given[0].arguments, interface);
  keepFirstTurn(interface, firstCall);
  if (Error error = findExtents(interface, firstCall).moveInto(build.extents))
    return refusal(loader.path, std::move(error));
  options.sampleExtents = build.extents;

  // A GPU's emulator runs other code than the GPU would.
  const RunnerKind *runner = findRunner(build.target);
  if (!runner || runner == &kGpuEmulatorRunner) {
    Expected<CompiledModel> model = loader.compile();
    if (!model)
      return model.takeError();
    noteMemory(build, *model);
    build.place = "this code cannot run on the machine that made the report";
    return build;
  }

  std::optional<Executable> profiled, wide;
  if (!build.target.gpu &&
      (runner == &kInProcessRunner || build.target.isMicrocontroller))
    if (Error error = loader.loadProfiled().moveInto(profiled))
      return error;
  Trials random;
  if (build.weights != WeightType::F32) {
    if (Error error = loader.loadWithWideWeights().moveInto(wide))
      return error;
    build.drift = Drift{
        PrecisionReport(build.weights, TopClasses(loader.getReference()))};
    if (call.areRandom())
      if (Error error =
              makeRandomTrials(loader.getFunction(), build.extents,
                               countTrialCalls(interface, firstCall, frames))
                  .moveInto(random))
        return refusal(loader.path, std::move(error));
  }
  Expected<Executable> executable = loader.compileAndLoad();
  if (!executable)
    return executable.takeError();
  noteMemory(build, executable->getModel());
  build.hasRun = true;

  if (runner == &kQemuRunner && !build.target.isMicrocontroller)
    build.place = "this code ran only in QEMU, whose times say little";
  else if (Error error =
               noteSpeed(build, *executable, profiled, given[0].arguments,
                         loader.rhythm, call.seconds))
    return call.refuse(loader.path, std::move(error));
  if (!wide)
    return build;
  const Shape steps = llvm::map_to_vector<4>(
      build.flow.layers, [](const Flow::Layer &layer) { return layer.steps; });
  if (Error error = build.drift->measure(
          *executable, *wide, call.areRandom() ? random : given, steps))
    return call.refuse(loader.path, std::move(error));
  return build;
}

} // namespace rnnc
