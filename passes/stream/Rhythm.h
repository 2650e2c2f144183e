// How the work of a stream varies from call to call. After a stride or a late
// start, a layer has frames to compute only in some calls.

#ifndef RNNC_PASSES_STREAM_RHYTHM_H
#define RNNC_PASSES_STREAM_RHYTHM_H

#include "ir/extent/Extent.h"

namespace rnnc {

struct Rhythm {
  struct Peak {
    /// How many calls come between a reset and one of the busiest.
    int64_t earlierCalls = 0;
    /// After how many calls their work repeats; 1 if all do the same.
    int64_t period = 1;
  };
  /// For calls of so many steps each.
  Peak findPeak(int64_t steps) const;

  /// For each rate in the model, the frames that `kLength` steps have given.
  SmallVector<Extent> counts;
};

} // namespace rnnc

#endif // RNNC_PASSES_STREAM_RHYTHM_H
