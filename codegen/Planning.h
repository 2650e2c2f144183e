// The way from stages to a plan that is ready to be emitted.

#ifndef RNNC_CODEGEN_PLANNING_H
#define RNNC_CODEGEN_PLANNING_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

namespace rnnc {

/// Plans the stages, and takes the plan through its rewrites: all of them, or
/// those up to and including `last`. The plan refers to the module's weights.
LogicalResult makePlan(ModuleOp stages, const CompileOptions &options,
                       Plan &plan, StringRef last = "");

} // namespace rnnc

#endif // RNNC_CODEGEN_PLANNING_H
