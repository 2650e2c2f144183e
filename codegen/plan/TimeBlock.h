// Decides where the hoisted products of a scan run.

#ifndef RNNC_CODEGEN_PLAN_TIMEBLOCK_H
#define RNNC_CODEGEN_PLAN_TIMEBLOCK_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// Some steps whose input products run as one matrix product, which loads each
/// weight once for several rows. Blocks keep the workspace from growing with
/// the length of the sequence.
struct TimeBlock {
  Extent steps;
  /// The sequences that run side by side, and the rows that a block aims for.
  Extent batch;
  int64_t rows;

  /// Whether the kernel's hoisted products are to run by blocks.
  bool includes(const Kernel &kernel) const;
  /// A bound on `steps * batch` that never shrinks as an extent grows.
  Extent getRows(const Extent &totalSteps) const;
};

/// Gives no block where the products are better joined to the recurrent ones.
std::optional<TimeBlock> chooseTimeBlock(ArrayRef<Kernel *> cell,
                                         const Extent &totalSteps,
                                         const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_TIMEBLOCK_H
