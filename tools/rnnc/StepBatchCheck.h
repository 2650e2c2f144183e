// Checks `NAME_step_batch` against `NAME_step`, which `verify` checks in turn
// against the evaluator or the recorded data.

#ifndef RNNC_TOOLS_RNNC_STEPBATCHCHECK_H
#define RNNC_TOOLS_RNNC_STEPBATCHCHECK_H

#include "tools/rnnc/Checker.h"
#include "tools/rnnc/RandomInputs.h"

namespace rnnc {

class StepBatchCheck {
public:
  /// Studies the function, and keeps no reference to it.
  StepBatchCheck(func::FuncOp model, uint64_t seed);

  /// Advances batches of several sizes. Each stream has random inputs and a
  /// state of its own.
  Outcome run(const Executable &executable, double tolerance);

private:
  /// The arguments of a stream's next call, and what `NAME_step` gives for
  /// them.
  struct Stream {
    Tensors arguments, results;
  };

  Expected<Stream> makeStream(const Executable &executable, int64_t calls,
                              std::optional<int64_t> integers);
  Expected<std::vector<Stream>> makeStreams(const Executable &executable,
                                            int64_t count);

  RandomInputs random;
  SmallVector<int64_t> extents;
  uint64_t seed;
  bool draws;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_STEPBATCHCHECK_H
