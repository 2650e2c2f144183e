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

/// The same array, as one that is never narrowed. Its other readers keep the
/// mark.
Value keepExact(OpBuilder &builder, Value array);

/// Whether the array is a marked constant or a view of one.
bool hasTrainedMark(Value array);

/// Whether it has the mark and holds floats that can be weights. Whole numbers
/// beyond 1 are codes or counts, which rounding would turn into others.
bool holdsTrainedWeights(Value array);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_TRAINED_H
