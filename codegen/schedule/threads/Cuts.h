// Cuts kernels, and whole scans, into parts that can run at once.

#ifndef RNNC_CODEGEN_SCHEDULE_THREADS_CUTS_H
#define RNNC_CODEGEN_SCHEDULE_THREADS_CUTS_H

#include "codegen/plan/Plan.h"
#include "passes/WeightType.h"

namespace rnnc {

/// Leaves a kernel, a transform or `Channels` only `size` positions along one
/// axis.
void narrowStep(Step &step, unsigned axis, const Extent &start,
                const Extent &size);

/// The steps, for a team, that run a kernel in at most `parts` slices along one
/// of its axes. Sums are never split, so no slice needs another.
Steps cutKernel(Plan &plan, Kernel &kernel, unsigned axis, unsigned parts,
                const Target &target, WeightType weights);

/// The same for `Channels`, whose slices need not wait between their steps.
Steps cutChannels(Plan &plan, const Step &channels, unsigned axis,
                  unsigned parts);

/// The same for the frames of a transform.
Steps cutTransform(Plan &plan, const Step &transform, unsigned axis,
                   unsigned parts);

/// An axis of each kernel in a step, along which no position ever reads what
/// another writes: the sequences of a batch.
struct IndependentRows {
  static std::optional<IndependentRows> find(Step &step);

  /// The steps, for a team, that run all of `step` for at most `parts` ranges
  /// of rows, with no waiting in between.
  Steps cut(Plan &plan, Step &step, unsigned parts) const;

  Extent rows;
  SmallVector<unsigned> axes;
};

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

#endif // RNNC_CODEGEN_SCHEDULE_THREADS_CUTS_H
