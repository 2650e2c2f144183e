#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Transforms/RegionUtils.h"

namespace rnnc {

#define GEN_PASS_DEF_MERGESCANS
#include "passes/Passes.h.inc"

/// A cell of at most 1,024 multiply-adds spends longer waiting for its own
/// results than computing. An out-of-order core can overlap about four of them.
constexpr int64_t kTinyCellWork = 1024, kMergedCellWork = 4 * kTinyCellWork;

/// Running layers a step apart takes a second copy of each cell.
constexpr int64_t kFewestSkewedSteps = 16;

/// Gives nothing for a scan that holds another, or that may stop or fail.
static std::optional<int64_t> countCellWork(ScanOp scan) {
  if (scan.getGuarded() || scan.getInits().empty())
    return std::nullopt;
  int64_t work = 0;
  for (Operation &op : *scan.getBody()) {
    if (!isa<ConstantOp, ViewOp, ReshapeOp, ConcatOp, MapOp, ContractOp,
             ReduceOp, YieldOp>(op))
      return std::nullopt;
    if (isComputation(&op)) {
      const Extent size =
          typeOf(op.getOperand(0)).getNumElements().substitute([](StringRef) {
            return Extent(1);
          });
      work += isa<MapOp>(op) ? size.staticOr(0) / 4 : size.staticOr(0);
    }
  }
  return work;
}

/// Whether `second` needs anything of `first`, other than the output of the
/// same step.
static bool waitsForAllOf(ScanOp second, ScanOp first) {
  SetVector<Value> needed;
  getUsedValuesDefinedAbove(second.getRegion(), needed);
  needed.insert_range(second.getInits());
  if (second.getLengths())
    needed.insert(second.getLengths());
  for (Value array : second.getSliced())
    if (first.getReverse() != second.getReverse() ||
        !llvm::is_contained(first.getStacked(), array))
      needed.insert(array);
  for (size_t index = 0; index < needed.size(); ++index) {
    Operation *op = needed[index].getDefiningOp();
    if (op == first)
      return true;
    if (!op || op->getBlock() != first->getBlock() ||
        op->isBeforeInBlock(first))
      continue;
    needed.insert_range(getReadValues(op));
  }
  return false;
}

/// Whether `second` reads the outputs of `first`, as the next layer does.
static bool isStackedOn(ScanOp second, ScanOp first) {
  return llvm::any_of(second.getSliced(), [&](Value array) {
    return array.getDefiningOp() == first;
  });
}

static bool canMergeScans(ScanOp first, ScanOp second) {
  if (first.getSteps() != second.getSteps() ||
      first.getLengths() != second.getLengths() || waitsForAllOf(second, first))
    return false;
  if (isStackedOn(second, first))
    return !first.getLengths() &&
           first.getSteps().staticOr(0) >= kFewestSkewedSteps;
  return !first.getLengths() || first.getReverse() == second.getReverse();
}

static SmallVector<Value> joinRanges(ArrayRef<ValueRange> ranges) {
  SmallVector<Value> all;
  for (ValueRange range : ranges)
    llvm::append_range(all, range);
  return all;
}

static SmallVector<Value> reverseIf(ArrayBuilder &b, bool condition,
                                    ValueRange arrays) {
  return llvm::map_to_vector(arrays, [&](Value array) {
    return condition ? b.reverse(array) : array;
  });
}

static void replaceScans(ScanOp first, ValueRange firstResults, ScanOp second,
                         ValueRange secondResults) {
  Block *block = first->getBlock();
  const auto between = llvm::make_range(std::next(first->getIterator()),
                                        std::next(second->getIterator()));
  second.replaceAllUsesWith(secondResults);
  second.erase();
  first.replaceAllUsesWith(firstResults);
  first.erase();
  sortTopologically(block, between);
}

///   y = scan(x) { a }; z = scan(w) { b }   =>   y, z = scan(x, w) { a; b }
static ScanOp mergeSideBySide(ScanOp first, ScanOp second) {
  ArrayBuilder b(second.getLoc(), second);
  const bool turns = first.getReverse() != second.getReverse();
  const size_t carries = first.getNumCarries(),
               sliced = first.getSliced().size();
  ScanOp merged = b.scan(
      first.getSteps(), joinRanges({first.getInits(), second.getInits()}),
      joinRanges({first.getSliced(), reverseIf(b, turns, second.getSliced())}),
      [&](ValueRange state, ValueRange slices) {
        const CellResults one = inlineCell(b, first, state.take_front(carries),
                                           slices.take_front(sliced));
        const CellResults other = inlineCell(
            b, second, state.drop_front(carries), slices.drop_front(sliced));
        return joinRanges({one.next, other.next, one.outputs, other.outputs});
      });
  merged.setReverse(first.getReverse());
  if (first.getLengths())
    merged.getLengthsMutable().assign(first.getLengths());

  const ValueRange finals = merged.getFinals(), stacked = merged.getStacked();
  const size_t outputs = first.getStacked().size();
  replaceScans(
      first,
      joinRanges({finals.take_front(carries), stacked.take_front(outputs)}),
      second,
      joinRanges({finals.drop_front(carries),
                  reverseIf(b, turns, stacked.drop_front(outputs))}));
  return merged;
}

/// The second layer runs one step behind, so that neither waits for the other.
///
///   y = scan(x) { a }; z = scan(y) { b }
///       =>   a(0); scan { a(t + 1); b(t) }; b(last)
static void mergeOneStepApart(ScanOp first, ScanOp second) {
  ArrayBuilder b(second.getLoc(), second);
  const bool reverse = first.getReverse();
  const Extent steps = first.getSteps() - 1;
  const SmallVector<Value> firstArrays =
      reverseIf(b, reverse, first.getSliced());
  SmallVector<Value> own;
  for (Value array : second.getSliced())
    if (array.getDefiningOp() != first)
      own.push_back(reverseIf(b, reverse, array)[0]);
  auto take = [&](ValueRange arrays, const Extent &position) {
    return llvm::map_to_vector(
        arrays, [&](Value array) { return b.take(array, 0, position); });
  };
  auto slice = [&](ValueRange arrays, int64_t start) {
    return llvm::map_to_vector(
        arrays, [&](Value array) { return b.slice(array, 0, start, steps); });
  };

  // The first layer's outputs are carried, unless they are its state anyway.
  SmallVector<Value> handed(first.getNextCarries());
  for (Value output : first.getStepOutputs())
    if (!llvm::is_contained(handed, output))
      handed.push_back(output);
  auto hand = [&](const CellResults &results) {
    SmallVector<Value> state = results.next;
    for (Value output : ArrayRef(handed).drop_front(state.size()))
      state.push_back(
          results.outputs[llvm::find(first.getStepOutputs(), output) -
                          first.getStepOutputs().begin()]);
    return state;
  };
  auto runSecond = [&](ValueRange state, ValueRange ownSlices) {
    SmallVector<Value> slices;
    for (Value array : second.getSliced()) {
      if (array.getDefiningOp() != first) {
        slices.push_back(ownSlices.front());
        ownSlices = ownSlices.drop_front();
        continue;
      }
      Value output = first.getBody()->back().getOperand(
          cast<OpResult>(array).getResultNumber());
      slices.push_back(state[llvm::find(handed, output) - handed.begin()]);
    }
    return inlineCell(b, second, state.drop_front(handed.size()), slices);
  };

  const size_t carries = first.getNumCarries(),
               outputs = first.getStacked().size();
  const CellResults start =
      inlineCell(b, first, first.getInits(), take(firstArrays, 0));
  ScanOp merged =
      b.scan(steps, joinRanges({hand(start), second.getInits()}),
             joinRanges({slice(firstArrays, 1), slice(own, 0)}),
             [&](ValueRange state, ValueRange slices) {
               const CellResults ahead =
                   inlineCell(b, first, state.take_front(carries),
                              slices.take_front(firstArrays.size()));
               const CellResults behind =
                   runSecond(state, slices.drop_front(firstArrays.size()));
               return joinRanges(
                   {hand(ahead), behind.next, ahead.outputs, behind.outputs});
             });
  const ValueRange finals = merged.getFinals(), stacked = merged.getStacked();
  const CellResults end = runSecond(finals, take(own, steps));

  SmallVector<Value> below, above;
  for (auto [one, rest] : llvm::zip(start.outputs, stacked))
    below.push_back(b.concat({b.insertAxis(one, 0), rest}, 0));
  for (auto [rest, one] : llvm::zip(stacked.drop_front(outputs), end.outputs))
    above.push_back(b.concat({rest, b.insertAxis(one, 0)}, 0));
  replaceScans(
      first,
      joinRanges({finals.take_front(carries), reverseIf(b, reverse, below)}),
      second, joinRanges({end.next, reverseIf(b, reverse, above)}));
}

namespace {
struct MergeScans : impl::MergeScansBase<MergeScans> {
protected:
  void runOnOperation() override {
    // Neighbours in a block, of which the first may be merged already.
    DenseMap<Block *, std::pair<ScanOp, int64_t>> latest;
    SmallVector<ScanOp> scans;
    getOperation().walk([&](ScanOp scan) { scans.push_back(scan); });
    for (ScanOp scan : scans) {
      const std::optional<int64_t> work = countCellWork(scan);
      if (!work || *work > kTinyCellWork)
        continue;
      auto &[previous, total] = latest[scan->getBlock()];
      if (!previous || total + *work > kMergedCellWork ||
          !previous->isBeforeInBlock(scan) || !canMergeScans(previous, scan)) {
        previous = scan;
        total = *work;
        continue;
      }

      total += *work;
      if (isStackedOn(scan, previous))
        mergeOneStepApart(std::exchange(previous, ScanOp()), scan);
      else
        previous = mergeSideBySide(previous, scan);
    }
    cleanUp(getOperation());
  }
};
} // namespace

} // namespace rnnc
