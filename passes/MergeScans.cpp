#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Transforms/RegionUtils.h"

namespace rnnc {

#define GEN_PASS_DEF_MERGESCANS
#include "passes/Passes.h.inc"

/// A cell of so many multiply-adds spends longer waiting for its own results
/// than computing, and a few such cells fit in a processor's window together.
constexpr int64_t kTinyCellWork = 1024, kMergedCellWork = 4 * kTinyCellWork;

/// Gives nothing for a scan that holds another, or that may stop or fail.
static std::optional<int64_t> countCellWork(ScanOp scan) {
  if (scan.getGuarded() || scan.getInits().empty())
    return std::nullopt;
  int64_t work = 0;
  for (Operation &op : *scan.getBody()) {
    if (!isa<ConstantOp, ViewOp, ReshapeOp, ConcatOp, MapOp, ContractOp,
             ReduceOp, YieldOp>(op))
      return std::nullopt;
    if (isa<ContractOp, MapOp, ReduceOp>(op)) {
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
    needed.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), needed);
  }
  return false;
}

static bool canMergeScans(ScanOp first, ScanOp second) {
  return first.getSteps() == second.getSteps() &&
         first.getLengths() == second.getLengths() &&
         (!first.getLengths() || first.getReverse() == second.getReverse()) &&
         !waitsForAllOf(second, first);
}

///   y = scan(x) { a }; z = scan(y) { b }   =>   y, z = scan(x) { a; b }
static ScanOp mergeScans(ScanOp first, ScanOp second) {
  ArrayBuilder b(second.getLoc(), second);
  const Extent steps = first.getSteps();
  auto orient = [&](Value array) {
    return first.getReverse() == second.getReverse()
               ? array
               : b.slice(array, 0, steps - 1, steps, -1);
  };
  SmallVector<Value> inits(first.getInits()), sliced(first.getSliced());
  llvm::append_range(inits, second.getInits());
  for (Value array : second.getSliced())
    if (array.getDefiningOp() != first)
      sliced.push_back(orient(array));

  const size_t carries = first.getNumCarries();
  auto cell = [&](ValueRange state, ValueRange slices) {
    IRMapping values;
    auto inlineCell = [&](ScanOp scan) {
      for (Operation &op : scan.getBody()->without_terminator())
        b.clone(op, values);
    };
    values.map(first.getCarries(), state);
    values.map(first.getSlices(), slices);
    inlineCell(first);
    values.map(second.getCarries(), state.drop_front(carries));
    size_t next = first.getSliced().size();
    for (auto [slice, array] :
         llvm::zip(second.getSlices(), second.getSliced()))
      values.map(
          slice,
          array.getDefiningOp() != first
              ? slices[next++]
              : values.lookupOrDefault(first.getBody()->back().getOperand(
                    cast<OpResult>(array).getResultNumber())));
    inlineCell(second);

    SmallVector<Value> results;
    for (ValueRange some : {first.getNextCarries(), second.getNextCarries(),
                            first.getStepOutputs(), second.getStepOutputs()})
      for (Value value : some)
        results.push_back(values.lookupOrDefault(value));
    return results;
  };
  ScanOp merged = b.scan(steps, inits, sliced, cell);
  merged.setReverse(first.getReverse());
  if (first.getLengths())
    merged.getLengthsMutable().assign(first.getLengths());

  b.setInsertionPoint(second);
  SmallVector<Value> results(merged.getFinals().drop_front(carries));
  for (Value array : merged.getStacked().drop_front(first.getStacked().size()))
    results.push_back(orient(array));
  second.replaceAllUsesWith(results);
  second.erase();
  results = merged.getFinals().take_front(carries);
  llvm::append_range(results,
                     merged.getStacked().take_front(first.getStacked().size()));
  first.replaceAllUsesWith(results);
  first.erase();
  sortTopologically(merged->getBlock());
  return merged;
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
      if (previous && total + *work <= kMergedCellWork &&
          previous->isBeforeInBlock(scan) && canMergeScans(previous, scan)) {
        previous = mergeScans(previous, scan);
        total += *work;
        ++numMerged;
      } else {
        previous = scan;
        total = *work;
      }
    }
  }
};
} // namespace

} // namespace rnnc
