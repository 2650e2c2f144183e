// Where a model's memory goes.

#ifndef RNNC_CODEGEN_PLAN_FOOTPRINT_H
#define RNNC_CODEGEN_PLAN_FOOTPRINT_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

namespace rnnc {

/// Adds up the buffers of each node. A dim counts at its largest.
std::vector<MemoryShare> getShares(ArrayRef<const Buffer *> buffers,
                                   const Plan &plan);

/// The buffers that are in the workspace when it is fullest.
SmallVector<const Buffer *> getFullestWorkspace(const Plan &plan);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_FOOTPRINT_H
