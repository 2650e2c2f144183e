// Proves from a model's operations that an axis is a batch. No shape tells a
// batch of 32 from a sequence of 32 steps, and no trial on sample data can.

#ifndef RNNC_TOOLS_RNNC_DATA_BATCHAXES_H
#define RNNC_TOOLS_RNNC_DATA_BATCHAXES_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// `axes` has, by argument, the axis that holds examples, or nothing if all
/// examples share the argument. At least one must have an axis.
///
/// Gives the axis that holds the examples in each result, if it is certain that
/// an example's results depend neither on the other examples, nor on their
/// number, nor on its place among them.
std::optional<SmallVector<unsigned>>
proveBatchAxes(func::FuncOp model, ArrayRef<std::optional<unsigned>> axes);

/// Whether the model is recurrent, but a call makes only one step. An axis of 1
/// may then be time as well as a batch.
bool makesOneStep(func::FuncOp model);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_BATCHAXES_H
