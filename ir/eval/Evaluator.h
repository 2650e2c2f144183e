// Runs a model plainly and in float64: the reference for compiled code.

#ifndef RNNC_IR_EVAL_EVALUATOR_H
#define RNNC_IR_EVAL_EVALUATOR_H

#include "ir/eval/HostTensor.h"

#include "llvm/Support/Error.h"

namespace rnnc {

/// The port of each argument, and of each result, by `Port::index`.
SmallVector<Port, 0> getArgumentPorts(const Interface &interface);
SmallVector<Port, 0> getResultPorts(const Interface &interface);

/// Takes one tensor for each argument of the function, state included, and
/// gives one for each result. Float results are `Float64`; the others have the
/// interface's type. Symbols get their values from the arguments' shapes and
/// from `rnn.bind`. A bad index, sequence length or extent is an error.
/// `isLast` makes the call of a stream a flush, if it has that.
llvm::Expected<std::vector<HostTensor>> evaluate(func::FuncOp model,
                                                 ArrayRef<HostTensor> arguments,
                                                 uint64_t seed = 0,
                                                 bool isLast = false);

} // namespace rnnc

#endif // RNNC_IR_EVAL_EVALUATOR_H
