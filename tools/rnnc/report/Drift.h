// How far narrow weights take a model's outputs from those of float32, in all
// and along a sequence.

#ifndef RNNC_TOOLS_RNNC_REPORT_DRIFT_H
#define RNNC_TOOLS_RNNC_REPORT_DRIFT_H

#include "tools/rnnc/Precision.h"

namespace rnnc {

/// Sequences that each start afresh, without results. One may hold a series of
/// calls.
using Trials = std::vector<DataSet>;

struct Drift {
  /// Runs both models, and adds to the members. In a model without state, time
  /// is an axis that goes with the `steps` of a recurrence.
  Error measure(const Executable &narrow, const Executable &wide,
                const Trials &trials, ArrayRef<Extent> steps);

  PrecisionReport totals;
  /// A stretch of time, in the output that is worst overall.
  struct Point {
    int64_t end;
    double typical, largest;
  };
  /// Empty if no output has a time axis.
  std::vector<Point> curve = {};
};

/// For a model with state, one series of calls that starts from `NAME_reset`.
/// For any other, so many examples. Each call has these extents.
Expected<Trials> makeRandomTrials(func::FuncOp model, ArrayRef<int64_t> extents,
                                  int64_t calls);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_REPORT_DRIFT_H
