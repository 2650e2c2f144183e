// The schedule of a kernel on a CPU. A kernel runs as tiles: blocks of
// positions whose sums are in vector registers together.
//
// A column of tiles is a panel, and its weights are packed together. Panels of
// one width make up a strip.
//
//              lane axis ->
//             +---------+---------+---+
//   row axis  |  tile   |  tile   |   |
//      |      +---------+---------+---+
//      v      |  tile   |  tile   |   |
//             +---------+---------+---+
//             |<----- strip ----->|<->|

#ifndef RNNC_CODEGEN_SCHEDULE_TILING_H
#define RNNC_CODEGEN_SCHEDULE_TILING_H

#include "codegen/schedule/Guess.h"
#include "codegen/schedule/Sparsity.h"

#include <cmath>

namespace rnnc {

/// Rounding errors grow with the length of a running sum, so a longer one is
/// added up in runs of this many terms.
constexpr int64_t kLongestRun = 256;

/// How a tile goes through a group of terms. A column is one vector of one
/// member. Columns that do not fit the registers together take turns, in
/// passes.
struct Sweep {
  unsigned columns;
  /// Whether it uses the members' head starts; see `WeightReuse.h`.
  bool reusesWeights = false;

  /// How many of so many columns each pass takes, so that the passes are even.
  int64_t share(int64_t count) const {
    return llvm::divideCeil(count, llvm::divideCeil(count, columns));
  }
};

/// A group of terms, and its loop over the depth.
struct TiledGroup : TermGroup {
  TiledGroup(TermGroup terms, const Guess &guess, const Target &target);

  /// Into how many partial sums a loop with this many accumulators is split, so
  /// that the latency of a multiply-add is covered.
  unsigned countPartialSums(unsigned accumulators, int64_t depthLanes,
                            bool reusesWeights, const Target &target) const;
  /// The same for a loop over blocks.
  int64_t countBlockSums(const SparseBlocks &cut, int64_t rows,
                         const Target &target) const;

  /// The guess at the last axis of the depth.
  int64_t likelyDepth;
  /// In multiply-adds: a sum this short is written out, and a longer one loops
  /// over about so many.
  int64_t writtenOut = 128, loopBody = 48;
  /// For tiles of 1, 2... rows. All of them read the same packed weights.
  SmallVector<Sweep> sweeps;
  /// If given, only these blocks of the weights are stored, and each member
  /// has a pass of its own.
  std::optional<SparseBlocks> blocks;
};

/// The panels from `begin` to `end` of the lane axis.
struct Strip {
  Extent begin, end;
  /// How many positions each panel covers, in vectors of `width`.
  int64_t positions = 1, width = 1;
  /// How many panels it has, if that is fixed and they are as wide as the tile;
  /// otherwise 0.
  int64_t wholePanels = 0;
  /// The kernel and its terms, reading the constants as packed for this strip.
  Kernel kernel = {};
  SmallVector<TiledGroup, 0> groups = {};
  /// Each packed constant, as its column for every vector of a panel. The
  /// kernel refers to the first.
  SmallVector<SmallVector<Ref, 1>, 0> packed = {};

  int64_t getVectors() const { return llvm::divideCeil(positions, width); }
  /// Null if the array is not packed.
  const SmallVector<Ref, 1> *findColumns(const Ref &ref) const;
};

struct Tiling : Schedule {
  SmallVector<TiledGroup, 0> groups;

  /// The axis across the lanes of a vector, and the one across the rows of a
  /// tile. Any others are plain outer loops.
  unsigned laneAxis = 0, rowAxis = 0;
  /// The size of a tile. A kernel of doubles has fewer lanes than its target.
  unsigned rows = 1, vectors = 1, lanes = 1;
  /// Puts the last depth axis in the lanes instead, and sums across them. The
  /// tile is then one position wide along `laneAxis`.
  bool lanesAlongDepth = false;

  /// If not 0, the weights outgrow the cache, so each panel of them serves this
  /// many rows before the next is touched.
  int64_t rowsPerPanel = 0;
  /// Walks the panels backwards on odd steps of a scan, so that those read last
  /// are read first, while they are still in the cache.
  bool alternates = false;
  /// The symbols of the scan that runs the kernel at each step, or 0.
  Extent parity = 0, stepsDone = 0;
  /// If not 0, the weights come from far away, and so many tiles of rows each
  /// prefetch a share of the next panel.
  int64_t prefetchers = 0;
  /// The sums for which the stack has room, to wait there during others'
  /// passes.
  int64_t parkedSums = 0;

  /// What the whole kernel is estimated to cost; see `TileCost.h`.
  double slots = INFINITY;

  std::vector<Strip> strips;

  /// The heights of tile that cover the rows, each taking all that it can of
  /// what the ones before it leave.
  SmallVector<int64_t, 3> getHeights(const Extent &count) const;
  void print(raw_ostream &os) const override;
};

/// Whether two members can share a vector in a remainder of so many positions.
inline bool fillsHalfAVector(int64_t positions, const Target &target) {
  return target.lanes >= 8 && positions > 1 && 2 * positions <= target.lanes;
}

/// What the search knows about a kernel's place in the plan.
struct KernelPlace {
  /// The scan that runs it at each step, if any.
  const Scan *cellOf = nullptr;
  /// If there is none, the weights that pass through the caches in a call.
  int64_t callBytes = 0;
  /// Whether its constants hold their real values, so that zeros can be found.
  bool hasRealWeights = true;
};

/// Tries each tile that fits the registers, and takes the cheapest. The
/// kernel's axes must have been simplified. It leaves `strips` empty.
Tiling chooseTiles(const Kernel &kernel, const KernelPlace &place,
                   const Guess &guess, const Target &target);

/// Gives each kernel that has any positions a tiling, and packs its weights.
void scheduleKernels(Plan &plan, const Guess &guess, const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_TILING_H
