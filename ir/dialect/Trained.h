// Which constants are trained weights, and so may be narrowed by --weights.
//
// The tensors of the model's file have the mark `rnn.trained`, and folding
// hands it on. What rnnc makes itself, such as the table of a transform, has
// none. On the weights of a layer that the user keeps wide, the mark has a
// value: the fewest bits to which they may be narrowed.

#ifndef RNNC_IR_DIALECT_TRAINED_H
#define RNNC_IR_DIALECT_TRAINED_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// Marks the constant under any views. Any other array is left as it is.
void markTrained(Value array, unsigned leastBits = 0);

/// A copy of the constant without the mark, so that it is never narrowed. Other
/// readers of the constant are not affected.
Value keepExact(OpBuilder &builder, Value array);

/// Whether the array is a marked constant or a view of one.
bool hasTrainedMark(Value array);

/// The value of the array's mark, or 0 if it has none.
unsigned getLeastBits(Value array);

/// Whether it has the mark and holds floats that may be narrowed. Whole numbers
/// are codes, counts or a mask of ones, whose products are meant to be exact.
/// The exception is a binary network, whose weights are +1, -1 and perhaps 0.
bool holdsTrainedWeights(Value array);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_TRAINED_H
