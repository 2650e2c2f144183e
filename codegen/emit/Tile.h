// The micro-kernel: a block of positions whose sums are in registers together.

#ifndef RNNC_CODEGEN_EMIT_TILE_H
#define RNNC_CODEGEN_EMIT_TILE_H

#include "codegen/emit/FixedPoint.h"
#include "codegen/schedule/Schedule.h"

namespace rnnc {

/// One vector of a tile, with every value of the kernel there.
struct TileSlot {
  int64_t row, vector;
  SmallVector<Value> values;
};

struct Tile {
  /// The kernel and its schedule, reading the weights packed for this tile.
  Kernel kernel;
  Schedule schedule;
  /// The packed constants, each as the column for every vector of the tile. The
  /// kernel refers to the first.
  SmallVector<SmallVector<Ref, 1>, 0> packed;
  /// Set if floats are held as integers.
  std::optional<FixedKernel> fixed;

  /// Room on the stack for every sum of a tile, if some may have to wait there.
  Value parking;

  /// Where it starts, along each axis of the kernel.
  Shape origin;
  int64_t rows = 1;
  /// How many positions it covers along the lane axis, in vectors of `width`.
  int64_t positions = 1, width = 1;
  /// From this panel to the one that the loop takes next, in positions.
  Extent nextPanel;
  /// How many panels of its size the kernel has, or 0 if it is their remainder.
  int64_t wholePanels = 0;

  int64_t getVectors() const { return llvm::divideCeil(positions, width); }

  const SmallVector<Ref, 1> *findColumns(const Ref &ref) const;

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
void emitSums(Emitter &e, const Tile &tile, const TermGroup &group,
              MutableArrayRef<TileSlot> slots);

/// Emits the sums, the epilogue and the stores.
void emitTile(Emitter &e, const Tile &tile);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_TILE_H
