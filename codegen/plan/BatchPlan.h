// The plan of `NAME_step_batch`.

#ifndef RNNC_CODEGEN_PLAN_BATCHPLAN_H
#define RNNC_CODEGEN_PLAN_BATCHPLAN_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// The plan of a model that `batch-streams` has rewritten. The states of all
/// streams lie side by side in the workspace, so that kernels see plain arrays.
struct BatchPlan : Plan {
  /// Takes the place of `allocateBuffers`. `single` is the interface of the
  /// model as it was, which this plan's becomes, with the streams as a last
  /// dim.
  void allocateWithStates(const Interface &single);

  /// For each stream in turn, these copy its `NAME_state` in, and back out.
  Loop loadStates, storeStates;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_BATCHPLAN_H
