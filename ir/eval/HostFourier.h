// Evaluates `rnn.dft` in float64.

#ifndef RNNC_IR_EVAL_HOSTFOURIER_H
#define RNNC_IR_EVAL_HOSTFOURIER_H

#include "ir/dialect/Ops.h"
#include "ir/eval/HostArray.h"

namespace rnnc {

HostTensor runDft(DftOp op, ArrayRef<HostArray> operands, DType dtype);

} // namespace rnnc

#endif // RNNC_IR_EVAL_HOSTFOURIER_H
