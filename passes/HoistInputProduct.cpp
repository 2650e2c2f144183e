#include "ir/dialect/Chain.h"
#include "ir/dialect/Scans.h"
#include "passes/Passes.h"
#include "passes/Rewriting.h"

namespace rnnc {

#define GEN_PASS_DEF_HOISTINPUTPRODUCT
#include "passes/Passes.h.inc"

namespace {
/// Computes values of a scan's body for all steps at once, before the scan.
class Lifter {
public:
  explicit Lifter(ScanOp scan) : scan(scan), b(scan.getLoc(), scan) {
    // What moves is stored for every step, so it may be no larger than what
    // the scan reads for a step anyway.
    Extent budget;
    for (auto [slice, array] : llvm::zip(scan.getSlices(), scan.getSliced())) {
      lifted[slice] = array;
      stateless.insert(slice);
      budget += typeOf(slice).getNumElements();
    }
    for (Operation &op : *scan.getBody()) {
      // Padding may hold any index, and is not to be looked up.
      const bool isLookup = isa<GatherOp>(op) && !scan.getLengths() &&
                            scan.isDefinedOutside(op.getOperand(0));
      if (!(isLookup || isSafeAnywhere(&op)) ||
          !llvm::all_of(op.getOperands(),
                        [&](Value v) { return isStateless(v); }))
        continue;
      // A quantised cell reads a bias for each step, which would make room in
      // the budget for all steps' gates.
      if (isa<ContractOp>(op) && elementTypeOf(op.getOperand(0)).isInteger(8))
        continue;
      const Extent size = typeOf(op.getResult(0)).getNumElements();
      if (isLookup)
        budget += size;
      if (isa<ViewOp>(op) || provablyAtMost(size, budget))
        stateless.insert(op.getResult(0));
    }
  }

  bool isStateless(Value value) {
    return scan.isDefinedOutside(value) || stateless.contains(value);
  }

  /// The value with a first axis of steps.
  Value lift(Value value) {
    if (scan.isDefinedOutside(value))
      return b.insertAxis(value, 0, scan.getSteps());
    // Operands first, and without recursion: a cell may be thousands deep.
    for (SmallVector<Value> pending{value}; !pending.empty();) {
      const Value next = pending.back();
      if (lifted.contains(next) || scan.isDefinedOutside(next)) {
        pending.pop_back();
        continue;
      }
      Operation *op = next.getDefiningOp();
      const size_t count = pending.size();
      for (Value operand : llvm::reverse(op->getOperands()))
        if (!lifted.contains(operand) && !scan.isDefinedOutside(operand))
          pending.push_back(operand);
      if (pending.size() == count) {
        const Value result = lift(op);
        lifted[next] = result;
      }
    }
    return lifted.at(value);
  }

private:
  Value lift(Operation *op) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands().drop_front(isa<GatherOp>(op)))
      operands.push_back(lift(operand));
    b.setLoc(op->getLoc());
    if (auto gather = dyn_cast<GatherOp>(op))
      return b.gather(gather.getTable(), operands);
    return rebuildStacked(b, op, operands);
  }

  ScanOp scan;
  ArrayBuilder b;
  DenseSet<Value> stateless;
  DenseMap<Value, Value> lifted;
};
} // namespace

/// Moves work on slices alone, other than a last product, out of the scan.
///
///   scan(x) { m = reduce(x_t) ... }
///       =>   m = reduce(x); scan(x, m) { m_t ... }
static ScanOp liftSliceWork(ScanOp scan, RewriterBase &rewriter) {
  Lifter lifter(scan);
  SmallVector<Value> sliced(scan.getSliced());
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*scan.getBody()))) {
    if (isa<YieldOp>(op) || op.getNumResults() != 1 ||
        !lifter.isStateless(op.getResult(0)))
      continue;
    Value value = op.getResult(0);
    if (!value.use_empty() && !isa<ViewOp, ContractOp>(op)) {
      sliced.push_back(lifter.lift(value));
      value.replaceAllUsesWith(
          scan.getBody()->addArgument(value.getType(), op.getLoc()));
    }
    if (value.use_empty())
      op.erase();
  }
  if (sliced.size() == scan.getSliced().size())
    return scan;
  ScanOp result = rebuildScan(rewriter, scan, scan.getInits(), sliced);
  rewriter.replaceOp(scan, result);
  return result;
}

/// Puts the products of slices first in a chain, and marks them.
///
///   contract(x_t, W, contract(h, R, b))
///       =>   contract(h, R, contract hoisted(x_t, W, b))
static void markProducts(ScanOp scan, ContractOp last) {
  auto isKnownAhead = [&](Value array) {
    array = getViewedValue(array);
    return scan.isDefinedOutside(array) ||
           llvm::is_contained(scan.getSlices(), array);
  };
  const Chain chain(last);
  if ((chain.init && !isKnownAhead(chain.init)) ||
      !last.getType().getElementType().isF32())
    return;
  SmallVector<ContractOp> early, late;
  for (ContractOp link : chain.links)
    (isKnownAhead(link.getLhs()) && isKnownAhead(link.getRhs()) ? early : late)
        .push_back(link);
  if (early.empty())
    return;

  Operation *next = last->getNextNode();
  const SmallVector<OpOperand *> readers(
      llvm::make_pointer_range(last->getUses()));
  Value sum = chain.init;
  for (ContractOp link : llvm::concat<ContractOp>(early, late)) {
    link.setHoisted(isKnownAhead(link.getLhs()) && isKnownAhead(link.getRhs()));
    link.getInitMutable().assign(sum ? ValueRange(sum) : ValueRange());
    link->moveBefore(next);
    sum = link;
  }
  for (OpOperand *reader : readers)
    reader->set(sum);
}

namespace {
struct HoistInputProduct : impl::HoistInputProductBase<HoistInputProduct> {
protected:
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](ScanOp scan) {
      if (hasConditionalRequirements(*scan.getBody(), scan.getSteps(),
                                     scan.getGuarded()))
        return;
      hoistInvariants(scan);
      // A scan that stops by itself may never need most of its steps.
      if (scan.getGuarded())
        return;
      scan = liftSliceWork(scan, rewriter);
      const auto ends = llvm::to_vector(llvm::make_filter_range(
          scan.getOps<ContractOp>(), std::not_fn(Chain::continuesAfter)));
      for (ContractOp last : ends)
        markProducts(scan, last);
    });
  }
};
} // namespace

} // namespace rnnc
