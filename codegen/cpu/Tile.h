// Emits a kernel as its tiling says, for any CPU.

#ifndef RNNC_CODEGEN_CPU_TILE_H
#define RNNC_CODEGEN_CPU_TILE_H

#include "codegen/cpu/FixedKernel.h"
#include "codegen/schedule/Tiling.h"

namespace rnnc {

/// One vector of a tile, with every value of the kernel there.
struct TileSlot {
  int64_t row, vector;
  SmallVector<Value> values;
};

/// A tile of one of the kernel's strips, as the loops around it have placed it.
struct Tile : Strip {
  const Tiling &tiling;
  /// Set if floats are held as integers.
  std::optional<FixedKernel> fixed = {};
  /// Room on the stack for every sum of a tile, if some may have to wait there.
  Value parking = {};

  /// Where it starts, along each axis of the kernel.
  Shape origin = {};
  int64_t rows = 1;
  /// From this panel to the one that the loop takes next, in positions.
  Extent nextPanel = 0;

  struct Part {
    Ref ref;
    Lanes lanes;
  };
  /// The part of an array that a slot covers. The depth axes are left.
  Part locate(const Ref &ref, const TileSlot &slot) const;
  Value load(Emitter &e, const Ref &ref, const TileSlot &slot) const;
  void store(Emitter &e, const Ref &ref, const TileSlot &slot,
             Value vector) const;

  /// Moves a sum out of the registers, and gives it back. Left to LLVM, the
  /// sums of a running loop would often be spilled instead.
  void park(Emitter &e, TileSlot &slot, unsigned sum) const;
  Value fetch(Emitter &e, TileSlot &slot, unsigned sum) const;
};

/// Adds the group's terms to their sums in every slot.
void emitSums(Emitter &e, const Tile &tile, const TiledGroup &group,
              MutableArrayRef<TileSlot> slots);

/// Emits the sums, the epilogue and the stores.
void emitTile(Emitter &e, const Tile &tile);

/// Emits the loops over all the tiles.
void emitKernel(Emitter &e, const Kernel &kernel, const Tiling &tiling);

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_TILE_H
