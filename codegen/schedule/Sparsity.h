// Skips the zeros of pruned weights.
//
// The weights are cut into blocks of some units by some terms, and only those
// that hold a weight are stored. Each row of blocks has a list of them, with
// the place of each along the depth.
//
//              depth ->                   lists
//   units   +----+----+----+----+
//     |     |####|    |    |####|         0, 12
//     v     +----+----+----+----+
//           |    |    |####|    |         8
//           +----+----+----+----+

#ifndef RNNC_CODEGEN_SCHEDULE_SPARSITY_H
#define RNNC_CODEGEN_SCHEDULE_SPARSITY_H

#include "codegen/schedule/Terms.h"

#include <map>

namespace rnnc {

/// How a group of terms is cut up, and how a loop goes through a list.
struct SparseBlocks {
  /// The axis of the units. A block has `height` of them, by `span` elements of
  /// the depth.
  unsigned unitAxis;
  int64_t height, span;
  /// How many blocks each turn of the loop takes. Zeros fill up the last turn.
  int64_t together = 1;
  /// A vector of sums has `width` lanes. If it is wider than a block is high,
  /// each unit has `fold` lanes, which take so many elements at once.
  int64_t width = 1, fold = 1;
  /// Those may come from several blocks. They are then picked from two vectors
  /// of operands, so each such range of the depth has a list of its own.
  int64_t ranges = 1;

  /// The mean number of turns for a row of blocks, and the share of the weights
  /// that is stored.
  double turns = 0, share = 1;
  /// Once it is packed: the weights and the places of each turn, and the turn
  /// at which each list begins. Lists go by panel, member, row and range.
  Buffer *weights = nullptr, *places = nullptr, *starts = nullptr;

  bool picks() const { return fold > span; }
  /// The vectors of sums, and how often a turn adds to each.
  int64_t countPieces() const { return height * fold / width; }
  int64_t countSteps() const { return together * span / fold; }
  /// The first of the operands that a range picks from. The last range overlaps
  /// the one before it, to stay within the depth.
  int64_t getRangeStart(int64_t range, int64_t depth) const {
    return std::max<int64_t>(std::min(range * 2 * width, depth - 2 * width), 0);
  }
};

/// A quick look at whether `findBlocks` is worth its time.
bool hasManyZeros(const Kernel &kernel, const TermGroup &group);

/// Whether half the blocks of 4 units by 4 terms are zeros, in a term of
/// floats.
bool isPruned(const Kernel &kernel, const Kernel::Term &term);

/// Each way to cut the group that the target can run. There are none unless the
/// weights are a matrix that no other training replaces.
SmallVector<SparseBlocks, 0>
findBlocks(const Kernel &kernel, const TermGroup &group, const Target &target);

/// Adds the lists to a plan. Equal requests share their buffers.
class BlockPacker {
public:
  explicit BlockPacker(Plan &plan) : plan(plan) {}

  /// Fills in the buffers for the units from `begin` to `end`, in panels of so
  /// many.
  void pack(SparseBlocks &blocks, const Kernel &kernel, const TermGroup &group,
            int64_t begin, int64_t end, int64_t panel);

private:
  Plan &plan;
  std::map<std::vector<int64_t>, SparseBlocks> packed;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_SPARSITY_H
