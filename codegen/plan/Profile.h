// Marks the steps of a plan whose time `rnnc bench` reports.

#ifndef RNNC_CODEGEN_PLAN_PROFILE_H
#define RNNC_CODEGEN_PLAN_PROFILE_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// Wraps each step that will be a function of its own in a group with a clock,
/// so that the steps that later rewrites add to it count with it. It also fills
/// in `Plan::timedLayers`, in the order in which they run. Where data can end a
/// loop early, the multiply-adds are the most that it may do.
void addClocks(Plan &plan);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_PROFILE_H
