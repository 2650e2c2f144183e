// How long a call takes, or on a microcontroller, how much work it is.

#ifndef RNNC_TOOLS_RNNC_CALLCOST_H
#define RNNC_TOOLS_RNNC_CALLCOST_H

#include "tools/rnnc/Executable.h"

namespace rnnc {

enum class CostUnit : uint8_t { Nanoseconds, Cycles, Instructions };

std::string formatTime(double nanoseconds);

struct Timing {
  /// Nanoseconds a call, in the middle round and in the quickest.
  double median = 0, best = 0;
  uint64_t calls = 0;
  /// The median ticks of each of `CompiledModel::layers`.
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

/// Where a time was taken, as in `on znver4, with 2 threads`.
std::string describePlace(const Executable &executable);

/// The value of an extent in a call that has these dims.
int64_t evaluateAt(Extent value, const Interface &interface,
                   ArrayRef<int64_t> extents);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CALLCOST_H
