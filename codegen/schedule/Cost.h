// How long the steps of a plan take on a CPU.

#ifndef RNNC_CODEGEN_SCHEDULE_COST_H
#define RNNC_CODEGEN_SCHEDULE_COST_H

#include "codegen/Compile.h"
#include "codegen/schedule/Guess.h"

namespace rnnc {

/// Cycles to hand a team its task and to see it leave, and cycles for all its
/// threads to learn that a phase is over. Both are for two threads.
constexpr double kTeamCycles = 2500, kPhaseCycles = 700;

/// Estimates the cycles from the start of a step to its end. A kernel costs
/// what its tiles do, in `TileCost.h`; this adds the loops, and the waits of
/// threads.
class StepCost {
public:
  StepCost(Guess guess, const CompileOptions &options)
      : guess(std::move(guess)), options(options) {}

  /// These also tell the guess what the symbols of the steps are likely to be.
  double getCycles(Step &step);
  double getCycles(Steps &steps);

  Guess guess;
  const CompileOptions &options;

private:
  double getCycles(Kernel kernel) const;
  double getCycles(Phase &phase);
  double getCycles(Scan &scan);
  double repeat(const Extent &count, const Extent &stride, double cycles) const;
  double countWrittenBytes(Step &step) const;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_COST_H
