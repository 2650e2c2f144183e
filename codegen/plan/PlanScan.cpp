// Plans a scan:
//
//   copy the initial state into one half of each carry
//   for each block of steps:
//     the hoisted products of the whole block
//     for each step: the cell, from one half of each carry into the other
//   copy the final state out

#include "codegen/plan/Planner.h"

#include "codegen/plan/TimeBlock.h"
#include "runtime/rnnc_runtime.h"

namespace rnnc {

class Planner::ScanPlanner {
public:
  ScanPlanner(Planner &planner, ScanOp scan)
      : planner(planner), plan(planner.plan), scan(scan),
        count(scan.getSteps()), step(plan.newSymbol()),
        position(plan.newSymbol()), parity(plan.newSymbol()),
        stepsDone(plan.newSymbol()),
        blockStart(isOneBlock() ? 0 : plan.newSymbol()),
        blockSize(isOneBlock() ? count : plan.newSymbol()) {}

  Step run();

private:
  /// A GPU's host lays out every step in advance, and cannot read the lengths.
  bool isOneBlock() const { return planner.target.gpu.has_value(); }
  Steps &checkLengths(Steps &steps);
  Steps planCell();
  Step holdFinishedSequences();
  Steps hoistProducts(Steps &cell);
  void hoistProducts(Kernel &kernel, const Extent &firstPosition, Steps &block);
  void addLoops(Steps &steps);
  Extent getPosition(const Extent &ofStep) {
    return scan.getReverse() ? count - 1 - ofStep : ofStep;
  }

  Planner &planner;
  Plan &plan;
  ScanOp scan;
  /// How many steps run.
  Extent count;
  const Extent step, position, parity, stepsDone, blockStart, blockSize;
  std::optional<TimeBlock> timeBlock;
  /// Both halves of each carry, along a first axis.
  SmallVector<Ref> carries;
};

/// Checks every length, and ends the scan with the longest sequence. Returns
/// the steps that run if that one is in range.
Steps &Planner::ScanPlanner::checkLengths(Steps &steps) {
  const Ref lengths = planner.refs.at(scan.getLengths());
  auto read = [&](const Ref &length) {
    return Read{plan.newSymbol(), length, 0,
                scan.getSteps(),  0,      RNNC_ERROR_LENGTH};
  };
  Loop each{plan.newSymbol(), shapeOf(scan.getLengths())[0]};
  each.isIndependent = true;
  each.body.emplace_back(read(lengths.at(each.counter)));
  steps.emplace_back(std::move(each));
  if (isOneBlock())
    return steps;

  const Ref longest = plan.allocate(lengths.buffer->element, {});
  Kernel maximum{{}, 1};
  maximum.sums.push_back({0,
                          Combiner::Max,
                          planner.getZeros(lengths.buffer->element, 0),
                          {{Shape(shapeOf(scan.getLengths())), lengths, {}}}});
  maximum.outputs.push_back({0, longest});
  steps.emplace_back(std::move(maximum));
  Read &last = std::get<Read>(steps.emplace_back(read(longest)));
  count = last.symbol;
  return last.body;
}

/// The cell computes every row. This undoes it for those past their end.
Step Planner::ScanPlanner::holdFinishedSequences() {
  Loop each{plan.newSymbol(), shapeOf(scan.getLengths())[0]};
  each.isIndependent = true;
  const Extent row = each.counter;
  Read length{plan.newSymbol(),
              planner.refs.at(scan.getLengths()).at(row),
              0,
              scan.getSteps(),
              0,
              RNNC_ERROR_LENGTH};
  Compare finished{length.symbol, position};
  for (auto [carry, init] : llvm::zip(carries, scan.getInits()))
    finished.body.emplace_back(Kernel::copy(shapeOf(init).drop_front(),
                                            carry.at(parity).at(row),
                                            carry.at(1 - parity).at(row)));
  for (Value stacked : scan.getStacked())
    finished.body.emplace_back(Kernel::copy(
        shapeOf(stacked).drop_front(2),
        planner.getZeros(elementTypeOf(stacked), rankOf(stacked) - 2),
        planner.getHome(stacked).at(position).at(row)));
  length.body.emplace_back(std::move(finished));
  each.body.emplace_back(std::move(length));
  return each;
}

Steps Planner::ScanPlanner::planCell() {
  SmallVector<Ref> results;
  for (auto [argument, carry] : llvm::zip(scan.getCarries(), carries)) {
    planner.refs[argument] = carry.at(parity);
    results.push_back(carry.at(1 - parity));
  }
  for (auto [argument, array] : llvm::zip(scan.getSlices(), scan.getSliced())) {
    const Ref slice = planner.refs.at(array).at(position);
    planner.refs[argument] = slice;
  }
  for (Value stacked : scan.getStacked())
    results.push_back(planner.getHome(stacked).at(position));

  Steps cell = planner.planBlock(*scan.getBody(), results);
  for (Step &inner : cell)
    if (auto *kernel = inner.getIf<Kernel>())
      kernel->parity = parity, kernel->stepsDone = stepsDone;
  if (scan.getLengths() && (isOneBlock() || shapeOf(scan.getLengths())[0] != 1))
    cell.push_back(holdFinishedSequences());
  return cell;
}

/// Moves the kernel's hoisted terms into a kernel over a whole block, whose
/// results become the initial values of its sums.
void Planner::ScanPlanner::hoistProducts(Kernel &kernel,
                                         const Extent &firstPosition,
                                         Steps &block) {
  const StringRef time = *position.trySymbol();
  auto overBlock = [&](const Ref &ref) {
    Ref stacked = ref.withLeadingAxis(ref.layout.offset.slope(time));
    stacked.layout.offset = ref.layout.offset.substitute(time, firstPosition);
    return stacked;
  };
  auto isHoisted = [](const Kernel::Sum &sum) { return sum.terms[0].hoisted; };
  const int64_t sums = llvm::count_if(kernel.sums, isHoisted);

  // Each row of the block holds the sums side by side.
  Shape wide = kernel.shape;
  const Extent units = wide.back();
  wide.back() *= sums;
  Ref buffer =
      plan.allocate(Float32Type::get(scan.getContext()),
                    {timeBlock->getRows(scan.getSteps()), wide.back()});
  buffer.layout = Layout::rowMajor(wide);
  buffer = buffer.withLeadingAxis(product(wide));

  Kernel ahead{kernel.shape};
  ahead.keepsSubnormals = kernel.keepsSubnormals;
  ahead.shape.insert(ahead.shape.begin(), blockSize);
  for (Kernel::Sum &sum : llvm::make_filter_range(kernel.sums, isHoisted)) {
    Kernel::Sum early{ahead.numValues++,
                      Combiner::Add,
                      sum.init ? overBlock(sum.init) : Ref(),
                      {}};
    while (!sum.terms.empty() && sum.terms[0].hoisted) {
      const Kernel::Term &term = sum.terms[0];
      early.terms.push_back(
          {term.depth, overBlock(term.lhs), overBlock(term.rhs)});
      sum.terms.erase(sum.terms.begin());
    }
    sum.init = buffer.at(position - firstPosition);
    ahead.outputs.push_back({early.value, buffer});
    ahead.sums.push_back(std::move(early));
    buffer.layout.offset += units;
  }
  for (const Kernel::Sum &sum : kernel.sums)
    if (sum.terms.empty())
      kernel.inputs.push_back({sum.value, sum.init});
  llvm::erase_if(kernel.sums,
                 [](const Kernel::Sum &sum) { return sum.terms.empty(); });
  block.emplace_back(std::move(ahead));
}

Steps Planner::ScanPlanner::hoistProducts(Steps &cell) {
  SmallVector<Kernel *> kernels;
  for (Step &inner : cell)
    if (auto *kernel = inner.getIf<Kernel>())
      kernels.push_back(kernel);
  timeBlock = chooseTimeBlock(kernels, scan.getSteps(), planner.target);

  Steps block;
  const Extent first =
      getPosition(scan.getReverse() ? blockStart + blockSize - 1 : blockStart);
  for (Kernel *kernel : kernels)
    if (timeBlock && timeBlock->includes(*kernel))
      hoistProducts(*kernel, first, block);
  return block;
}

void Planner::ScanPlanner::addLoops(Steps &steps) {
  Steps cell = planCell();
  Steps block = scan.getGuarded() ? Steps() : hoistProducts(cell);
  const Extent done = block.empty() ? step : blockStart + step;
  cell.insert(cell.begin(), {Let{position, getPosition(done)},
                             Let{parity, done.mod(2)}, Let{stepsDone, done}});
  if (scan.getGuarded()) {
    steps.emplace_back(
        While{step, count, carries[0].at(step.mod(2)), std::move(cell)});
    // A loop without a bound has this one, and must not end there unnoticed.
    if (count == kMaxExtent)
      steps.emplace_back(Compare{step, count - 1, RNNC_ERROR_EXTENT});
    count = step;
  } else if (block.empty() || isOneBlock()) {
    llvm::move(block, std::back_inserter(steps));
    steps.emplace_back(Loop{step, count, 1, std::move(cell)});
  } else {
    block.insert(block.begin(),
                 Let{blockSize, count - blockStart, timeBlock->steps});
    block.emplace_back(Loop{step, blockSize, 1, std::move(cell)});
    steps.emplace_back(
        Loop{blockStart, count, timeBlock->steps, std::move(block)});
  }
}

Step Planner::ScanPlanner::run() {
  Group group;
  Steps &steps = scan.getLengths() ? checkLengths(group.body) : group.body;
  for (Value init : scan.getInits()) {
    Shape halves(shapeOf(init));
    halves.insert(halves.begin(), 2);
    carries.push_back(planner.allocateForScan(elementTypeOf(init), halves));
    steps.emplace_back(Kernel::copy(shapeOf(init), planner.refs.at(init),
                                    carries.back().at(0)));
  }

  addLoops(steps);

  for (auto [result, carry] : llvm::zip(scan.getFinals(), carries))
    if (!result.use_empty())
      steps.emplace_back(Kernel::copy(shapeOf(result), carry.at(count.mod(2)),
                                      planner.getHome(result)));
  for (Value stacked : scan.getStacked()) {
    Shape skipped(shapeOf(stacked));
    skipped[0] -= count;
    if (skipped[0] != 0)
      steps.emplace_back(Kernel::copy(
          skipped, planner.getZeros(elementTypeOf(stacked), skipped.size()),
          planner.getHome(stacked).advance(0, count)));
  }
  return group;
}

Step Planner::planScan(ScanOp scan) { return ScanPlanner(*this, scan).run(); }

} // namespace rnnc
