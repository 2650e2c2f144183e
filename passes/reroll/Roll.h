// Replaces the steps of an unrolled loop with a scan.

#ifndef RNNC_PASSES_REROLL_ROLL_H
#define RNNC_PASSES_REROLL_ROLL_H

#include "passes/reroll/Step.h"

namespace rnnc::reroll {

/// `steps` are in the order in which they run, and share no operation. On
/// success their operations are erased; other operations may be left dead.
/// Returns 0, or changes nothing and returns how many steps at the front must
/// stay outside, because the scan's own operands are computed from them.
size_t roll(const Cell &cell, ArrayRef<Step> steps, ArrayRef<Start> starts);

/// Reads the outputs of rolled steps in runs. It may leave `concat` dead.
///
///   concat(a, y[0], y[1], y[2])   =>   concat(a, y[0:3])
void joinOutputs(ConcatOp concat);

} // namespace rnnc::reroll

#endif // RNNC_PASSES_REROLL_ROLL_H
