// What one tile costs, in issue slots. A core is taken to have two a cycle for
// arithmetic and two for loads.

#ifndef RNNC_CODEGEN_SCHEDULE_TILECOST_H
#define RNNC_CODEGEN_SCHEDULE_TILECOST_H

#include "codegen/schedule/Tiling.h"

namespace rnnc {

constexpr double kSlotsPerCycle = 2;

/// What the maps of a kernel do for each vector.
struct EpilogueCost {
  explicit EpilogueCost(const Kernel &kernel);

  double slots = 0;
  /// How many of its operations expand to a polynomial.
  unsigned functions = 0;
};

struct TileSize {
  int64_t rows, vectors;
  /// Lanes in each vector.
  int64_t width;
  /// The slots that pass while 32 bytes of weights arrive from where they are.
  double distance = 0;
};

/// What one member of a group costs in a tile, with these blocks. It is
/// infinite if their sums do not fit the registers.
double priceBlocks(const TiledGroup &group, const SparseBlocks &blocks,
                   const TileSize &tile, const Target &target);

/// Prices tiles for one choice of axes.
class TileCost {
public:
  TileCost(const Kernel &kernel, const Tiling &tiling, const Guess &guess,
           const Target &target);

  struct Choice {
    Sweep sweep;
    /// Infinite if no sweep fits the registers.
    double cost;
  };
  Choice chooseSweep(size_t group, const TileSize &tile) const;
  double price(const TileSize &tile) const;

  /// Whether the epilogue holds more than plain arithmetic.
  bool hasFunctions() const { return epilogue.functions > 0; }

private:
  /// How an array lies in a tile.
  struct Spread {
    bool alongRows, alongLanes;
    /// Whether a vector of it is one load.
    bool isWhole;

    double count(const TileSize &tile) const;
    double price(const TileSize &tile) const;
  };
  struct Group {
    Spread lhs;
    SmallVector<Spread, 4> weights;
    double weightBytes = 0, outerTerms = 0;
    int64_t terms = 0;
    /// Whether the weights pass through a register to become a wider type.
    bool isWidened = false;
    /// Whether columns can take turns, as in a plain matrix product.
    bool splits = false;
    bool canReuseWeights = false;
    /// Whether one load of an operand serves a term for each of its lanes.
    bool byLane = false;
  };

  Spread getSpread(const Ref &ref, bool isPacked = false) const;
  bool fits(size_t group, const TileSize &tile, const Sweep &sweep) const;
  double pricePass(size_t group, const TileSize &tile, const Sweep &sweep,
                   unsigned steps) const;
  double priceSweep(size_t group, const TileSize &tile,
                    const Sweep &sweep) const;

  const Tiling &tiling;
  const Target &target;
  SmallVector<Group, 2> groups;
  SmallVector<Spread> loads, stores;
  EpilogueCost epilogue;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_TILECOST_H
