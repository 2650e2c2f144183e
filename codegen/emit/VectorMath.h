// The bodies of maps as vector code that calls no library.

#ifndef RNNC_CODEGEN_EMIT_VECTORMATH_H
#define RNNC_CODEGEN_EMIT_VECTORMATH_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Computes the kernel's maps from its inputs and sums, among `values`, which
/// have `width` lanes. `own` may give a target's own form of an operation that
/// has one operand, which need not keep subnormal numbers.
void emitMaps(Emitter &e, const Kernel &kernel, MutableArrayRef<Value> values,
              int64_t width,
              function_ref<Value(Operation *, Value)> own = nullptr);

/// Whether the sigmoid only scales other values of its stage, by itself or as
/// its complement, and nothing magnifies the error of a small product.
bool isGate(SigmoidOp sigmoid);

/// Turns the bits of halves into floats.
Value widenHalves(Emitter &e, Value halves);

/// Expands the `math` operations that `emitMaps` leaves, such as `erf` and
/// `log`, into arithmetic.
LogicalResult expandMathFunctions(ModuleOp module);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_VECTORMATH_H
