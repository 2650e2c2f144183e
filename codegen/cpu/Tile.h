// Emits a kernel as its tiling says, for any CPU.

#ifndef RNNC_CODEGEN_CPU_TILE_H
#define RNNC_CODEGEN_CPU_TILE_H

#include "codegen/emit/Emitter.h"
#include "codegen/schedule/Tiling.h"

namespace rnnc {

/// One vector of a tile, with every value of the kernel there.
struct TileSlot {
  int64_t row, vector;
  SmallVector<Value> values;
};

/// A tile of one of the kernel's strips, as the loops around it have placed it.
struct Tile : Strip {
  Emitter &e;
  const Tiling &tiling;
  /// Room on the stack for every sum of a tile, if some may have to wait there.
  Value parking = {};
  /// See `SkippedZeros.h`.
  Value hasNonFiniteRows = {};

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
  Value load(const Ref &ref, const TileSlot &slot) const;
  void store(const Ref &ref, const TileSlot &slot, Value vector) const;

  /// Moves a sum out of the registers, and gives it back. Left to LLVM, the
  /// sums of a running loop would often be spilled instead.
  void park(TileSlot &slot, unsigned sum) const;
  Value fetch(TileSlot &slot, unsigned sum) const;

  // FixedKernel.cpp, for a kernel that holds its floats as integers.
  Value startFixedSum(const Kernel::Sum &sum, Value init) const;
  /// `total + integers * unitScale * rowScale`, for a term that reads `lhs`.
  /// The total may be null, and the row's scale is a power of two.
  Value addToFixedSum(const Kernel::Sum &sum, const Ref &lhs, Value total,
                      Value integers, Value unitScale, Value rowScale) const;
  /// Takes the kernel's inputs as floats and its sums in fixed point, and
  /// leaves its outputs as floats.
  void emitFixedMaps(MutableArrayRef<Value> values) const;
};

/// Adds the group's terms to their sums in every slot.
void emitSums(const Tile &tile, const TiledGroup &group,
              MutableArrayRef<TileSlot> slots);

/// Emits the sums of all the tiles, and then their epilogues and stores.
void emitTiles(ArrayRef<Tile> tiles);

/// Emits the loops over all the tiles.
void emitKernel(Emitter &e, const Kernel &kernel, const Tiling &tiling);

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_TILE_H
