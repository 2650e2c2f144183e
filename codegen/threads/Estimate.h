// The cost model that decides how work is shared among threads.

#ifndef RNNC_CODEGEN_THREADS_ESTIMATE_H
#define RNNC_CODEGEN_THREADS_ESTIMATE_H

#include "codegen/plan/Plan.h"
#include "passes/WeightType.h"

namespace rnnc {

/// Cycles to hand a team its task and to see it leave, and cycles for all its
/// threads to learn that a phase is over. Both are for two threads.
constexpr double kTeamCycles = 2500, kPhaseCycles = 700;
/// Bytes a cycle that one core can read of what another has just written.
constexpr double kHandoverRate = 8;
/// Sharing must save this part of the time, since it takes more cores.
constexpr double kLeastSaving = 0.15;

/// Estimates the cycles from the start of a step to its end, roughly: unlike
/// the cost model of a kernel, it knows nothing of tiles.
class Estimate {
public:
  /// Takes every run-time extent to be `typical`, but for lengths of scans.
  Estimate(Steps &model, const Target &target, WeightType weights,
           int64_t typical);

  double getCycles(Step &step);
  double getCycles(Steps &steps);
  int64_t evaluate(const Extent &extent) const;

  const Target &target;
  const WeightType weights;

private:
  void findLengths(Steps &steps);
  double getCycles(Kernel &kernel) const;
  double getCycles(Phase &phase);
  double countWrittenBytes(Step &step) const;

  const int64_t typical;
  llvm::StringMap<int64_t> values;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_THREADS_ESTIMATE_H
