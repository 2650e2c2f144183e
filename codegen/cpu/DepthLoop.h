// The innermost loop of a tile: its loads, products and unrolling.

#ifndef RNNC_CODEGEN_CPU_DEPTHLOOP_H
#define RNNC_CODEGEN_CPU_DEPTHLOOP_H

#include "codegen/cpu/Tile.h"

namespace rnnc {

/// The totals that are in registers during one pass over a group's depth.
struct DepthPass {
  /// Where one total belongs.
  struct Cell {
    const TermGroup::Member *member;
    TileSlot *slot;
  };

  Emitter &e;
  const Tile &tile;
  const TiledGroup &group;
  ArrayRef<Cell> cells;
  /// 2 if each total also holds that of the next member, in its upper lanes.
  int64_t fold = 1;
  /// See `SkippedZeros.h`.
  ArrayRef<Value> rowStarts = {};

  bool reusesWeights() const {
    return group.sweeps[tile.rows - 1].reusesWeights && tile.wholePanels;
  }
  /// Totals go through the cells, once for each operand and partial sum.
  const TermGroup::Member &getMember(size_t total) const {
    return *cells[total % cells.size()].member;
  }
  TileSlot &getSlot(size_t total) const {
    return *cells[total % cells.size()].slot;
  }
  const Kernel::Sum &getSum(size_t total) const {
    return tile.kernel.sums[getMember(total).sum];
  }
  /// Whether all rows share the weights, which are then read in one stream.
  bool streamsWeights() const {
    const Ref &weights = group.members[0].rhs;
    return tile.findColumns(weights) &&
           weights.layout.strides[tile.tiling.rowAxis] == 0;
  }
  /// Whether each lane has an accumulator of its own, in a general register.
  bool splitsLanes() const {
    return group.dot && group.dot->scalarSums && !group.blocks;
  }
  /// Whether each even row shares its dot products with the next, if there is
  /// one. Their sums are then mixed; see `MicroKernel::emitRowPairDot`.
  bool pairsRows() const {
    return group.dot && group.dot->takesRowPairs && tile.width == 4 &&
           group.lhs.layout.strides[tile.tiling.laneAxis] == 0 &&
           streamsWeights();
  }
};

/// `sum + operand * weights`, lane by lane, in the group's arithmetic.
Value addProduct(Emitter &e, const TermGroup &group, Value sum, Value operand,
                 Value weights);

/// Multiplies each operand by the weights, from `begin` to `end` of the last
/// depth axis, of which `lanes` positions are in one vector. `sums` holds one
/// or more sets of partial sums, which take the terms in turn.
void emitDepthLoop(const DepthPass &pass, ArrayRef<Ref> operands,
                   const Extent &begin, const Extent &end, int64_t lanes,
                   MutableArrayRef<Value> sums);

/// Adds the products of the group's blocks to the totals, which are all those
/// of one member.
void emitSparseLoops(const DepthPass &pass, const Ref &operand,
                     MutableArrayRef<Value> totals);

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_DEPTHLOOP_H
