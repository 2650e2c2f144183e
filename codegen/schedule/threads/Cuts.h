// Cuts kernels, and whole scans, into parts that can run at once.

#ifndef RNNC_CODEGEN_SCHEDULE_THREADS_CUTS_H
#define RNNC_CODEGEN_SCHEDULE_THREADS_CUTS_H

#include "codegen/plan/Plan.h"
#include "passes/WeightType.h"

namespace rnnc {

/// A range of positions along an axis.
struct Cut {
  Extent start, size;
};

/// Cuts an extent into at most `parts` ranges. A fixed extent is cut at
/// multiples of `grain`. For any other, `lets` receives steps that define
/// symbols, so that parts can have the same code.
SmallVector<Cut, 0> cutExtent(Plan &plan, const Extent &extent, unsigned parts,
                              int64_t grain, Steps &lets);

/// The steps, for a team, that run a kernel in at most `parts` slices along one
/// of its axes. Sums are never split, so no slice needs another.
Steps cutKernel(Plan &plan, Kernel &kernel, unsigned axis, unsigned parts,
                const Target &target, WeightType weights);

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

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_THREADS_CUTS_H
