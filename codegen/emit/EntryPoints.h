// The functions that a compiled model exports.

#ifndef RNNC_CODEGEN_EMIT_ENTRYPOINTS_H
#define RNNC_CODEGEN_EMIT_ENTRYPOINTS_H

#include "codegen/emit/Prologue.h"
#include "codegen/emit/WeightsEmitter.h"

namespace rnnc {

/// Emits the interface that `CompiledModel` describes, and all that it calls.
/// For the plan of a batch, that is `NAME_batch_workspace_size` and
/// `NAME_step_batch`.
void emitEntryPoints(ModuleEmitter &module, Plan &plan, StringRef name);

/// Emits one exported function.
class EntryPoint : public Emitter::Environment {
public:
  EntryPoint(ModuleEmitter &module, Plan &plan)
      : module(module), plan(plan),
        e(module.getModule().getContext(), module.target, this) {}

  void emitWorkspaceSize(const Twine &name);
  void emitOutputShapes(const Twine &name);
  void emitReset(const Twine &name);
  /// In a stream that has `NAME_flush`, the function serves both kinds of call.
  /// It then takes a boolean first, and is for `emitCaller` to export.
  void emitRun(const Twine &name);
  void emitCaller(const Twine &name, StringRef callee, bool flushes);

  Value getSymbol(StringRef) override {
    llvm_unreachable("the prologue defines every symbol of the model");
  }
  std::pair<Value, Extent> getBuffer(Buffer *buffer, const Extent &) override {
    return {locate(buffer), 0};
  }
  Value getStatus() override { return status; }

private:
  /// A range of addresses.
  struct Range {
    Integer begin, end;
  };

  /// Starts the function. Its arguments are so many pointers, and for a batch
  /// the number of streams after the first. Gives the pointers.
  SmallVector<Value> begin(const Twine &name, unsigned pointers,
                           TypeRange results, bool takesKind = false);
  Value locate(Buffer *buffer);

  /// Fails with `error` if `condition` holds, and otherwise goes on to `rest`.
  void failIf(Value condition, int error, function_ref<void()> rest);
  /// Goes on to `rest` if no pointer is `missing` and the extents are valid.
  void checkExtents(Value missing, Value inputs, function_ref<void()> rest);
  Integer never() { return e.integer(0, e.getI1Type()); }

  // Overlaps.cpp
  Range getRange(Value pointer, Value bytes);
  Range getRange(Buffer *port);
  Integer overlaps(const Range &range, size_t count);
  Value findFatalOverlap(const Range &workspaceRange);
  void stageInputs();

  // BatchEntryPoints.cpp
  void forEachState(function_ref<void(const Extent &)> body);
  void checkStates(function_ref<void()> rest);
  void copyStates(Steps &copies);

  // EntryPoints.cpp
  Value loadPorts(Value inputs, Value outputs);
  Value hasFrames();
  void emitSteps();
  void emitCheckedRun(Value inputs, Value outputs);

  ModuleEmitter &module;
  Plan &plan;
  Emitter e;
  Value status, state, context, workspace;
  /// Of a batch: the array of pointers to states, and its length.
  Value states, streams;
  Value isFlush;
  std::optional<Prologue> prologue;
  DenseMap<Buffer *, Value> ports;
  /// What the call writes, in the order in which it starts to; also in memory.
  SmallVector<Range, 0> written;
  Value writtenTable;
  /// How many of those are not outputs.
  size_t fixedRanges = 0;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_ENTRYPOINTS_H
