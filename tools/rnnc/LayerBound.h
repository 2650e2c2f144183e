// The least time in which one core could run a layer.

#ifndef RNNC_TOOLS_RNNC_LAYERBOUND_H
#define RNNC_TOOLS_RNNC_LAYERBOUND_H

#include "codegen/schedule/Work.h"
#include "tools/rnnc/CoreRates.h"

namespace rnnc {

struct LayerBound {
  /// Gives an extent's value in the call that is timed.
  using Evaluate = function_ref<int64_t(const Extent &)>;
  void add(const LayerWork &work, Evaluate evaluate, CoreRates &rates);

  double getLimit() const {
    return overlaps ? std::max(arithmetic, memory) : arithmetic + memory;
  }
  /// Which of the two is the longer. Empty if the layer has no work.
  StringRef getName() const;

  double functions = 0, bytes = 0;
  /// The time of the arithmetic alone and of the bytes alone, in the unit of
  /// the rates.
  double arithmetic = 0, memory = 0;
  bool overlaps = true;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_LAYERBOUND_H
