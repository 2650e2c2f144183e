// Functions that are accurate to about the last digit of their type, for
// subnormal numbers too. They serve float64, and float32 where the faster
// approximations will not do.

#ifndef RNNC_CODEGEN_EMIT_PRECISEMATH_H
#define RNNC_CODEGEN_EMIT_PRECISEMATH_H

#include "ir/dialect/Real.h"

namespace rnnc {

/// Bounds `x` by `-most` and `most`, and lets a NaN through.
Real clampSize(Real x, double most);

Real emitExp(Real x);

/// C's `pow`. A result that the type can hold is exact.
Real emitPow(Real base, Real exponent);

/// Applies `op`, a function of one float64 such as `math.sin`, to the vector
/// `x`. Gives null for an operation that needs no approximation.
Value emitDoubleFunction(Operation *op, Real x);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_PRECISEMATH_H
