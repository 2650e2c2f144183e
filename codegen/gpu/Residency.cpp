// The cost model that chooses a cell's tier and layout.
//
// Its figures are cycles, from NVIDIA's published latencies and throughputs.
// None has been measured.
//
// A gang is the blocks that take some sequences through all steps. Each block
// has a share of the units, and a few lanes split each unit's sums. A large
// layer on the grid tier with a run-time batch can spill a few registers.

#include "codegen/gpu/Cell.h"

#include <cmath>

namespace rnnc {

constexpr int64_t kRegisterFile = 1 << 16, kMostRegisters = 255;
constexpr int64_t kMostThreads = 1024, kSchedulers = 4;
constexpr int64_t kMostResidentRows = 16;
/// Counters, addresses and the epilogue's temporaries.
constexpr int64_t kSpareRegisters = 56;
/// A sequence's length, and what a step needs to rest by it.
constexpr int64_t kLengthRegisters = 4;
/// The strides that follow a run-time batch, and a grid's loop over its groups.
constexpr int64_t kBatchRegisters = 12;
/// The most multiply-adds that are written out for one step.
constexpr int64_t kLongestStep = 4096;

constexpr double kShuffleCycles = 25, kStageCycles = 250;
/// From a message's store to its arrival, and what each further round of
/// polling adds.
constexpr double kClusterCycles = 300, kClusterPollCycles = 60;
constexpr double kGridCycles = 700, kGridPollCycles = 400;
constexpr double kLaunchCycles = 5000;
/// What one multiprocessor gets in a cycle, when it runs a launch for a step.
constexpr double kTiledMultiplyAdds = 64, kTiledWeights = 5;

/// The batches that a scan is laid out for, when only the call knows its own.
constexpr int64_t kLikelyBatches[] = {1, 4, 16};

/// The registers that a thread needs for anything but weights.
static int64_t countBusyRegisters(const Cell &cell, const Residency &layout) {
  int64_t held = kSpareRegisters + (cell.lengths ? kLengthRegisters : 0) +
                 (cell.batch.isStatic() ? 0 : kBatchRegisters);
  int64_t passing = 0;
  // A lane keeps the address of each of the cluster's mailboxes that it serves.
  const int64_t peers =
      layout.tier == Tier::Cluster
          ? llvm::divideCeil(layout.blocks, layout.lanes / layout.rows)
          : 0;
  for (const Kernel &stage : cell.stages) {
    const int64_t sums = stage.sums.size();
    // A value from global memory is fetched a step ahead, by its own address.
    held += 2 * (sums + stage.inputs.size()) + 2 * stage.outputs.size();
    for (const Kernel::Transfer &output : stage.outputs)
      held += cell.isPublished(output.ref) ? 2 * peers : 0;
    passing = std::max(passing, (sums + kQuad) * layout.rows + sums * kQuad);
  }
  const int64_t inFlight = std::min<int64_t>(
      llvm::divideCeil(layout.messages, layout.threads), kMessagesInFlight);
  return held + 2 * inFlight + std::max(passing, 2 * inFlight);
}

/// Works out the rest of a layout, and says whether it fits the GPU.
static bool completeLayout(const Cell &cell, const Allowance &gpu,
                           Residency &layout) {
  int64_t widest = 0, widestPublished = 0, quads = 0;
  bool areHalves = true;
  for (const Kernel &stage : cell.stages) {
    widest = std::max(widest, getUnits(stage));
    for (const Kernel::Transfer &output : stage.outputs) {
      if (layout.tier != Tier::Block && cell.isPublished(output.ref)) {
        widestPublished = std::max(widestPublished, getUnits(stage));
        layout.messages += layout.rows * getUnits(stage);
      }
    }
    for (const Kernel::Term &term : getTerms(stage)) {
      quads += layout.countQuads(term);
      areHalves &= term.rhs.buffer->element.isF16();
    }
  }
  layout.quadWords = areHalves ? kQuad / 2 : kQuad;
  // A block that sent nothing could fall two steps behind, and miss a message.
  const int64_t paced = widestPublished ? widestPublished : widest;
  layout.threads = llvm::alignTo(layout.getShare(widest) * layout.lanes, kWarp);
  if ((layout.blocks - 1) * layout.getShare(paced) >= paced ||
      layout.threads > kMostThreads ||
      quads * kQuad * layout.rows > kLongestStep)
    return false;

  // Each scheduler has a quarter of the registers, and hands them out in
  // eights.
  const int64_t registers = std::min<int64_t>(
      llvm::alignDown(kRegisterFile /
                          llvm::alignTo(layout.threads, kSchedulers * kWarp),
                      8),
      kMostRegisters);
  const int64_t free = registers - countBusyRegisters(cell, layout);
  layout.quadsInRegisters = std::min(quads, free / kQuad);

  int64_t words = 0;
  for (const auto &[buffer, local] : cell.locals) {
    layout.localStarts.push_back(words);
    words += (local.isCarry ? 2 : 1) * layout.rows * layout.getPitch(local);
  }
  layout.weightsStart = words;
  words +=
      (quads - layout.quadsInRegisters) * layout.quadWords * layout.threads;
  layout.mailboxStart = words;
  // Two steps' messages, of two words each.
  layout.sharedWords =
      words + (layout.tier == Tier::Cluster ? 4 * layout.messages : 0);
  return free >= 0 && layout.sharedWords * 4 <= gpu.sharedBytes;
}

/// The cycles that one gang takes for one step.
static double estimateStep(const Cell &cell, const Residency &layout) {
  const double warps = layout.threads / kWarp;
  const double turns = std::ceil(warps / kSchedulers);
  const double levels = llvm::Log2_64(layout.lanes);
  double latency = 0, issued = 0, sharedLoads = 0;
  for (const Kernel &stage : cell.stages) {
    double quads = 0;
    for (const Kernel::Term &term : getTerms(stage))
      quads += layout.countQuads(term);
    const double sums = stage.sums.size();
    latency += kStageCycles + (sums ? levels * kShuffleCycles : 0);
    issued += quads * kQuad * layout.rows + 4 * sums * (layout.rows + levels) +
              20 * sums;
    // The sums share their vectors, and eight lanes' quads are one access.
    sharedLoads += quads / std::max(sums, 1.0) * layout.rows *
                   std::max(layout.lanes / 8.0, 1.0);

    const bool sends = llvm::any_of(stage.outputs, [&](const auto &output) {
      return cell.isPublished(output.ref);
    });
    const double polls = std::ceil(1.0 * getUnits(stage) * layout.rows /
                                   (layout.threads * kMessagesInFlight));
    if (sends && layout.tier == Tier::Cluster)
      latency += kClusterCycles + polls * kClusterPollCycles +
                 2.0 * layout.blocks * layout.rows * warps / layout.lanes;
    if (sends && layout.tier == Tier::Grid)
      latency += kGridCycles + polls * kGridPollCycles + layout.blocks;
  }
  const double sharedWeights = layout.mailboxStart - layout.weightsStart;
  return latency +
         std::max(issued * turns, sharedLoads * warps + sharedWeights / kWarp);
}

static double estimateResident(const Cell &cell, const Allowance &gpu,
                               const Residency &layout, int64_t batch) {
  // A cluster lies within one group of multiprocessors, which leaves some over.
  const int64_t usable = layout.tier == Tier::Cluster
                             ? gpu.multiprocessors * 7 / 8
                             : gpu.multiprocessors;
  const int64_t gangs = llvm::divideCeil(batch, layout.rows);
  const int64_t atOnce = std::max<int64_t>(usable / layout.blocks, 1);
  // Of two equals, the one that leaves room for the other direction wins.
  const double crowding = 0.1 * std::min(gangs, atOnce) / atOnce;
  return estimateStep(cell, layout) * llvm::divideCeil(gangs, atOnce) *
         (1 + crowding);
}

static double estimateTiled(const Cell &cell, const Allowance &gpu,
                            int64_t batch) {
  double weights = 0;
  for (const Kernel &stage : cell.stages)
    for (const Kernel::Term &term : getTerms(stage))
      weights += 1.0 * getUnits(stage) * term.depth[0].getStatic();
  return kLaunchCycles * (cell.stages.size() + (cell.lengths ? 1 : 0)) +
         weights * (batch / kTiledMultiplyAdds + 1 / kTiledWeights) /
             gpu.multiprocessors;
}

static SmallVector<std::pair<Tier, int64_t>> listGangs(const Allowance &gpu) {
  SmallVector<std::pair<Tier, int64_t>> gangs{{Tier::Block, 1}};
  // Smaller gangs suit no cell, but let any be tested on the tier.
  for (int64_t blocks = 1; blocks <= gpu.multiprocessors; ++blocks) {
    if (blocks <= gpu.cluster && llvm::isPowerOf2_64(blocks))
      gangs.emplace_back(Tier::Cluster, blocks);
    if (gpu.cooperates)
      gangs.emplace_back(Tier::Grid, blocks);
  }
  return gangs;
}

std::optional<Residency> chooseResidency(const Cell &cell, const Allowance &gpu,
                                         std::optional<Tier> wanted) {
  if (wanted == Tier::Tiled)
    return std::nullopt;
  auto overBatches = [&](function_ref<double(int64_t)> cycles) {
    double logarithms = 0;
    for (int64_t batch : kLikelyBatches)
      logarithms += std::log(cycles(cell.batch.staticOr(batch)));
    return logarithms;
  };

  // The tier that was asked for comes first, then a gang that truly is one.
  std::optional<Residency> best;
  std::tuple least(wanted.has_value(), false, overBatches([&](int64_t n) {
                     return estimateTiled(cell, gpu, n);
                   }));
  for (auto [tier, blocks] : listGangs(gpu)) {
    for (int64_t lanes = 1; lanes <= kWarp; lanes *= 2) {
      for (int64_t rows = 1; rows <= std::min(lanes, kMostResidentRows);
           rows *= 2) {
        Residency layout{tier, blocks, lanes, rows};
        if (!completeLayout(cell, gpu, layout))
          continue;
        const std::tuple cost(wanted && tier != wanted,
                              tier != Tier::Block && blocks == 1,
                              overBatches([&](int64_t n) {
                                return estimateResident(cell, gpu, layout, n);
                              }));
        if (cost < least)
          least = cost, best = layout;
      }
    }
  }
  return best;
}

} // namespace rnnc
