#include "codegen/cpu/CpuEmitter.h"

#include "codegen/cpu/Tile.h"
#include "codegen/emit/Captures.h"
#include "codegen/emit/ChannelEmitter.h"
#include "codegen/emit/FloatMode.h"
#include "codegen/emit/FourierEmitter.h"
#include "codegen/plan/Footprint.h"
#include "codegen/schedule/Work.h"
#include "codegen/schedule/channels/Channels.h"

#include "llvm/Support/SaveAndRestore.h"

namespace rnnc {

/// Returns an earlier function with the same code, if there is one.
func::FuncOp CpuEmitter::share(func::FuncOp function) {
  llvm::hash_code hash = hash_value(function.getFunctionType());
  function.getBody().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  for (func::FuncOp earlier : functions[hash]) {
    if (OperationEquivalence::isRegionEquivalentTo(
            &earlier.getBody(), &function.getBody(),
            OperationEquivalence::IgnoreLocations)) {
      function.erase();
      return earlier;
    }
  }
  ++kernels;
  return functions[hash].emplace_back(function);
}

static bool keepsSubnormals(Step &step) {
  if (auto *sort = step.getIf<Sort>())
    return sort->keepsSubnormals;
  return step.getIf<Kernel>() && step.getIf<Kernel>()->keepsSubnormals;
}

/// Null for all steps but kernels, and for a kernel that has no positions.
static const Tiling *getTiling(const Step &step) {
  return std::holds_alternative<Kernel>(step)
             ? static_cast<const Tiling *>(step.schedule.get())
             : nullptr;
}

static unsigned getLanes(const Step &step, const Target &target) {
  return getTiling(step) ? getTiling(step)->lanes : target.lanes;
}

/// A function has one floating-point mode and one width of vector. Its frame
/// holds all of its local buffers at once, so rows that are on the stack get a
/// function too. So does a transform, which is long and often the same.
static bool needsOwnFunction(Step &step, const Target &target) {
  return (keepsSubnormals(step) && target.flushesSubnormals()) ||
         getLanes(step, target) != target.lanes || step.getIf<Transform>() ||
         (step.getIf<Channels>() && !ChannelTiling::of(step).isWrittenOut);
}

static void emitStep(Emitter &e, Step &step,
                     function_ref<void(Steps &)> emitBody) {
  if (const Tiling *tiling = getTiling(step))
    emitKernel(e, std::get<Kernel>(step), *tiling);
  else if (step.getIf<Channels>())
    emitChannels(e, step);
  else if (step.getIf<Transform>())
    emitTransform(e, step);
  else if (auto *row = step.getIf<Quantize>())
    emitQuantize(e, *row);
  else if (!step.getIf<Kernel>())
    emitControl(e, step, emitBody);
}

void CpuEmitter::emitCall(Emitter &caller, Step &step) {
  const llvm::SaveAndRestore within(node, findOrigin(step, node));
  func::FuncOp function = addFunction("", {}, {});
  function.setPrivate();
  if (node)
    function->setLoc(node);
  Captures captures(function.front(), caller);
  Target own = target;
  own.lanes = getLanes(step, target);
  Emitter e(caller.getContext(), own, &captures);
  e.setInsertionPointToStart(&function.front());
  std::function<void(Steps &)> emitInline = [&](Steps &steps) {
    for (Step &inner : steps)
      if (auto *team = inner.getIf<Team>())
        emitTeam(e, *team);
      else if (needsOwnFunction(inner, target))
        emitCall(e, inner);
      else
        emitStep(e, inner, emitInline);
  };
  emitStep(e, step, emitInline);
  if (function.front().empty())
    return function.erase();
  func::ReturnOp::create(e);
  function.setType(e.getFunctionType(function.front().getArgumentTypes(), {}));
  // Only now, since the functions that it calls have taken numbers too.
  if (const Group *group = step.getIf<Group>();
      group && group->clock && target.isMicrocontroller) {
    function.setName(llvm::formatv("{0}{1}.{2}", kLayerPrefix,
                                   group->clock.layout.offset.getStatic(),
                                   kernels++)
                         .str());
  } else {
    function.setName("kernel" + std::to_string(kernels));
    function = share(function);
  }
  auto call = [&] {
    func::CallOp::create(caller, function, captures.operands);
  };
  keepsSubnormals(step) ? withSubnormals(caller, call) : call();
}

void CpuEmitter::emitTimedCall(Emitter &caller, Step &step) {
  if (target.isMicrocontroller)
    return emitCall(caller, step);
  Type word = caller.getI64Type();
  auto readClock = [&] {
    return Integer(caller,
                   callIntrinsic(caller, "llvm.readcyclecounter", word));
  };
  const Integer start = readClock();
  emitCall(caller, step);
  const Integer ticks = readClock() - start;
  Value total = caller.getAddress(std::get<Group>(step).clock);
  caller.storeTo(total, ticks + caller.loadFrom(total, word));
}

/// LLVM's time grows faster than the size of a function, so a step with very
/// many kernels is taken apart. The symbols that it defines stay in the caller.
static bool staysInCaller(Step &step) {
  constexpr int64_t kMostKernels = 64;
  int64_t count = 0;
  step.walk([&](Step &inner) { count += inner.getIf<Kernel>() != nullptr; });
  return (count > kMostKernels && !step.getIf<Channels>()) ||
         (step.getIf<Loop>() && step.getIf<Loop>()->runsLayers) ||
         step.exportsSymbol();
}

void CpuEmitter::emitCalls(Emitter &caller, Steps &steps) {
  auto emitBody = [&](Steps &body) { emitCalls(caller, body); };
  for (Step &step : steps)
    if (auto *team = step.getIf<Team>())
      emitTeam(caller, *team);
    else if (step.getIf<Group>() && step.getIf<Group>()->clock)
      emitTimedCall(caller, step);
    else if (step.isTransparent() || staysInCaller(step))
      emitStep(caller, step, emitBody);
    else
      emitCall(caller, step);
}

} // namespace rnnc
