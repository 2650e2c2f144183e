#include "codegen/schedule/Hoisting.h"

namespace rnnc {

/// Rows of a block. Many tile heights divide these, and the larger one spreads
/// the cost of fetching weights that the cache cannot keep.
constexpr int64_t kBlockRows = 48, kLargeBlockRows = 120;
/// A microcontroller has little RAM, and gains only what one tile does.
constexpr int64_t kFirmwareBlockRows = 4;

/// A joined product of this many vector multiply-adds fits in the processor's
/// window, where it fills the stalls of the step before.
constexpr int64_t kHiddenWork = 64;

/// From this batch on, a step reuses each weight often enough by itself.
constexpr int64_t kAmpleBatch = 24, kTileBatch = 3;

namespace {
struct TimeBlock {
  Extent steps;
  /// The sequences that run side by side, and the rows that a block aims for.
  Extent batch;
  int64_t rows;

  /// A bound on `steps * batch` that never shrinks as an extent grows.
  Extent getRows(const Extent &totalSteps) const;
};
} // namespace

static Extent getBatch(const Kernel &kernel) {
  return product(ArrayRef(kernel.shape).drop_back());
}

static bool hasHoistedProduct(const Kernel &kernel) {
  return !kernel.shape.empty() &&
         llvm::any_of(kernel.sums,
                      [](const auto &sum) { return sum.terms[0].hoisted; });
}

Extent TimeBlock::getRows(const Extent &totalSteps) const {
  if (steps == totalSteps)
    return steps * batch;
  const Extent most =
      batch.isStatic() ? steps * batch : Extent::max(batch, rows);
  return totalSteps.isStatic() ? Extent::min(most, totalSteps * batch) : most;
}

/// Gives no block where the products are better joined to the recurrent ones.
static std::optional<TimeBlock> chooseTimeBlock(ArrayRef<Kernel *> cell,
                                                const Extent &totalSteps,
                                                const Target &target) {
  std::optional<Extent> batch;
  int64_t hoistedVectors = 0, allVectors = 0;
  for (const Kernel *kernel : cell) {
    if (kernel->shape.empty())
      continue;
    if (!batch && hasHoistedProduct(*kernel))
      batch = getBatch(*kernel);
    const int64_t vectors =
        llvm::divideCeil(kernel->shape.back().staticOr(1), target.lanes);
    for (const Kernel::Term &term : getTerms(*kernel)) {
      const int64_t weights = vectors * product(term.depth).staticOr(1);
      allVectors += weights;
      hoistedVectors += term.hoisted ? weights : 0;
    }
  }
  if (!batch || *batch == 0 || totalSteps.staticOr(2) < 2)
    return std::nullopt;
  if (target.gpu)
    return TimeBlock{totalSteps, *batch, 0};

  // Without a float unit, a stored product would cost conversions both ways.
  if (target.isMicrocontroller)
    return target.hasFloatUnit && *batch == 1 && hoistedVectors > kHiddenWork
               ? std::optional(
                     TimeBlock{kFirmwareBlockRows, 1, kFirmwareBlockRows})
               : std::nullopt;

  const int64_t bytes = allVectors * target.lanes * 4;
  const int64_t knownBatch = batch->staticOr(1);
  if (hoistedVectors <= kHiddenWork ||
      knownBatch >= (bytes <= target.l1Bytes ? kTileBatch : kAmpleBatch))
    return std::nullopt;

  const int64_t rows = bytes > target.l2Bytes ? kLargeBlockRows : kBlockRows;
  return TimeBlock{Extent::max(Extent(rows).floorDiv(*batch), 1), *batch, rows};
}

/// Moves the kernel's hoisted terms into a kernel over a whole block, whose
/// results become the initial values of its sums.
static Kernel splitOff(Plan &plan, Kernel &kernel, const Scan &scan,
                       const TimeBlock &block, const Extent &start,
                       const Extent &size) {
  const Extent firstPosition =
      scan.getPosition(scan.isReverse ? start + size - 1 : start);
  const StringRef time = *scan.position.trySymbol();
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
  Ref buffer = plan.allocate(Float32Type::get(plan.location.getContext()),
                             {block.getRows(scan.capacity), wide.back()});
  buffer.layout = Layout::rowMajor(wide);
  buffer = buffer.withLeadingAxis(product(wide));

  Kernel ahead{kernel.shape};
  ahead.keepsSubnormals = kernel.keepsSubnormals;
  ahead.shape.insert(ahead.shape.begin(), size);
  for (Kernel::Sum &sum : llvm::make_filter_range(kernel.sums, isHoisted)) {
    Kernel::Sum early{ahead.numValues++,
                      Combiner::Add,
                      sum.init ? overBlock(sum.init) : Ref(),
                      {}};
    while (!sum.terms.empty() && sum.terms[0].hoisted) {
      Kernel::Term &term = early.terms.emplace_back(sum.terms[0]);
      term.hoisted = false;
      for (Ref *ref : {&term.lhs, &term.rhs, &term.rhsScale})
        if (*ref)
          *ref = overBlock(*ref);
      sum.terms.erase(sum.terms.begin());
    }
    sum.init = buffer.at(scan.position - firstPosition);
    ahead.outputs.push_back({early.value, buffer});
    ahead.sums.push_back(std::move(early));
    buffer.layout.offset += units;
  }
  for (const Kernel::Sum &sum : kernel.sums)
    if (sum.terms.empty())
      kernel.inputs.push_back({sum.value, sum.init});
  llvm::erase_if(kernel.sums,
                 [](const Kernel::Sum &sum) { return sum.terms.empty(); });
  return ahead;
}

/// A GPU's kernels go to `before`.
static void hoistFromScan(Plan &plan, Step &step, const Target &target,
                          Steps &before) {
  Scan &scan = std::get<Scan>(step);
  SmallVector<Kernel *> cell;
  for (Step &inner : scan.body)
    if (auto *kernel = inner.getIf<Kernel>())
      cell.push_back(kernel);
  const std::optional<TimeBlock> block =
      chooseTimeBlock(cell, scan.capacity, target);
  if (!block || scan.isGuarded)
    return;
  for (Kernel *kernel : cell) {
    if (!hasHoistedProduct(*kernel) || getBatch(*kernel) != block->batch)
      continue;
    if (target.gpu) {
      before.emplace_back(splitOff(plan, *kernel, scan, *block, 0, scan.count));
    } else {
      scan.hoisted.emplace_back(splitOff(plan, *kernel, scan, *block,
                                         scan.blockStart, scan.blockSize));
      scan.blockSteps = block->steps;
    }
    plan.buffers.back().origin = step.origin;
  }
}

static void hoistInSteps(Plan &plan, Steps &steps, const Target &target) {
  for (Step &step : std::exchange(steps, {})) {
    step.forEachBody([&](Steps &body) { hoistInSteps(plan, body, target); });
    if (step.getIf<Scan>())
      hoistFromScan(plan, step, target, steps);
    steps.push_back(std::move(step));
  }
}

void hoistProducts(Plan &plan, const Target &target) {
  for (auto [name, list] : plan.getLists())
    hoistInSteps(plan, *list, target);
}

} // namespace rnnc
