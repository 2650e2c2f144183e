#include "codegen/Planning.h"

#include "codegen/emit/BlobContents.h"
#include "codegen/gpu/Launches.h"
#include "codegen/plan/Limits.h"
#include "codegen/schedule/Carries.h"
#include "codegen/schedule/FirstRelease.h"
#include "codegen/schedule/FixedPoint.h"
#include "codegen/schedule/Fourier.h"
#include "codegen/schedule/GivenBytes.h"
#include "codegen/schedule/Hoisting.h"
#include "codegen/schedule/Narrowing.h"
#include "codegen/schedule/Tiling.h"
#include "codegen/schedule/TimeBlocks.h"
#include "codegen/schedule/WeightReuse.h"
#include "codegen/schedule/Windows.h"
#include "codegen/schedule/channels/Channels.h"
#include "codegen/schedule/threads/Distribute.h"
#include "passes/stream/Stream.h"

namespace rnnc {

namespace {
struct PlanRewrite {
  StringLiteral name;
  LogicalResult (*run)(Plan &plan, const CompileOptions &options);
};
} // namespace

/// Makes a table entry of a rewrite that needs only the target, and cannot
/// fail.
template <void (*Rewrite)(Plan &, const Target &)>
static LogicalResult forTarget(Plan &plan, const CompileOptions &options) {
  Rewrite(plan, options.target);
  return success();
}

constexpr PlanRewrite kPlanRewrites[] = {
    {"start",
     [](Plan &plan, const CompileOptions &options) {
       if (options.storedWeights)
         options.storedWeights->restore(plan);
       for (Buffer &buffer : plan.buffers)
         buffer.isTrained |= options.asFirstRelease && buffer.element.isF32();
       if (options.weights == WeightType::Int8)
         allowRoundedOperands(plan, [&](const Buffer &weights) {
           return !options.wideBuffers.contains(&weights);
         });
       return success();
     }},
    {"channels",
     [](Plan &plan, const CompileOptions &options) {
       if (!options.asFirstRelease)
         fuseChannels(plan, options);
       return success();
     }},
    // After the channels, which join the kernels of several nodes.
    {"clocks",
     [](Plan &plan, const CompileOptions &options) {
       if (options.profile)
         addClocks(plan);
       return success();
     }},
    {"hoist", forTarget<hoistProducts>},
    {"threads",
     [](Plan &plan, const CompileOptions &options) {
       distributeSteps(plan, options);
       return success();
     }},
    // After the threads, which have their own way to overlap a stack.
    {"blocks",
     [](Plan &plan, const CompileOptions &options) {
       if (!options.asFirstRelease)
         blockOverTime(plan, options.target);
       return success();
     }},
    // After the threads, so that each rounds the rows that it reads.
    {"windows",
     [](Plan &plan, const CompileOptions &options) {
       gatherWindows(plan, options);
       return success();
     }},
    {"narrow", narrowWeights},
    {"given-bytes", forTarget<multiplyGivenBytes>},
    {"fixed-point", forTarget<chooseFixedPoint>},
    // After the threads, since each reuses the weights of its own units.
    {"reuse", forTarget<offerWeightReuse>},
    {"registers", forTarget<keepStateInRegisters>},
    // After the threads, so that each has scratch of its own.
    {"transforms", forTarget<scheduleTransforms>},
    // The steps of a launch run at once, so their buffers must not share
    // memory.
    {"launches",
     [](Plan &plan, const CompileOptions &options) {
       if (options.target.gpu)
         scheduleLaunches(plan, options.target);
       return success();
     }},
    // The limits come before any weights are packed.
    {"allocate",
     [](Plan &plan, const CompileOptions &options) {
       allocateBuffers(plan);
       return success(
           succeeded(checkLimits(plan, options.target)) &&
           succeeded(checkConstantBytes(countConstantBytes(plan),
                                        options.externalWeights.has_value(),
                                        options.target, plan.location)));
     }},
    // Last, since the allocation adds kernels that copy.
    {"tiles",
     [](Plan &plan, const CompileOptions &options) {
       if (options.target.gpu)
         scheduleLastLaunches(plan, options.target);
       else
         scheduleKernels(
             plan,
             Guess(plan, kTypicalExtent,
                   options.asFirstRelease ? kFirstTileLength : kTypicalLength),
             options.target);
       return success();
     }},
};

SmallVector<StringRef> getPlanRewrites() {
  return llvm::map_to_vector(
      kPlanRewrites,
      [](const PlanRewrite &rewrite) -> StringRef { return rewrite.name; });
}

LogicalResult makePlan(ModuleOp stages, const CompileOptions &given, Plan &plan,
                       StringRef last) {
  CompileOptions options = given;
  if (options.asFirstRelease)
    describeAsFirstRelease(options.target);
  if (failed(planModel(getModel(stages), options.target, plan,
                       getEmptyChunk(stages))))
    return failure();
  if (options.weights != WeightType::F32)
    options.wideBuffers = findWideBuffers(stages, plan);
  for (const PlanRewrite &rewrite : kPlanRewrites) {
    if (failed(rewrite.run(plan, options)))
      return failure();
    if (rewrite.name == last)
      break;
  }
  return verifyPlan(plan);
}

} // namespace rnnc
