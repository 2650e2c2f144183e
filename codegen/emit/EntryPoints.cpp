#include "codegen/emit/EntryPoints.h"

#include "codegen/emit/ContextFields.h"
#include "codegen/emit/EntryPoint.h"
#include "codegen/emit/FloatMode.h"
#include "codegen/emit/WeightsEmitter.h"
#include "runtime/rnnc_runtime.h"

namespace rnnc {

using arith::CmpIPredicate;

SmallVector<Value> EntryPoint::begin(const Twine &name, unsigned pointers,
                                     TypeRange results) {
  entry = &module
               .addFunction(name.str(),
                            SmallVector<Type>(pointers, e.getPointerType()),
                            results)
               .front();
  e.setInsertionPointToStart(entry);
  status = e.allocate(e.getI32Type());
  e.storeTo(status, e.integer(RNNC_OK, e.getI32Type()));
  return SmallVector<Value>(entry->getArguments());
}

Value EntryPoint::addCountArgument(unsigned position) {
  auto function = cast<func::FuncOp>(entry->getParentOp());
  Value count = entry->insertArgument(position, getSizeType(), e.getLoc());
  function.setType(
      e.getFunctionType(entry->getArgumentTypes(), function.getResultTypes()));
  return count;
}

void EntryPoint::failIf(Value condition, int error, function_ref<void()> rest) {
  e.branch(
      condition, [&] { e.storeTo(status, e.integer(error, e.getI32Type())); },
      rest);
}

std::pair<Value, Extent> EntryPoint::getBuffer(Buffer *buffer, const Extent &) {
  Type byte = e.getI8Type();
  switch (buffer->kind) {
  case Buffer::Kind::Constant:
    if (module.weights && context)
      return {module.weights->getAddressOf(e, context, buffer), 0};
    return {module.getAddressOf(e, buffer), 0};
  case Buffer::Kind::State:
    return {
        e.advance(state, byte, plan.interface.getStateOffsets()[buffer->index]),
        0};
  case Buffer::Kind::Workspace:
    return {e.advance(e.advance(workspace, byte,
                                prologue->getSlotOffset(e, buffer->slot)),
                      byte, buffer->offset),
            0};
  case Buffer::Kind::Pool:
    return {getField(e, context, kThreadsField), 0};
  case Buffer::Kind::Seed:
    return {e.advance(context, byte,
                      llvm::alignTo(kSeedField * e.target.pointerBits / 8, 8)),
            0};
  case Buffer::Kind::Clocks:
    return {e.loadFrom(getField(e, context, kClocksField), e.getPointerType()),
            0};
  default:
    return {ports.at(buffer), 0};
  }
}

//===----------------------------------------------------------------------===//
// The size functions and reset
//===----------------------------------------------------------------------===//

/// A model with fixed shapes has no use for its `NAME_inputs` here.
static bool needsInputs(const Plan &plan) {
  return plan.interface.dims.size() > (plan.batch ? 1 : 0) ||
         !plan.bindings.empty();
}

void EntryPoint::emitWorkspaceSize(const Twine &name) {
  Value inputs = begin(name, 1, getSizeType())[0];
  Value size = e.allocate(getSizeType());
  e.storeTo(size, e.integer(-1, getSizeType()));
  if (plan.batch)
    streams = arith::MaxUIOp::create(e, addCountArgument(1),
                                     e.integer(1, getSizeType()));
  failIf(needsInputs(plan) ? e.isNull(inputs) : never(), RNNC_ERROR_NULL, [&] {
    prologue.emplace(e, plan, inputs, streams);
    e.branch(prologue->isValid, [&] {
      e.storeTo(size, e.resize(prologue->workspaceBytes, getSizeType()));
    });
  });
  func::ReturnOp::create(e, e.loadFrom(size, getSizeType()));
}

void EntryPoint::emitOutputShapes(const Twine &name) {
  SmallVector<Value> arguments = begin(name, 2, e.getI32Type());
  Value missing = needsInputs(plan) ? e.isNull(arguments[0]) : never();
  auto writeShapes = [&] {
    int64_t field = 0;
    auto write = [&](const Extent &extent) {
      Value value = e.resize(e.emit(extent), getSizeType());
      e.storeTo(getField(e, arguments[1], field++), value);
    };
    for (const Port &port : plan.interface.outputs) {
      write(static_cast<int64_t>(port.shape.size()));
      for (size_t axis = 0; axis < RNNC_MAX_RANK; ++axis)
        write(axis < port.shape.size() ? port.shape[axis] : 0);
    }
  };
  failIf(either(missing, e.isNull(arguments[1])), RNNC_ERROR_NULL, [&] {
    prologue.emplace(e, plan, arguments[0]);
    e.branch(prologue->isValid, writeShapes,
             [&] { e.fail(RNNC_ERROR_EXTENT); });
  });
  func::ReturnOp::create(e, e.loadFrom(status, e.getI32Type()));
}

void EntryPoint::emitReset(const Twine &name) {
  state = begin(name, 1, {})[0];
  failIf(e.isNull(state), RNNC_ERROR_NULL,
         [&] { module.emitCalls(e, *this, plan.reset); });
  func::ReturnOp::create(e);
}

//===----------------------------------------------------------------------===//
// The run
//===----------------------------------------------------------------------===//

/// Reads the pointers to the arrays, and returns whether one is missing.
Value EntryPoint::loadPorts(Value inputs, Value outputs) {
  Value missing = never();
  for (Buffer *port : llvm::concat<Buffer *>(plan.inputs, plan.outputs)) {
    Value object = port->kind == Buffer::Kind::Input ? inputs : outputs;
    Value pointer = ports[port] =
        e.loadFrom(getField(e, object, port->index), e.getPointerType());
    Value bytes = e.emit(port->getBytes());
    Value isNeeded = e.compare(CmpIPredicate::ne, bytes, e.emit(0));
    missing =
        either(missing, arith::AndIOp::create(e, isNeeded, e.isNull(pointer)));
  }
  return missing;
}

void EntryPoint::withWeights(function_ref<void()> rest) {
  if (!module.weights)
    return rest();
  e.storeTo(status, module.weights->check(e, context));
  e.branch(e.hasNotFailed(), rest);
}

/// Whether the call is no stream's empty chunk; null if it cannot be one.
Value EntryPoint::hasFrames() {
  for (const Dim &dim : plan.interface.dims)
    if (dim.min == 0)
      return e.compare(CmpIPredicate::ne, e.emit(Extent::symbol(dim.cName)),
                       e.emit(0));
  return {};
}

/// The model's steps take every dim to be at least 1, so an empty chunk has
/// steps of its own.
void EntryPoint::emitSteps() {
  auto advance = [&] {
    withFixedFloatMode(e, [&] { module.emitCalls(e, *this, plan.steps); });
    e.branch(e.hasNotFailed(), [&] {
      module.emitCalls(e, *this, plan.commit);
      if (plan.batch)
        copyStates(plan.batch->storeStates);
    });
  };
  if (plan.emptyChunk.empty())
    return advance();
  e.branch(hasFrames(), advance, [&] {
    withFixedFloatMode(e, [&] { module.emitCalls(e, *this, plan.emptyChunk); });
  });
}

void EntryPoint::emitCheckedRun(Value inputs, Value outputs) {
  Value given =
      e.loadFrom(getField(e, context, kWorkspaceField), e.getPointerType());
  Value size =
      e.loadFrom(getField(e, context, kWorkspaceSizeField), getSizeType());
  Value needed = e.resize(prologue->workspaceBytes, getSizeType());
  Value tooSmall =
      either(e.isNull(given), e.compare(CmpIPredicate::ult, size, needed));

  auto run = [&] {
    Value address = LLVM::PtrToIntOp::create(e, getSizeType(), given);
    Value gap = arith::SubIOp::create(e, e.integer(0, getSizeType()), address);
    gap = arith::AndIOp::create(e, gap,
                                e.integer(kBufferAlignment - 1, getSizeType()));
    workspace = e.advance(given, e.getI8Type(), gap);
    stageInputs();
    if (plan.batch)
      copyStates(plan.batch->loadStates);
    emitSteps();
  };
  failIf(tooSmall, RNNC_ERROR_WORKSPACE, [&] {
    failIf(loadPorts(inputs, outputs), RNNC_ERROR_NULL, [&] {
      failIf(findFatalOverlap(getRange(given, needed)), RNNC_ERROR_OVERLAP,
             [&] { checkStates([&] { withWeights(run); }); });
    });
  });
}

/// Where every output has a time axis, an empty chunk has nothing to write.
void EntryPoint::emitRunUnlessEmpty(Value inputs, Value outputs) {
  const Value isNeeded = plan.emptyChunk.empty() ? hasFrames() : Value();
  if (!isNeeded)
    return emitCheckedRun(inputs, outputs);
  e.branch(isNeeded, [&] { emitCheckedRun(inputs, outputs); });
}

void EntryPoint::emitRun(const Twine &name) {
  const bool stateful = !plan.interface.states.empty();
  SmallVector<Value> arguments = begin(name, 3 + stateful, e.getI32Type());
  Value missing = never();
  for (Value argument : arguments)
    missing = either(missing, e.isNull(argument));
  state = stateful ? arguments.front() : Value();
  context = arguments.back();
  Value inputs = arguments[stateful], outputs = arguments[stateful + 1];

  failIf(missing, RNNC_ERROR_NULL, [&] {
    prologue.emplace(e, plan, inputs);
    e.branch(
        prologue->isValid, [&] { emitRunUnlessEmpty(inputs, outputs); },
        [&] { e.fail(RNNC_ERROR_EXTENT); });
  });
  func::ReturnOp::create(e, e.loadFrom(status, e.getI32Type()));
}

void emitEntryPoints(ModuleEmitter &module, Plan &plan, StringRef name) {
  if (plan.batch) {
    EntryPoint(module, plan).emitWorkspaceSize(name + "_batch_workspace_size");
    EntryPoint(module, plan).emitStepBatch(name + "_step_batch");
    return;
  }
  const bool stateful = !plan.interface.states.empty();
  EntryPoint(module, plan).emitWorkspaceSize(name + "_workspace_size");
  EntryPoint(module, plan).emitOutputShapes(name + "_output_shapes");
  if (stateful)
    EntryPoint(module, plan).emitReset(name + "_reset");
  EntryPoint(module, plan).emitRun(name + (stateful ? "_step" : "_run"));
  if (module.weights)
    EntryPoint(module, plan).emitLoadWeights(name + "_load_weights");
}

} // namespace rnnc
