#include "codegen/emit/ModuleEmitter.h"

#include "codegen/emit/Captures.h"
#include "codegen/emit/FloatMode.h"
#include "codegen/emit/Primitives.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace rnnc {

ModuleEmitter::ModuleEmitter(MLIRContext *context, const Target &target)
    : target(target), module(ModuleOp::create(UnknownLoc::get(context))) {
  context->loadDialect<LLVM::LLVMDialect, scf::SCFDialect,
                       vector::VectorDialect>();
}

func::FuncOp ModuleEmitter::addFunction(StringRef name, TypeRange arguments,
                                        TypeRange results) {
  auto b = OpBuilder::atBlockEnd(module->getBody());
  auto function = func::FuncOp::create(b, module->getLoc(), name,
                                       b.getFunctionType(arguments, results));
  function.addEntryBlock();
  return function;
}

Value ModuleEmitter::getAddressOf(Emitter &e, Buffer *constant) {
  LLVM::GlobalOp &global = globals[constant];
  if (!global) {
    // LLVM writes out bytes ten times as fast as floats.
    const int64_t size = constant->data.size();
    const std::string name = "constant" + std::to_string(globals.size() - 1);
    // MLIR divides by the number of a resource's elements.
    Attribute bytes = e.getStringAttr("");
    if (size)
      bytes = DenseResourceElementsAttr::get(
          RankedTensorType::get(size, e.getI8Type()), name,
          UnmanagedAsmResourceBlob::allocateWithAlign(constant->data, 1));
    auto b = OpBuilder::atBlockBegin(module->getBody());
    global = LLVM::GlobalOp::create(
        b, e.getLoc(), LLVM::LLVMArrayType::get(e.getI8Type(), size),
        /*isConstant=*/true, LLVM::Linkage::Internal, name, bytes,
        kBufferAlignment);
  }
  return LLVM::AddressOfOp::create(e, global);
}

/// Returns an earlier function with the same code, if there is one.
func::FuncOp ModuleEmitter::share(func::FuncOp function) {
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

/// How many lanes the vectors of a kernel have: all of the target's, unless it
/// sums doubles or needs what the vector unit lacks.
static unsigned chooseLanes(Step &step, const Target &target) {
  auto *kernel = step.getIf<Kernel>();
  if (!kernel)
    return target.lanes;
  bool sumsDoubles = false;
  for (const Kernel::Sum &sum : kernel->sums) {
    for (const Kernel::Term &term : sum.terms) {
      if (term.lhsScale)
        return target.lanes;
      sumsDoubles |= term.lhs.buffer->element.isF64();
    }
  }
  if (target.hasPlainVectors && (sumsDoubles || kernel->keepsSubnormals))
    return 1;
  return sumsDoubles ? llvm::divideCeil(target.lanes, 2U) : target.lanes;
}

/// A function has one floating-point mode and one width of vector.
static bool needsOwnFunction(Step &step, const Target &target) {
  return (keepsSubnormals(step) && flushesSubnormals(target)) ||
         chooseLanes(step, target) != target.lanes;
}

void ModuleEmitter::emitCall(Emitter &caller, Emitter::Environment &outer,
                             Step &step) {
  func::FuncOp function = addFunction("", {}, {});
  function.setPrivate();
  Captures captures(function.front(), caller, outer);
  Target own = target;
  own.lanes = chooseLanes(step, target);
  Emitter e(caller.getContext(), own, captures);
  e.setInsertionPointToStart(&function.front());
  std::function<void(Steps &)> emitInline = [&](Steps &steps) {
    for (Step &inner : steps)
      if (auto *team = inner.getIf<Team>())
        emitTeam(e, captures, *team);
      else if (needsOwnFunction(inner, target))
        emitCall(e, captures, inner);
      else
        emitStep(e, inner, packer, emitInline);
  };
  emitStep(e, step, packer, emitInline);
  if (function.front().empty())
    return function.erase();
  func::ReturnOp::create(e);
  // Only now, since the functions that it calls have taken numbers too.
  function.setName("kernel" + std::to_string(kernels));
  function.setType(e.getFunctionType(function.front().getArgumentTypes(), {}));
  auto call = [&] {
    func::CallOp::create(caller, share(function), captures.operands);
  };
  keepsSubnormals(step) ? withSubnormals(caller, call) : call();
}

void ModuleEmitter::emitTimedCall(Emitter &caller, Emitter::Environment &outer,
                                  Step &step) {
  Type word = caller.getI64Type();
  auto readClock = [&] {
    return callIntrinsic(caller, "llvm.readcyclecounter", word);
  };
  Value start = readClock();
  emitCall(caller, outer, step);
  Value ticks = arith::SubIOp::create(caller, readClock(), start);
  Value total = caller.advance(
      clocks, word, timedLayers.find(step.origin) - timedLayers.begin());
  caller.storeTo(total, arith::AddIOp::create(
                            caller, caller.loadFrom(total, word), ticks));
}

/// LLVM's time grows faster than the size of a function, so a step with very
/// many kernels is taken apart. The symbols that it defines stay in the caller.
static bool staysInCaller(Step &step) {
  constexpr int64_t kMostKernels = 64;
  int64_t count = 0;
  step.walk([&](Step &inner) { count += inner.getIf<Kernel>() != nullptr; });
  return count > kMostKernels || step.getIf<Let>() || step.getIf<While>();
}

void ModuleEmitter::emitCalls(Emitter &caller, Emitter::Environment &outer,
                              Steps &steps) {
  if (launcher)
    return launcher(caller, outer, steps);
  auto emitBody = [&](Steps &body) { emitCalls(caller, outer, body); };
  for (Step &step : steps)
    if (auto *team = step.getIf<Team>())
      emitTeam(caller, outer, *team);
    else if (clocks && !step.isTransparent() &&
             timedLayers.contains(step.origin))
      emitTimedCall(caller, outer, step);
    else if (step.isTransparent() || staysInCaller(step))
      emitStep(caller, step, packer, emitBody);
    else
      emitCall(caller, outer, step);
}

} // namespace rnnc
