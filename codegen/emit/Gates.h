// Finds the sigmoids that need to be accurate only absolutely.

#ifndef RNNC_CODEGEN_EMIT_GATES_H
#define RNNC_CODEGEN_EMIT_GATES_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// Whether the sigmoid only scales other values of its stage, by itself or as
/// its complement, and nothing magnifies the error of a small product.
bool isGate(SigmoidOp sigmoid);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_GATES_H
