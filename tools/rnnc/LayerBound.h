// The least time in which one core of this machine could run a layer.

#ifndef RNNC_TOOLS_RNNC_LAYERBOUND_H
#define RNNC_TOOLS_RNNC_LAYERBOUND_H

#include "codegen/schedule/Work.h"
#include "tools/rnnc/PeakRate.h"

namespace rnnc {

struct LayerBound {
  /// Gives an extent's value in the call that is timed.
  using Evaluate = function_ref<int64_t(const Extent &)>;
  void add(const LayerWork &work, Evaluate evaluate, PeakRates &rates);

  double getLimit() const { return std::max(arithmetic, memory); }
  /// Which of the two sets the limit. Empty if the layer has no work.
  StringRef getName() const;

  double functions = 0, bytes = 0;
  /// Nanoseconds for the arithmetic alone, and for the bytes alone.
  double arithmetic = 0, memory = 0;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_LAYERBOUND_H
