// Decides how a kernel is tiled into vector registers.

#ifndef RNNC_CODEGEN_SCHEDULE_SCHEDULE_H
#define RNNC_CODEGEN_SCHEDULE_SCHEDULE_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// How a tile goes through a group of terms. A column is one vector of one
/// member. Columns that do not fit the registers together take turns.
struct Sweep {
  unsigned columns;
  /// Uses the members' `early` sums; see `Lookahead.h`.
  bool looksAhead = false;

  /// How many of so many columns each pass takes, so that the passes are even.
  int64_t share(int64_t count) const {
    return llvm::divideCeil(count, llvm::divideCeil(count, columns));
  }
};

/// The terms of several sums that have one factor in common, such as the gates
/// of a cell, and so share a loop and its loads.
struct TermGroup {
  struct Member {
    unsigned sum;
    Ref rhs, scale, early;
  };
  Shape depth;
  Ref lhs, scale;
  SmallVector<Member, 4> members;
  /// For tiles of 1, 2... rows. All of them read the same packed weights.
  SmallVector<Sweep> sweeps = {};
};

/// A kernel runs as tiles of `rows` by `vectors`, whose sums go straight from
/// the products to the epilogue.
struct Schedule {
  SmallVector<TermGroup, 2> groups;

  /// The axis across the lanes of a vector, and the one across the rows of a
  /// tile. Any others are plain outer loops.
  unsigned laneAxis = 0, rowAxis = 0;
  unsigned rows = 1, vectors = 1;
  /// Puts the last depth axis in the lanes instead, and sums across them. The
  /// tile is then one position wide along `laneAxis`.
  bool lanesAlongDepth = false;

  /// If not 0, the weights outgrow the cache, so each panel of them serves this
  /// many rows before the next is touched.
  int64_t rowsPerPanel = 0;
  /// Walks the panels backwards on odd steps of a scan, so that those read last
  /// are read first, while they are still in the cache.
  bool alternates = false;
  /// If not 0, the weights come from far away, and so many tiles of rows each
  /// prefetch a share of the next panel.
  int64_t prefetchers = 0;

  /// The heights of tile that cover the rows, each taking all that it can of
  /// what the ones before it leave.
  SmallVector<int64_t, 3> getHeights(const Extent &count) const;
};

/// Drops axes of extent 1 and merges neighbours where the strides allow. Pads
/// the result to two axes, and the depth of each term to one.
void simplifyAxes(Kernel &kernel);
/// The same for the depths alone. It also puts weights on the right.
void simplifyDepths(Kernel &kernel);

SmallVector<TermGroup, 2> groupTerms(const Kernel &kernel,
                                     const Target &target);

/// Tries each tile that fits the registers, and takes the cheapest.
Schedule chooseSchedule(const Kernel &kernel, const Target &target);

/// The most that the symbols of `Let` steps can be, for sizing a buffer by
/// extents that are known on entry.
class LetLimits {
public:
  /// Takes each step in the order in which they run.
  void note(Step &step);
  Shape bound(Shape shape) const;

private:
  llvm::StringMap<Extent> limits;
};

/// What the cost model takes an extent to be.
int64_t guessExtent(const Extent &extent);

/// Rounding errors grow with the length of a running sum, so a longer one is
/// added up in runs of this many terms.
constexpr int64_t kLongestRun = 256;

/// Into how many partial sums to split a loop with this many accumulators, so
/// that the latency of a multiply-add is covered.
unsigned choosePartialSums(const TermGroup &group, unsigned accumulators,
                           int64_t depthLanes, bool looksAhead,
                           const Target &target);

/// Whether the factor is a constant that can be stored again in another order.
bool isPackable(const Ref &ref, ArrayRef<Extent> shape, ArrayRef<Extent> depth);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_SCHEDULE_H
