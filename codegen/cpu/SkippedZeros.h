// A NaN or an infinity times 0 is a NaN. Code that skips the zeros of pruned
// weights must not lose it. So a kernel first looks through its operands, and
// if a row of them is not finite, that row's sums start from a NaN.

#ifndef RNNC_CODEGEN_CPU_SKIPPEDZEROS_H
#define RNNC_CODEGEN_CPU_SKIPPEDZEROS_H

#include "codegen/cpu/Tile.h"

namespace rnnc {

/// An `i1` that says whether any such row exists. Null if the kernel skips no
/// zeros of floats: for integers, the row's scale carries the NaN.
Value findNonFiniteRows(Emitter &e, const Kernel &kernel, const Tiling &tiling);

/// What the group's sums start from in each row of the tile: 0 or a NaN. Empty
/// where that is always 0.
SmallVector<Value> getRowStarts(const Tile &tile, const TiledGroup &group);

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_SKIPPEDZEROS_H
