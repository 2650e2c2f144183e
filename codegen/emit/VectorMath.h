// The bodies of maps as vector code that calls no library.

#ifndef RNNC_CODEGEN_EMIT_VECTORMATH_H
#define RNNC_CODEGEN_EMIT_VECTORMATH_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Applies the map's body to vectors. `own` may give a target's own form of an
/// operation that has one operand, which need not keep subnormal numbers.
Value emitMap(Emitter &e, MapOp map, ArrayRef<Value> operands,
              function_ref<Value(Operation *, Value)> own = nullptr);

/// Turns the bits of halves into floats.
Value widenHalves(Emitter &e, Value bits);

/// Expands the `math` operations that `emitMap` leaves, such as `exp` and
/// `log`, into arithmetic.
LogicalResult expandMathFunctions(ModuleOp module);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_VECTORMATH_H
