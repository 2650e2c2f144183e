// Looks for unrolled loops.

#ifndef RNNC_PASSES_REROLL_SEARCH_H
#define RNNC_PASSES_REROLL_SEARCH_H

#include "ir/dialect/Ops.h"

namespace rnnc::reroll {

/// Sweeps the block once, from its end, and rolls the chains that it finds.
/// Views must be composed and equal values merged. Returns the number of scans
/// made, after which a further sweep may find chains that read them.
unsigned rollChains(Block &block);

} // namespace rnnc::reroll

#endif // RNNC_PASSES_REROLL_SEARCH_H
