// Runs stacked layers at once, each a block of steps behind the one below.

#ifndef RNNC_CODEGEN_SCHEDULE_THREADS_WAVEFRONT_H
#define RNNC_CODEGEN_SCHEDULE_THREADS_WAVEFRONT_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// The steps, for a team, that run consecutive scans in `parts` parts, each of
/// one or more whole scans, in waves of at least `leastSteps`:
///
///   thread 0:  first[0..48]  first[48..96]   first[96..144]
///   thread 1:                second[0..48]   second[48..96]  second[96..144]
///
/// Gives nothing unless all run forwards for the same number of steps, and each
/// step reads of the scans below only what they write at that step.
std::optional<Steps> makeWavefront(Plan &plan, MutableArrayRef<Step> scans,
                                   unsigned parts, int64_t leastSteps);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_THREADS_WAVEFRONT_H
