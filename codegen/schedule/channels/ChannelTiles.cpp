// The search for the tile of `Channels`, and its cost in the issue slots of
// `TileCost.h`.

#include "codegen/schedule/channels/Channels.h"

#include "codegen/schedule/TileCost.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

/// Slots for each turn of a loop, for the latency at the end of a pass, and to
/// add up the lanes of a vector.
constexpr double kTurnSlots = 1, kPassSlots = 16, kAcrossLanesSlots = 10;
/// Slots that pass while a line arrives from memory.
constexpr double kMemorySlots = 2000;
/// The most slots of a pass that is written out.
constexpr double kLongestWrittenPass = 512;
/// How many vectors a pass works on together, so that each fills the latency of
/// the others.
constexpr int64_t kVectorsInFlight = 4;
/// What the local buffers may take of a microcontroller's stack, and of one
/// thread's registers on a GPU.
constexpr int64_t kFirmwareLocalBytes = 512, kThreadLocalBytes = 640;

void ChannelTiling::print(raw_ostream &os) const {
  os << llvm::formatv(
      "tile: {0} x {1} along i{2}{3}{4}\n", vectors,
      lanesAlongRows ? "1 channel" : std::to_string(lanes) + " lanes", axis,
      lanesAlongRows ? ", " + std::to_string(lanes) + " lanes along the row"
                     : "",
      isWrittenOut ? ", rows in registers" : "");
}

void RowLoop::print(raw_ostream &os) const {
  if (transposes)
    os << "row: transposed in registers\n";
  else if (unroll > 1)
    os << llvm::formatv("row: {0} at a time, partial results {1}\n", unroll,
                        parts);
  if (prefetchDistance)
    os << "prefetch: step " << position + prefetchDistance << "\n";
}

namespace {
/// Prices one tiling.
struct ChannelCost {
  int64_t countVectors(const Extent &length) const {
    return llvm::divideCeil(length.getStatic(), tiling.getVectorElements());
  }
  /// The distance between the lanes of a vector.
  const Extent &getLaneStride(const Ref &ref) const {
    const Shape &strides = ref.layout.strides;
    return tiling.lanesAlongRows ? strides.back() : strides[tiling.axis];
  }
  bool isScattered(const Ref &ref) const {
    return tiling.lanes > 1 && getLaneStride(ref) != 0 &&
           getLaneStride(ref) != 1;
  }
  RowLoop chooseLoop(const Kernel &kernel) const;
  bool fits(Step &channels) const;
  double pricePass(const Kernel &kernel, int64_t vectors) const;
  double priceTile(Steps &steps, int64_t vectors) const;
  double price(Channels &channels) const;

  const ChannelTiling &tiling;
  const Guess &guess;
  const Target &target;
};
} // namespace

static double countArithmetic(const Kernel &kernel) {
  return EpilogueCost(kernel).slots + kernel.folds.size();
}

static SetVector<Buffer *> findLocals(Step &channels) {
  SetVector<Buffer *> locals;
  channels.walk([&](Step &step) {
    step.forEachRef([&](Ref &ref) {
      if (ref.buffer->isLocal())
        locals.insert(ref.buffer);
    });
  });
  return locals;
}

RowLoop ChannelCost::chooseLoop(const Kernel &kernel) const {
  RowLoop loop;
  if (kernel.numValues == 1 && kernel.outputs.size() == 1 &&
      kernel.folds.empty() && !tiling.lanesAlongRows) {
    const Ref &from = kernel.inputs[0].ref, &to = kernel.outputs[0].ref;
    const Ref &rows = from.buffer->isLocal() ? to : from;
    loop.transposes = from.buffer->isLocal() != to.buffer->isLocal() &&
                      isScattered(rows) && rows.layout.strides.back() == 1;
  }
  if (target.gpu || target.isRecompiled)
    return loop;
  const int64_t most = countVectors(kernel.shape.back());
  if (!kernel.folds.empty())
    loop.parts = std::min<int64_t>(
        std::ceil(target.chains / (tiling.vectors * countArithmetic(kernel))),
        llvm::divideCeil(most, 4));
  const int64_t inFlight = target.isMicrocontroller ? 1 : kVectorsInFlight;
  loop.unroll = std::min<int64_t>(
      llvm::alignTo(llvm::divideCeil(inFlight, tiling.vectors), loop.parts),
      most);
  return loop;
}

bool ChannelCost::fits(Step &channels) const {
  int64_t bytes = 0;
  for (const Buffer *local : findLocals(channels))
    bytes += countVectors(local->shape[0]) * tiling.vectors * tiling.lanes *
             local->getElementBytes();
  bool fits =
      bytes <= (target.isMicrocontroller            ? kFirmwareLocalBytes
                : target.gpu && tiling.isWrittenOut ? kThreadLocalBytes
                                                    : target.l1Bytes * 5 / 8);
  channels.walk([&](Step &step) {
    auto *kernel = step.getIf<Kernel>();
    if (!kernel)
      return;
    const int64_t turns = countVectors(kernel->shape.back());
    fits &= kernel->folds.empty() || turns <= kLongestRun;
    if (target.gpu || kernel->shape.back() == 1)
      return;
    // These stay in registers for the whole pass, for each vector of the tile.
    int64_t held = kernel->folds.size() * chooseLoop(*kernel).parts;
    for (const Kernel::Transfer &input : kernel->inputs)
      held += input.ref.layout.strides.back() == 0;
    for (const Kernel::Transfer &output : kernel->outputs)
      held += tiling.isWrittenOut && output.ref.buffer->isLocal() ? turns : 0;
    fits &= (tiling.vectors == 1 && !tiling.isWrittenOut) ||
            held * tiling.vectors <= target.registers * 5 / 8;
    fits &= !tiling.isWrittenOut ||
            turns * tiling.vectors * countArithmetic(*kernel) <=
                kLongestWrittenPass;
  });
  return fits;
}

double ChannelCost::pricePass(const Kernel &kernel, int64_t vectors) const {
  const RowLoop loop = chooseLoop(kernel);
  const int64_t turns = countVectors(kernel.shape.back());
  // The loads and stores of each turn, and those of the whole pass.
  double moves = 0, once = 0;
  auto add = [&](const Ref &ref, double weight) {
    const bool isRow = ref.layout.strides.back() != 0;
    if (ref.buffer->isLocal()) {
      moves += isRow && !tiling.isWrittenOut ? weight * vectors : 0;
      return;
    }
    const double each = loop.transposes    ? 1 + llvm::Log2_64(tiling.lanes)
                        : isScattered(ref) ? 2 * tiling.lanes - 1
                                           : 1;
    (isRow ? moves : once) +=
        weight * each * (ref.layout.strides[tiling.axis] == 0 ? 1 : vectors);
  };
  for (const Kernel::Transfer &input : kernel.inputs)
    add(input.ref, 1);
  for (const Kernel::Transfer &output : kernel.outputs)
    add(output.ref, 1.5);

  const double arithmetic = countArithmetic(kernel) * vectors;
  const double latency =
      kernel.folds.empty() ? 0 : 1.0 * target.chains / loop.parts;
  const double each =
      (target.isMicrocontroller
           ? arithmetic + moves
           : std::max({arithmetic, moves, latency}) + moves / 8) +
      (tiling.isWrittenOut ? 0 : kTurnSlots / loop.unroll);
  const double ending =
      loop.parts - 1 +
      (tiling.lanesAlongRows && tiling.lanes > 1 ? kAcrossLanesSlots : 0);
  const double stall = target.isMicrocontroller ? 0 : kPassSlots;
  return turns * each + once + ending * vectors * kernel.folds.size() +
         stall * (EpilogueCost(kernel).functions + (kernel.shape.back() != 1));
}

double ChannelCost::priceTile(Steps &steps, int64_t vectors) const {
  double slots = 0;
  for (Step &step : steps)
    if (auto *scan = step.getIf<Scan>())
      slots += guess(scan->countStepsHere()) * priceTile(scan->body, vectors);
    else
      slots += pricePass(std::get<Kernel>(step), vectors);
  return slots;
}

/// With the tails that the emitter makes.
double ChannelCost::price(Channels &channels) const {
  const Extent &extent = channels.shape[tiling.axis];
  const int64_t count = guess(extent), width = tiling.getVectorChannels();
  const int64_t tiles = count / tiling.getTileChannels(),
                rest = count % tiling.getTileChannels();
  double slots = tiles * priceTile(channels.body, tiling.vectors);
  if (rest && extent.isStatic())
    slots += priceTile(channels.body, llvm::divideCeil(rest, width));
  else if (const int64_t lone = rest / width + rest % width)
    slots += lone * priceTile(channels.body, 1);
  for (auto [axis, other] : llvm::enumerate(channels.shape))
    slots *= axis == tiling.axis ? 1 : guess(other);
  return slots;
}

double estimateChannelCycles(Step &channels, const Guess &guess,
                             const Target &target) {
  return ChannelCost{ChannelTiling::of(channels), guess, target}.price(
             std::get<Channels>(channels)) /
         kSlotsPerCycle;
}

/// Of two that cost the same, the earlier is better.
static std::vector<ChannelTiling> listTilings(Step &step,
                                              const Target &target) {
  const Shape &shape = std::get<Channels>(step).shape;
  int64_t longest = 1;
  step.walk([&](Step &inner) {
    if (auto *kernel = inner.getIf<Kernel>())
      longest = std::max(longest, kernel->shape.back().getStatic());
  });
  std::vector<ChannelTiling> tilings;
  ChannelTiling next;
  for (next.axis = shape.size(); next.axis-- > 0;) {
    for (const bool alongRows : {false, true}) {
      // A narrower vector is never slower, and on some cores it is faster.
      const int64_t wanted =
          alongRows ? longest : shape[next.axis].staticOr(target.lanes);
      next.lanesAlongRows = alongRows;
      next.lanes = std::min<int64_t>(
          target.lanes, std::max<int64_t>(llvm::PowerOf2Ceil(wanted), 4));
      for (next.vectors = 1;
           next.vectors <= (target.gpu ? 1 : kVectorsInFlight);
           next.vectors *= 2)
        for (const bool isWrittenOut : {false, true})
          next.isWrittenOut = isWrittenOut, tilings.push_back(next);
    }
  }
  return tilings;
}

static void scheduleLoops(Steps &steps, Scan *cellOf, const ChannelCost &cost) {
  const Target &target = cost.target;
  for (Step &step : steps) {
    if (auto *scan = step.getIf<Scan>()) {
      scheduleLoops(scan->body, scan, cost);
      continue;
    }
    const Kernel &kernel = std::get<Kernel>(step);
    auto loop = std::make_shared<RowLoop>(cost.chooseLoop(kernel));
    step.schedule = loop;
    if (!cellOf)
      continue;
    for (const Kernel::Transfer &output : kernel.outputs)
      for (const Ref &carry : cellOf->carries)
        loop->updatesCarry |= carry.buffer == output.ref.buffer;
    bool moves = false;
    step.forEachRef([&](Ref &ref) {
      moves |= ref.layout.offset.mentions(*cellOf->position.trySymbol());
    });
    if (!moves || target.gpu || target.isMicrocontroller || target.isRecompiled)
      continue;
    const int64_t steps = std::ceil(
        kMemorySlots / cost.priceTile(cellOf->body, cost.tiling.vectors));
    loop->prefetchDistance = cellOf->isReverse ? -steps : steps;
    loop->position = cellOf->position;
  }
}

bool chooseChannelTiles(Step &step, const Guess &guess, const Target &target) {
  std::shared_ptr<ChannelTiling> best;
  double least = INFINITY;
  for (const ChannelTiling &tiling : listTilings(step, target)) {
    const ChannelCost cost{tiling, guess, target};
    // A larger tile is more code, so it has to gain something.
    if (const double slots = cost.price(std::get<Channels>(step));
        slots < least * 0.99 && cost.fits(step))
      least = slots, best = std::make_shared<ChannelTiling>(tiling);
  }
  if (!best)
    return false;

  const ChannelCost cost{*best, guess, target};
  for (Buffer *local : findLocals(step))
    local->shape = {cost.countVectors(local->shape[0]), best->vectors,
                    best->lanes};
  scheduleLoops(std::get<Channels>(step).body, nullptr, cost);
  step.schedule = std::move(best);
  return true;
}

} // namespace rnnc
