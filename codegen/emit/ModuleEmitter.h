// Emits a plan as a module of functions and constants.

#ifndef RNNC_CODEGEN_EMIT_MODULEEMITTER_H
#define RNNC_CODEGEN_EMIT_MODULEEMITTER_H

#include "codegen/emit/Emitter.h"
#include "codegen/plan/Profile.h"
#include "codegen/schedule/Packing.h"

#include "llvm/ADT/MapVector.h"

namespace rnnc {

class WeightsEmitter;

/// Emits a step and all that it contains. `emitBody` is used for the steps
/// inside it, so that the caller decides where those go.
void emitStep(Emitter &e, Step &step, WeightPacker &packer,
              function_ref<void(Steps &)> emitBody);

/// The module refers to the bytes of the plan's constants and of this object's
/// packed weights, so it must outlive neither.
class ModuleEmitter {
public:
  ModuleEmitter(MLIRContext *context, const Target &target);

  /// Emits each step as a function of its own and calls it. Arrays and extents
  /// are arguments, so steps that differ only in those share a function.
  void emitCalls(Emitter &caller, Emitter::Environment &outer, Steps &steps);

  Value getAddressOf(Emitter &e, Buffer *constant);
  func::FuncOp addFunction(StringRef name, TypeRange arguments,
                           TypeRange results);

  ModuleOp getModule() { return *module; }
  /// The constants that the code reads.
  auto getConstants() const { return llvm::make_first_range(globals); }

  /// Set if calls read their constants from a blob.
  WeightsEmitter *weights = nullptr;
  /// For a profile: the layers to time, and the array of their totals.
  LayerWork timedLayers;
  Value clocks;

  /// For a GPU: takes the place of `emitCalls`.
  std::function<void(Emitter &, Emitter::Environment &, Steps &)> launcher;

private:
  void emitCall(Emitter &caller, Emitter::Environment &outer, Step &step);
  void emitTimedCall(Emitter &caller, Emitter::Environment &outer, Step &step);
  // TeamEmitter.cpp
  void emitTeam(Emitter &caller, Emitter::Environment &outer, Team &team);
  func::FuncOp share(func::FuncOp function);

  const Target &target;
  WeightPacker packer;
  OwningOpRef<ModuleOp> module;
  llvm::MapVector<Buffer *, LLVM::GlobalOp> globals;
  DenseMap<llvm::hash_code, SmallVector<func::FuncOp, 1>> functions;
  unsigned kernels = 0;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_MODULEEMITTER_H
