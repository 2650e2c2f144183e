// Scalar functions that both operators and recurrent cells are made of.

#ifndef RNNC_IR_DIALECT_SCALAR_H
#define RNNC_IR_DIALECT_SCALAR_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// A constant of the type of `like`, which may be a vector.
Value buildFloat(ImplicitLocOpBuilder &b, Value like, double value);
Value buildInteger(ImplicitLocOpBuilder &b, Value like, int64_t value);

/// Widens or rounds a float.
Value buildFloatCast(ImplicitLocOpBuilder &b, Value x, Type to);

/// Bounds `x`, and lets a NaN through. Either bound may be null.
Value buildClamp(ImplicitLocOpBuilder &b, Value x, Value low, Value high);

Value buildActivation(ImplicitLocOpBuilder &b, ActivationAttr activation,
                      Value x);

/// Combines two floats or signed integers, or two vectors of them.
Value buildCombiner(ImplicitLocOpBuilder &b, Combiner combiner, Value x,
                    Value y);

/// The identity of `combiner`: 0 for a sum, 1 for a product, and so on.
TypedAttr getNeutralElement(Combiner combiner, Type type);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_SCALAR_H
