// What the scalar operations in a map compute.

#ifndef RNNC_IR_EVAL_HOSTSCALAR_H
#define RNNC_IR_EVAL_HOSTSCALAR_H

#include "ir/eval/Element.h"

#include <functional>

namespace rnnc {

/// Takes the operands in order, and ignores those that the operation lacks.
using ScalarFunction = std::function<Element(Element, Element, Element)>;

/// Empty for an operation that maps do not use. Where the IR leaves a result
/// undefined, as in a division by zero, the function gives some value.
ScalarFunction getScalarFunction(Operation *op, Precision precision);

/// Combines two floats, or two integers modulo 2^64.
Element combine(Combiner combiner, bool areFloats, Element x, Element y);

/// The element that a float or integer attribute holds.
Element toElement(Attribute scalar);

} // namespace rnnc

#endif // RNNC_IR_EVAL_HOSTSCALAR_H
