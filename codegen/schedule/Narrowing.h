// Gives the products of a plan f16 or int8 weights.

#ifndef RNNC_CODEGEN_SCHEDULE_NARROWING_H
#define RNNC_CODEGEN_SCHEDULE_NARROWING_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

namespace rnnc {

/// Halves are widened as they are loaded. For int8, a step before the kernel
/// rounds each row of the other factor too, on a scale of its own:
///
///   sum(x * W)   =>   q, s = quantize(x); sum(q * bytes) * s * scales
///
/// Uneven columns are balanced first; see `passes/Balancing.h`. Fails if
/// external weights need that, and their blob cannot hold it.
LogicalResult narrowWeights(Plan &plan, const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_NARROWING_H
