// Marks the steps of a plan whose time `rnnc bench` reports.

#ifndef RNNC_CODEGEN_PLAN_PROFILE_H
#define RNNC_CODEGEN_PLAN_PROFILE_H

#include "codegen/plan/Plan.h"

#include "llvm/ADT/MapVector.h"

namespace rnnc {

/// The multiply-adds of each node that a plan computes, in the order in which
/// they run. Where data can end a loop early, they are the most that it may do.
using LayerWork = llvm::MapVector<Attribute, Extent>;

/// Wraps each step that will be a function of its own in a group with the same
/// origin, so that the steps that later rewrites add to it count with it.
LayerWork groupByLayer(Plan &plan);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_PROFILE_H
