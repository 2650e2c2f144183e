// The bodies of maps as vector code that calls no library.

#ifndef RNNC_CODEGEN_EMIT_VECTORMATH_H
#define RNNC_CODEGEN_EMIT_VECTORMATH_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Applies the map's body to vectors.
Value emitMap(Emitter &e, MapOp map, ArrayRef<Value> operands);

/// Turns the bits of halves into floats.
Value widenHalves(Emitter &e, Value bits);

/// Expands the `math` operations that `emitMap` leaves, such as `exp` and
/// `log`, into arithmetic.
LogicalResult expandMathFunctions(ModuleOp module);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_VECTORMATH_H
