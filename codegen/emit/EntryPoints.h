// The functions that a compiled model exports.

#ifndef RNNC_CODEGEN_EMIT_ENTRYPOINTS_H
#define RNNC_CODEGEN_EMIT_ENTRYPOINTS_H

#include "codegen/emit/ModuleEmitter.h"

namespace rnnc {

/// Emits the interface that `CompiledModel` describes, and all that it calls.
/// For the plan of a batch, that is `NAME_batch_workspace_size` and
/// `NAME_step_batch`.
void emitEntryPoints(ModuleEmitter &module, Plan &plan, StringRef name);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_ENTRYPOINTS_H
