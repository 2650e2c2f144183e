// Which constants are trained weights, and so may be narrowed by --weights.
//
// The tensors of the model's file have the mark `rnn.trained`, and folding
// hands it on. What rnnc makes itself, such as the table of a transform, has
// none.

#ifndef RNNC_IR_DIALECT_TRAINED_H
#define RNNC_IR_DIALECT_TRAINED_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// Marks the constant under any views. Any other array is left as it is.
void markTrained(Value array);

/// A copy of the constant without the mark, so that it is never narrowed. Other
/// readers of the constant are not affected.
Value keepExact(OpBuilder &builder, Value array);

/// Whether the array is a marked constant or a view of one.
bool hasTrainedMark(Value array);

/// Whether it has the mark and holds floats that can be weights. Whole numbers
/// are codes, counts or a mask of ones, whose products are meant to be exact.
/// The exception is a binary network, whose weights are +1, -1 and perhaps 0.
bool holdsTrainedWeights(Value array);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_TRAINED_H
