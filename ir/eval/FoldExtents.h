// Shape arithmetic: small arrays whose elements are symbolic.

#ifndef RNNC_IR_EVAL_FOLDEXTENTS_H
#define RNNC_IR_EVAL_FOLDEXTENTS_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// The elements of the operation's result, if it is a small integer array that
/// is computed from `rnn.extents` and constants, and not yet in simplest form.
std::optional<Shape> simplifyExtents(Operation *op);

} // namespace rnnc

#endif // RNNC_IR_EVAL_FOLDEXTENTS_H
