#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Constant.h"

#include "mlir/IR/IRMapping.h"

namespace rnnc {

#define GEN_PASS_DEF_UNROLLSCANS
#include "passes/Passes.h.inc"

/// The cost model allows this many operations in an unrolled scan.
constexpr int64_t kOperationBudget = 256;
/// What setting a loop up costs, in multiply-adds.
constexpr int64_t kLoopCost = 200;
/// Unrolling has to save one part in so many of the work.
constexpr int64_t kWorthwhile = 10;

static int64_t countElements(Value array) {
  // Unrolling never pays at this size, and the sums below cannot overflow.
  constexpr int64_t kHuge = int64_t(1) << 40;
  Extent count = 1;
  for (const Extent &extent : shapeOf(array))
    count *= extent.staticOr(1);
  return std::min(count.staticOr(kHuge), kHuge);
}

/// Unrolling saves the loop, copying the state in and out, and the first step's
/// products with a zero state. It loses the reuse of the input weights.
static bool paysToUnroll(ScanOp scan, int64_t steps) {
  if (steps <= 1)
    return true;
  const auto operations =
      static_cast<int64_t>(scan.getBody()->getOperations().size());
  if (steps > kOperationBudget / operations)
    return false;

  int64_t work = 0, saved = kLoopCost;
  for (Value init : scan.getInits())
    saved += 2 * countElements(init);
  for (auto map : scan.getOps<MapOp>())
    work += countElements(map);
  for (auto contract : scan.getOps<ContractOp>()) {
    const int64_t size = countElements(contract.getLhs());
    work += size;
    auto source = dyn_cast<BlockArgument>(getViewedValue(contract.getLhs()));
    if (!source || source.getOwner() != scan.getBody())
      continue;
    if (source.getArgNumber() >= scan.getNumCarries())
      saved -= size * (steps - 1) / 2;
    else if (isZero(scan.getInits()[source.getArgNumber()]))
      saved += size;
  }
  return saved * kWorthwhile >= work * steps;
}

static void unroll(ScanOp scan, int64_t steps, RewriterBase &rewriter) {
  rewriter.setInsertionPoint(scan);
  ArrayBuilder b(scan.getLoc(), rewriter);
  SmallVector<Value> state(scan.getInits());
  SmallVector<SmallVector<Value>> outputs(scan.getStacked().size(),
                                          SmallVector<Value>(steps));
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t position = scan.getReverse() ? steps - 1 - step : step;
    const auto slices = llvm::map_to_vector(scan.getSliced(), [&](Value array) {
      return b.take(array, 0, position);
    });
    const CellResults results = inlineCell(b, scan, state, slices);
    state = results.next;
    for (auto [list, output] : llvm::zip(outputs, results.outputs))
      list[position] = b.insertAxis(output, 0);
  }
  for (auto [list, stacked] : llvm::zip(outputs, scan.getStacked()))
    state.push_back(steps ? b.concat(list, 0) : b.zeros(typeOf(stacked)));
  rewriter.replaceOp(scan, state);
}

namespace {
struct UnrollScans : impl::UnrollScansBase<UnrollScans> {
  using Base::Base;

protected:
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](ScanOp scan) {
      std::optional<int64_t> steps = scan.getSteps().tryStatic();
      if (!steps || scan.getLengths() || scan.getGuarded() ||
          !(limit < 0 ? paysToUnroll(scan, *steps) : *steps <= limit))
        return;
      unroll(scan, *steps, rewriter);
    });
    cleanUp(getOperation());
  }
};
} // namespace

} // namespace rnnc
