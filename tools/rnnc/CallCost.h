// How long a call takes, or on a microcontroller, how much work it is.

#ifndef RNNC_TOOLS_RNNC_CALLCOST_H
#define RNNC_TOOLS_RNNC_CALLCOST_H

#include "passes/stream/Rhythm.h"
#include "tools/rnnc/Executable.h"

namespace rnnc {

enum class CostUnit : uint8_t { Nanoseconds, Cycles, Instructions };

std::string formatTime(double nanoseconds);

struct Timing {
  /// Nanoseconds a call, in the middle round and in the quickest.
  double median = 0, best = 0;
  uint64_t calls = 0;
  /// The fewest ticks of each of `CompiledModel::layers`, which a busy machine
  /// disturbs least.
  SmallVector<double> ticks = {};
};

struct CallCost {
  /// Counts instructions where the runner can, and otherwise takes the time.
  /// With `streams`, the call is `NAME_step_batch` for so many copies of the
  /// arguments.
  static Expected<CallCost> measure(const Executable &executable,
                                    const Tensors &arguments, double seconds,
                                    StringRef task, size_t streams = 0);

  /// The most telling of its figures, and what that counts.
  double getFigure() const;
  CostUnit getUnit() const;

  std::optional<CallCount> count = {};
  /// Holds if there is no count.
  Timing timing = {};
};

/// Runs a stream on its arguments until its next call is one of the busiest,
/// and leaves that call's state in them. Gives the number of calls after which
/// the work repeats.
Expected<int64_t> advanceToBusiestCall(const Executable &executable,
                                       const Rhythm &rhythm,
                                       Tensors &arguments);
/// Says what a figure means if that number is above 1.
std::string describeUnevenCalls(int64_t period, bool isCounted);

/// Where a time was taken, as in `on znver4, with 2 threads`.
std::string describePlace(const Executable &executable);

/// The value of an extent in a call that has these dims.
int64_t evaluateAt(Extent value, const Interface &interface,
                   ArrayRef<int64_t> extents);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CALLCOST_H
