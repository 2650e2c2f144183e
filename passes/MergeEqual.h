// Common subexpression elimination that stays linear.

#ifndef RNNC_PASSES_MERGEEQUAL_H
#define RNNC_PASSES_MERGEEQUAL_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// Runs MLIR's CSE. That hashes an operation without its regions, and so would
/// compare each of many branches on one condition with all the others.
void mergeEqualOperations(func::FuncOp model);

} // namespace rnnc

#endif // RNNC_PASSES_MERGEEQUAL_H
