// Where a model's memory goes.

#ifndef RNNC_CODEGEN_PLAN_FOOTPRINT_H
#define RNNC_CODEGEN_PLAN_FOOTPRINT_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

namespace rnnc {

/// The node that the step computes. Rewrites wrap a node's step in others,
/// which have no origin of their own.
LocationAttr findOrigin(Step &step, LocationAttr otherwise);

/// Adds up the constants of each node. Where equal ones are merged, only the
/// first counts.
std::vector<MemoryShare> getConstantShares(ArrayRef<const Buffer *> constants,
                                           bool areMerged);

/// The same for the buffers that are in the workspace when it is fullest. A dim
/// counts at its bound, or else at its value in `samples`, if those are given.
std::vector<MemoryShare> getWorkspaceShares(Plan &plan,
                                            ArrayRef<int64_t> samples);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_FOOTPRINT_H
