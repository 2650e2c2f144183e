// Plans a scan, as a group of steps:
//
//   check the lengths, and find the longest
//   copy the initial state into one half of each carry
//   the scan
//   copy the final state out
//   fill the rest of each sequence with zeros

#include "codegen/plan/Planner.h"

#include "runtime/rnnc_runtime.h"

namespace rnnc {

class Planner::ScanPlanner {
public:
  ScanPlanner(Planner &planner, ScanOp op)
      : planner(planner), plan(planner.plan), op(op),
        scan{op.getSteps(),    op.getSteps(),    plan.newSymbol(),
             plan.newSymbol(), plan.newSymbol(), plan.newSymbol(),
             plan.newSymbol(), plan.newSymbol(), op.getReverse(),
             op.getGuarded()} {}

  Step run();

private:
  Read readLength(const Ref &length) {
    return {plan.newSymbol(), length, 0, scan.capacity, 0, RNNC_ERROR_LENGTH};
  }
  Steps &checkLengths(Steps &steps);
  void planCell();
  Step holdFinishedSequences();

  Planner &planner;
  Plan &plan;
  ScanOp op;
  Scan scan;
};

/// Checks every length, and ends the scan with the longest sequence. Returns
/// the steps that run if that one is in range.
Steps &Planner::ScanPlanner::checkLengths(Steps &steps) {
  const Ref lengths = scan.lengths = planner.refs.at(op.getLengths());
  scan.sequences = shapeOf(op.getLengths())[0];
  Loop each{plan.newSymbol(), scan.sequences};
  each.isIndependent = true;
  each.body.emplace_back(readLength(lengths.at(each.counter)));
  steps.emplace_back(std::move(each));
  // A GPU's host lays out every step in advance, and cannot read the lengths.
  if (planner.target.gpu)
    return steps;

  const Ref longest = plan.allocate(lengths.buffer->element, {});
  Kernel maximum{{}, 1};
  maximum.sums.push_back({0,
                          Combiner::Max,
                          planner.getZeros(lengths.buffer->element, 0),
                          {{{scan.sequences}, lengths, {}}}});
  maximum.outputs.push_back({0, longest});
  steps.emplace_back(std::move(maximum));
  Read &last = std::get<Read>(steps.emplace_back(readLength(longest)));
  scan.count = last.symbol;
  return last.body;
}

/// Gives a sequence that has ended its old state back, and an output of zeros.
Step Planner::ScanPlanner::holdFinishedSequences() {
  Loop each{plan.newSymbol(), scan.sequences};
  each.isIndependent = true;
  const Extent row = each.counter;
  Read length = readLength(scan.lengths.at(row));
  Compare finished{length.symbol, scan.position};
  for (auto [carry, init] : llvm::zip(scan.carries, op.getInits()))
    finished.body.emplace_back(Kernel::copy(shapeOf(init).drop_front(),
                                            carry.at(scan.parity).at(row),
                                            carry.at(1 - scan.parity).at(row)));
  for (Value stacked : op.getStacked())
    finished.body.emplace_back(Kernel::copy(
        shapeOf(stacked).drop_front(2),
        planner.getZeros(elementTypeOf(stacked), rankOf(stacked) - 2),
        planner.getHome(stacked).at(scan.position).at(row)));
  length.body.emplace_back(std::move(finished));
  each.body.emplace_back(std::move(length));
  return each;
}

void Planner::ScanPlanner::planCell() {
  SmallVector<Ref> results;
  for (auto [argument, carry] : llvm::zip(op.getCarries(), scan.carries)) {
    planner.refs[argument] = carry.at(scan.parity);
    results.push_back(carry.at(1 - scan.parity));
  }
  for (auto [argument, array] : llvm::zip(op.getSlices(), op.getSliced())) {
    const Ref slice = planner.refs.at(array).at(scan.position);
    planner.refs[argument] = slice;
  }
  for (Value stacked : op.getStacked())
    results.push_back(planner.getHome(stacked).at(scan.position));

  scan.body = planner.planBlock(*op.getBody(), results);
  // A scan that ends with its only sequence never runs past that one's end.
  if (scan.lengths && (scan.count == scan.capacity || scan.sequences != 1))
    scan.hold.push_back(holdFinishedSequences());
}

Step Planner::ScanPlanner::run() {
  Group group;
  Steps &steps = op.getLengths() ? checkLengths(group.body) : group.body;
  for (Value init : op.getInits()) {
    Shape halves(shapeOf(init));
    halves.insert(halves.begin(), 2);
    const Ref carry = planner.allocateForScan(elementTypeOf(init), halves);
    carry.buffer->parity = scan.parity;
    scan.carries.push_back(carry);
    steps.emplace_back(
        Kernel::copy(shapeOf(init), planner.refs.at(init), carry.at(0)));
  }

  planCell();
  const std::vector<Ref> carries = scan.carries;
  const Extent count = scan.count, done = scan.isGuarded ? scan.step : count;
  steps.emplace_back(std::move(scan)).origin = op.getLoc();
  // A loop without a bound has this one, and must not end there unnoticed.
  if (op.getGuarded() && count == kMaxExtent)
    steps.emplace_back(Compare{done, count - 1, RNNC_ERROR_EXTENT});

  for (auto [result, carry] : llvm::zip(op.getFinals(), carries))
    if (!result.use_empty())
      steps.emplace_back(Kernel::copy(shapeOf(result), carry.at(done.mod(2)),
                                      planner.getHome(result)));
  for (Value stacked : op.getStacked()) {
    Shape skipped(shapeOf(stacked));
    skipped[0] -= done;
    if (skipped[0] != 0)
      steps.emplace_back(Kernel::copy(
          skipped, planner.getZeros(elementTypeOf(stacked), skipped.size()),
          planner.getHome(stacked).advance(0, done)));
  }
  return group;
}

Step Planner::planScan(ScanOp scan) { return ScanPlanner(*this, scan).run(); }

} // namespace rnnc
