// Keeps the sizes of a plan within what its target can count and address.

#ifndef RNNC_CODEGEN_PLAN_LIMITS_H
#define RNNC_CODEGEN_PLAN_LIMITS_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// Visits what the steps compute in the index width, and the size of no buffer
/// vouches for: the turns of a loop, the terms of a sum over a broadcast, the
/// operands of a comparison. Each mentions only the model's own symbols.
void forEachCount(Plan &plan, function_ref<void(const Extent &)> visit);

/// Refuses an allocated plan that no call could run. Sizes that grow with a dim
/// count at their least here, and each call checks its own.
LogicalResult checkLimits(Plan &plan, const Target &target);

/// Refuses constants of so many bytes in all, if the target cannot address them
/// or, unless they are external, its linkers cannot place them.
LogicalResult checkConstantBytes(int64_t bytes, bool areExternal,
                                 const Target &target, Location location);

/// The bytes of the constants that the steps read, before they are packed.
int64_t countConstantBytes(const Plan &plan);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_LIMITS_H
