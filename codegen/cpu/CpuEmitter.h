// Emits the steps of a plan as functions for a CPU.

#ifndef RNNC_CODEGEN_CPU_CPUEMITTER_H
#define RNNC_CODEGEN_CPU_CPUEMITTER_H

#include "codegen/emit/ModuleEmitter.h"

namespace rnnc {

void emitQuantize(Emitter &e, const Quantize &row);

class CpuEmitter : public ModuleEmitter {
public:
  using ModuleEmitter::ModuleEmitter;

  /// Emits each step as a function of its own and calls it. Arrays and extents
  /// are arguments, so steps that differ only in those share a function.
  void emitCalls(Emitter &caller, Steps &steps) override;

private:
  void emitCall(Emitter &caller, Step &step);
  void emitTimedCall(Emitter &caller, Step &step);
  func::FuncOp share(func::FuncOp function);
  // TeamEmitter.cpp
  void emitTeam(Emitter &caller, Team &team);

  DenseMap<llvm::hash_code, SmallVector<func::FuncOp, 1>> functions;
  unsigned kernels = 0;
  /// The node whose step is being emitted, if that is known.
  LocationAttr node = {};
};

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_CPUEMITTER_H
