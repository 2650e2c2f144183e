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

static Read readLength(Plan &plan, const Scan &scan, const Ref &length) {
  return {plan.newSymbol(), length, 0, scan.capacity, 0, RNNC_ERROR_LENGTH};
}

/// Checks every length, and ends the scan with the longest sequence. Returns
/// the steps that run if that one is in range.
Steps &Planner::checkLengths(ScanOp op, Scan &scan, Steps &steps) {
  const Ref lengths = scan.lengths = refs.at(op.getLengths());
  scan.sequences = shapeOf(op.getLengths())[0];
  Loop each{plan.newSymbol(), scan.sequences};
  each.isIndependent = true;
  each.body.emplace_back(readLength(plan, scan, lengths.at(each.counter)));
  steps.emplace_back(std::move(each));
  // A GPU's host lays out every step in advance, and cannot read the lengths.
  if (target.gpu)
    return steps;

  const Ref longest = plan.allocate(lengths.buffer->element, {});
  Kernel maximum{{}, 1};
  maximum.sums.push_back({0,
                          Combiner::Max,
                          getZeros(lengths.buffer->element, 0),
                          {{{scan.sequences}, lengths, {}}}});
  maximum.outputs.push_back({0, longest});
  steps.emplace_back(std::move(maximum));
  Read &last =
      std::get<Read>(steps.emplace_back(readLength(plan, scan, longest)));
  scan.count = last.symbol;
  return last.body;
}

/// Gives a sequence that has ended its old state back, and an output of zeros.
Step Planner::holdFinishedSequences(ScanOp op, const Scan &scan) {
  Loop each{plan.newSymbol(), scan.sequences};
  each.isIndependent = true;
  const Extent row = each.counter;
  Read length = readLength(plan, scan, scan.lengths.at(row));
  Compare finished{length.symbol, scan.position};
  for (auto [carry, init] : llvm::zip(scan.carries, op.getInits()))
    finished.body.emplace_back(Kernel::copy(shapeOf(init).drop_front(),
                                            carry.at(scan.parity).at(row),
                                            carry.at(1 - scan.parity).at(row)));
  for (Value stacked : op.getStacked())
    finished.body.emplace_back(
        Kernel::copy(shapeOf(stacked).drop_front(2),
                     getZeros(elementTypeOf(stacked), rankOf(stacked) - 2),
                     getHome(stacked).at(scan.position).at(row)));
  length.body.emplace_back(std::move(finished));
  each.body.emplace_back(std::move(length));
  return each;
}

void Planner::planCell(ScanOp op, Scan &scan) {
  SmallVector<Ref> results;
  for (auto [argument, carry] : llvm::zip(op.getCarries(), scan.carries)) {
    refs[argument] = carry.at(scan.parity);
    results.push_back(carry.at(1 - scan.parity));
  }
  for (auto [argument, array] : llvm::zip(op.getSlices(), op.getSliced())) {
    const Ref slice = refs.at(array).at(scan.position);
    refs[argument] = slice;
  }
  for (Value stacked : op.getStacked())
    results.push_back(getHome(stacked).at(scan.position));

  scan.body = planBlock(*op.getBody(), results);
  // A scan that ends with its only sequence never runs past that one's end.
  if (scan.lengths && (scan.count == scan.capacity || scan.sequences != 1))
    scan.hold.push_back(holdFinishedSequences(op, scan));
}

Step Planner::planScan(ScanOp op) {
  auto next = [&] { return plan.newSymbol(); };
  Scan scan{op.getSteps(),   op.getSteps(),  next(), next(),
            next(),          next(),         next(), next(),
            op.getReverse(), op.getGuarded()};
  Group group;
  Steps &steps =
      op.getLengths() ? checkLengths(op, scan, group.body) : group.body;
  for (Value init : op.getInits()) {
    Shape halves(shapeOf(init));
    halves.insert(halves.begin(), 2);
    const Ref carry = allocateForScan(elementTypeOf(init), halves);
    carry.buffer->parity = scan.parity;
    scan.carries.push_back(carry);
    steps.emplace_back(Kernel::copy(shapeOf(init), refs.at(init), carry.at(0)));
  }

  planCell(op, scan);
  const std::vector<Ref> carries = scan.carries;
  const Extent count = scan.count, done = scan.isGuarded ? scan.step : count;
  steps.emplace_back(std::move(scan)).origin = op.getLoc();
  // A loop without a bound has this one, and must not end there unnoticed.
  if (op.getGuarded() && count == kMaxExtent)
    steps.emplace_back(Compare{done, count - 1, RNNC_ERROR_EXTENT});

  for (auto [result, carry] : llvm::zip(op.getFinals(), carries))
    if (!result.use_empty())
      steps.emplace_back(Kernel::copy(shapeOf(result), carry.at(done.mod(2)),
                                      getHome(result)));
  for (Value stacked : op.getStacked()) {
    Shape skipped(shapeOf(stacked));
    skipped[0] -= done;
    if (skipped[0] != 0)
      steps.emplace_back(Kernel::copy(
          skipped, getZeros(elementTypeOf(stacked), skipped.size()),
          getHome(stacked).advance(0, done)));
  }
  return group;
}

} // namespace rnnc
