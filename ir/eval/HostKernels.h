// Plain loops for the operations that fill a new array.

#ifndef RNNC_IR_EVAL_HOSTKERNELS_H
#define RNNC_IR_EVAL_HOSTKERNELS_H

#include "ir/eval/HostArray.h"

#include "llvm/Support/Error.h"

namespace rnnc {

/// Runs a map, contract, reduce, concat, gather, scatter or sort. Shapes are
/// taken from `operands`, and never from the IR. `as` overrides the result's
/// type.
llvm::Expected<HostTensor> runKernel(Operation *op,
                                     ArrayRef<HostArray> operands,
                                     Precision precision,
                                     std::optional<DType> as = {});

/// Runs an lstm, gru or simple layer in float64, on the arrays that `lookup`
/// has for its operands. Its lengths must be valid.
SmallVector<HostTensor> runLayer(Operation *op,
                                 function_ref<HostArray(Value)> lookup);

} // namespace rnnc

#endif // RNNC_IR_EVAL_HOSTKERNELS_H
