// What the emitters of a model's exported functions have in common.

#ifndef RNNC_CODEGEN_EMIT_ENTRYPOINT_H
#define RNNC_CODEGEN_EMIT_ENTRYPOINT_H

#include "codegen/emit/ModuleEmitter.h"
#include "codegen/emit/Prologue.h"
#include "codegen/emit/WeightsEmitter.h"

namespace rnnc {

/// Emits one exported function.
class EntryPoint : public Emitter::Environment {
public:
  EntryPoint(ModuleEmitter &module, Plan &plan)
      : module(module), plan(plan),
        e(module.getModule().getContext(), module.target, *this) {}

  void emitWorkspaceSize(const Twine &name);
  void emitOutputShapes(const Twine &name);
  void emitReset(const Twine &name);
  void emitRun(const Twine &name);
  void emitLoadWeights(const Twine &name) { module.weights->emitLoad(e, name); }
  void emitStepBatch(const Twine &name);

  Value getSymbol(StringRef) override {
    llvm_unreachable("the prologue defines every symbol of the model");
  }
  std::pair<Value, Extent> getBuffer(Buffer *buffer, const Extent &) override;
  Value getStatus() override { return status; }

private:
  /// A range of addresses, as integers.
  struct Range {
    Value begin, end;
  };

  SmallVector<Value> begin(const Twine &name, unsigned pointers,
                           TypeRange results);
  /// Inserts a `size_t` among the arguments.
  Value addCountArgument(unsigned position);
  Type getSizeType() { return e.getIntegerType(e.target.pointerBits); }

  /// Fails with `error` if `condition` holds, and otherwise goes on to `rest`.
  void failIf(Value condition, int error, function_ref<void()> rest);
  Value either(Value a, Value b) { return e.createOrFold<arith::OrIOp>(a, b); }
  Value never() { return e.integer(0, e.getI1Type()); }

  // Overlaps.cpp
  Range getRange(Value pointer, Value bytes);
  Range getRange(Buffer *port);
  Value overlaps(const Range &range, size_t count);
  Value findFatalOverlap(const Range &workspaceRange);
  void stageInputs();

  // BatchEntryPoints.cpp
  Extent countStreams() const {
    return Extent::symbol(plan.interface.dims.back().cName);
  }
  void forEachState(function_ref<void(const Extent &)> body);
  void checkStates(function_ref<void()> rest);
  void copyStates(Steps &copies);

  // EntryPoints.cpp
  Value loadPorts(Value inputs, Value outputs);
  void withWeights(function_ref<void()> rest);
  Value hasFrames();
  void emitSteps();
  void emitCheckedRun(Value inputs, Value outputs);
  void emitRunUnlessEmpty(Value inputs, Value outputs);

  ModuleEmitter &module;
  Plan &plan;
  Emitter e;
  Block *entry = nullptr;
  Value status, state, context, workspace;
  /// Of a batch: the array of pointers to states, and its length.
  Value states, streams;
  std::optional<Prologue> prologue;
  DenseMap<Buffer *, Value> ports;
  /// What the call writes, in the order in which it starts to; also in memory.
  SmallVector<Range> written;
  Value writtenTable;
  /// How many of those are not outputs.
  size_t fixedRanges = 0;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_ENTRYPOINT_H
