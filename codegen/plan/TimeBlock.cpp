#include "codegen/plan/TimeBlock.h"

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

static Extent getBatch(const Kernel &kernel) {
  return product(ArrayRef(kernel.shape).drop_back());
}

static bool hasHoistedProduct(const Kernel &kernel) {
  return !kernel.shape.empty() &&
         llvm::any_of(kernel.sums,
                      [](const auto &sum) { return sum.terms[0].hoisted; });
}

bool TimeBlock::includes(const Kernel &kernel) const {
  return hasHoistedProduct(kernel) && getBatch(kernel) == batch;
}

Extent TimeBlock::getRows(const Extent &totalSteps) const {
  if (steps == totalSteps)
    return steps * batch;
  const Extent most =
      batch.isStatic() ? steps * batch : Extent::max(batch, rows);
  return totalSteps.isStatic() ? Extent::min(most, totalSteps * batch) : most;
}

std::optional<TimeBlock> chooseTimeBlock(ArrayRef<Kernel *> cell,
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
    for (const Kernel::Sum &sum : kernel->sums) {
      for (const Kernel::Term &term : sum.terms) {
        const int64_t weights = vectors * product(term.depth).staticOr(1);
        allVectors += weights;
        hoistedVectors += term.hoisted ? weights : 0;
      }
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

} // namespace rnnc
