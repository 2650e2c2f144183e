#include "codegen/threads/Wavefront.h"

#include "codegen/threads/Dependence.h"

#include <numeric>

namespace rnnc {

/// A wave holds whole blocks of every scan, but no more steps than this.
constexpr int64_t kMostWaveSteps = 240;

namespace {
/// A scan in three pieces: it sets its state up, loops, and hands it out.
struct WaveLayer {
  static std::optional<WaveLayer> match(Step &step);

  /// The length of the row of `buffer` that the scan keeps to at each step, if
  /// there is one: row 0 at its first step, and so on.
  std::optional<Extent> findRow(Buffer *buffer);
  bool canFollow(WaveLayer &below);

  Step before = Group(), loop = Group(), after = Group();
  Extent count;
  int64_t stride = 1;
};
} // namespace

std::optional<WaveLayer> WaveLayer::match(Step &step) {
  auto *group = step.getIf<Group>();
  if (!group)
    return std::nullopt;
  WaveLayer layer;
  for (Step &inner : group->body) {
    const bool hasLoop = layer.loop.getIf<Loop>();
    auto *loop = inner.getIf<Loop>();
    if (loop && !hasLoop && loop->stride.isStatic()) {
      layer.loop = inner;
      layer.count = loop->count;
      layer.stride = loop->stride.getStatic();
    } else if (inner.getIf<Kernel>()) {
      (hasLoop ? layer.after : layer.before)
          .getIf<Group>()
          ->body.push_back(inner);
    } else {
      return std::nullopt;
    }
  }
  return layer.loop.getIf<Loop>() ? std::optional(layer) : std::nullopt;
}

std::optional<Extent> WaveLayer::findRow(Buffer *buffer) {
  Loop &outer = *loop.getIf<Loop>();
  const StringRef time = *outer.counter.trySymbol();
  std::optional<Extent> row;
  bool keeps = true;
  // What names stand for, and the extents that count the steps of a block.
  llvm::StringMap<Extent> meanings;
  SmallVector<Extent> blockSizes, innerCounters;

  auto check = [&](const KernelArray &array) {
    if (array.ref.buffer != buffer)
      return;
    Ref first = array.ref;
    Extent &offset = first.layout.offset;
    offset = offset.substitute([&](StringRef symbol) -> std::optional<Extent> {
      const auto known = meanings.find(symbol);
      return known == meanings.end() ? std::nullopt
                                     : std::optional(known->second);
    });
    const Extent start = offset.substitute(time, 0);
    const Extent length = offset.substitute(time, 1) - start;
    keeps &= offset == start + length * outer.counter &&
             row.value_or(length) == length;
    row = length;
    offset = start;
    // Within a block, a loop or an axis of the kernel goes on by rows.
    for (const Extent &counter : innerCounters)
      if (offset.mentions(*counter.trySymbol()))
        offset -= length * counter;
    keeps &= isKnownOnEntry(offset);
    Shape extents = array.extents;
    for (auto [extent, step] : llvm::zip(extents, first.layout.strides))
      if (llvm::is_contained(blockSizes, extent) && step == length)
        extent = 1;
    keeps = keeps && staysInRow({first, extents, false}, length, count);
  };

  loop.walk([&](Step &step) {
    if (auto *let = step.getIf<Let>()) {
      if (!let->limit)
        meanings[*let->symbol.trySymbol()] = let->value;
      else if (let->value == count - outer.counter && *let->limit == stride)
        blockSizes.push_back(let->symbol);
    } else if (auto *inner = step.getIf<Loop>()) {
      if (llvm::is_contained(blockSizes, inner->count))
        innerCounters.push_back(inner->counter);
    } else if (auto *kernel = step.getIf<Kernel>()) {
      forEachArray(*kernel, check);
    } else {
      step.forEachRef([&](Ref &ref) { keeps &= ref.buffer != buffer; });
    }
  });
  return keeps ? row : std::nullopt;
}

bool WaveLayer::canFollow(WaveLayer &below) {
  const BufferUse early(before), own(loop);
  const BufferUse feeding(below.loop), late(below.after);
  if (count != below.count || early.conflictsWith(feeding, true) ||
      early.conflictsWith(late, true) || own.conflictsWith(late, true))
    return false;
  auto isFedByRows = [&](Buffer *buffer) {
    if (!feeding.written.contains(buffer) && !feeding.read.contains(buffer))
      return true;
    if (!feeding.written.contains(buffer) && !own.written.contains(buffer))
      return true;
    const std::optional<Extent> row = findRow(buffer);
    return row && row == below.findRow(buffer);
  };
  return llvm::all_of(own.read, isFedByRows) &&
         llvm::all_of(own.written, isFedByRows);
}

/// The turns of a loop from `start` on, for up to `steps`; none if `start` lies
/// outside it.
static Step takeWave(Plan &plan, Loop whole, const Extent &start,
                     int64_t steps) {
  const Extent size = plan.newSymbol(), turn = plan.newSymbol();
  whole.body.insert(whole.body.begin(), Let{whole.counter, start + turn});
  return Compare{0,
                 start,
                 0,
                 {Let{size, whole.count - start, steps},
                  Loop{turn, size, whole.stride, std::move(whole.body)}}};
}

std::optional<Steps> makeWavefront(Plan &plan, MutableArrayRef<Step> scans,
                                   unsigned parts, int64_t leastSteps) {
  std::vector<WaveLayer> layers;
  int64_t steps = 1;
  for (Step &scan : scans) {
    std::optional<WaveLayer> layer = WaveLayer::match(scan);
    if (!layer || !llvm::all_of(layers, [&](WaveLayer &below) {
          return layer->canFollow(below);
        }))
      return std::nullopt;
    steps = std::lcm(steps, layer->stride);
    if (steps > kMostWaveSteps)
      return std::nullopt;
    layers.push_back(std::move(*layer));
  }
  steps = llvm::alignTo(leastSteps, steps);

  Group before, after;
  Loop waves{plan.newSymbol(), layers[0].count + steps * (parts - 1), steps};
  Phase phase{Steps(parts, Group())};
  for (auto [index, layer] : llvm::enumerate(layers)) {
    const int64_t part = index * parts / layers.size();
    const Extent start = plan.newSymbol();
    waves.body.emplace_back(Let{start, waves.counter - steps * part});
    phase.body[part].getIf<Group>()->body.push_back(
        takeWave(plan, *layer.loop.getIf<Loop>(), start, steps));
    before.body.push_back(layer.before);
    after.body.push_back(layer.after);
  }
  waves.body.emplace_back(std::move(phase));
  return Steps{Phase{{std::move(before)}}, std::move(waves),
               Phase{{std::move(after)}}};
}

} // namespace rnnc
