// The functions that a compiled model exports.

#ifndef RNNC_CODEGEN_EMIT_ENTRYPOINTS_H
#define RNNC_CODEGEN_EMIT_ENTRYPOINTS_H

#include "codegen/emit/ModuleEmitter.h"
#include "codegen/plan/BatchPlan.h"

namespace rnnc {

/// Emits the interface that `CompiledModel` describes, and all that it calls.
void emitEntryPoints(ModuleEmitter &module, Plan &plan, StringRef name,
                     const Target &target);

/// Emits `NAME_batch_workspace_size` and `NAME_step_batch`.
void emitBatchEntryPoints(ModuleEmitter &module, BatchPlan &plan,
                          StringRef name, const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_ENTRYPOINTS_H
