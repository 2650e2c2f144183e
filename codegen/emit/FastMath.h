// The float32 functions that cells spend their time in. Each is accurate to a
// few units in the last place, and keeps a NaN.

#ifndef RNNC_CODEGEN_EMIT_FASTMATH_H
#define RNNC_CODEGEN_EMIT_FASTMATH_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// The value `factor * above / below`, before the division. A null factor is 1.
struct Quotient {
  Real above, below;
  Value factor = {};

  Real divide() const;
};

/// Exactly 1 in size from 8 on.
Quotient emitFastTanh(Emitter &e, Real x);

/// A sigmoid that is exactly 0 below -16.5 and exactly 1 from 17 on, so it is
/// accurate only absolutely.
Quotient emitGate(Emitter &e, Real x);

/// The product of those two, with one division. Nothing in it can overflow.
Real multiplyQuotients(const Quotient &gate, const Quotient &tanh);

/// A result that is subnormal may be 0.
Real emitFastExp(Emitter &e, Real x);

/// ln(1 + y), for a `y` from 0 to 1.
Real emitLog1pOfFraction(Emitter &e, Real y);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_FASTMATH_H
