// The floating-point mode that a call runs in.

#ifndef RNNC_CODEGEN_EMIT_FLOATMODE_H
#define RNNC_CODEGEN_EMIT_FLOATMODE_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Emits `body` so that it rounds to nearest and traps on nothing, whatever the
/// caller has chosen, and then restores the caller's mode.
void withFixedFloatMode(Emitter &e, function_ref<void()> body);

/// Within that mode, emits `body` so that it keeps subnormal numbers. LLVM
/// moves arithmetic across a change of mode, so `body` must be the call of a
/// function.
void withSubnormals(Emitter &e, function_ref<void()> body);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_FLOATMODE_H
