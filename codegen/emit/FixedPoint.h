// Runs an int8 cell in integers, for cores without a float unit.
//
// Values have 16 bits before the point and 16 after. Each term of a sum
// saturates at 4,096, and anything else that is loaded, such as an LSTM's cell
// state, at 16,384. A NaN saturates like an infinity.

#ifndef RNNC_CODEGEN_EMIT_FIXEDPOINT_H
#define RNNC_CODEGEN_EMIT_FIXEDPOINT_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Whether all terms are int8, every sum and every input but the state ends in
/// tanh or a sigmoid, where saturating changes nothing, and no operation can
/// overflow.
bool suitsFixedPoint(const Kernel &kernel);

Value startFixedSum(Emitter &e, Value init);

/// `total + integers * unitScale * rowScale`. The total may be null, and the
/// row's scale is a power of two.
Value addToFixedSum(Emitter &e, Value total, Value integers, Value unitScale,
                    Value rowScale);

/// Takes the kernel's inputs as floats and its sums in fixed point, and leaves
/// its outputs as floats.
void emitMapsInFixedPoint(Emitter &e, const Kernel &kernel,
                          MutableArrayRef<Value> values);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_FIXEDPOINT_H
