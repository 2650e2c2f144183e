// Runs stacked layers at once, each a block of steps behind the one below.

#include "codegen/schedule/threads/Cuts.h"

#include "codegen/plan/Dependence.h"

#include <numeric>

namespace rnnc {

/// A wave holds whole blocks of every scan, but no more steps than this.
constexpr int64_t kMostWaveSteps = 240;

namespace {
/// The group of a scan, in three pieces: the kernels that set its state up, the
/// scan, and those that hand the state out.
struct WaveLayer {
  static std::optional<WaveLayer> split(Step &step);

  /// If step t touches only row t of the buffer, the length of those rows.
  std::optional<Extent> findRow(Buffer *buffer);
  bool canFollow(WaveLayer &below);
  Scan &getScan() { return std::get<Scan>(scan); }

  Step before, scan, after;
};
} // namespace

std::optional<WaveLayer> WaveLayer::split(Step &step) {
  auto *group = step.getIf<Group>();
  if (!group)
    return std::nullopt;
  Steps &steps = group->body;
  auto isKernel = [](Step &inner) { return inner.getIf<Kernel>(); };
  const auto middle = llvm::find_if_not(steps, isKernel);
  auto *scan = middle == steps.end() ? nullptr : middle->getIf<Scan>();
  if (!scan || scan->isGuarded || !scan->blockSteps.isStatic() ||
      !std::all_of(middle + 1, steps.end(), isKernel))
    return std::nullopt;
  return WaveLayer{Group{{steps.begin(), middle}}, *middle,
                   Group{{middle + 1, steps.end()}}};
}

std::optional<Extent> WaveLayer::findRow(Buffer *buffer) {
  Scan &own = getScan();
  std::optional<Extent> row;
  bool keeps = !own.isReverse;
  auto check = [&](const ArrayUse &array, const Extent &time) {
    if (array.ref.buffer != buffer)
      return;
    Ref first = array.ref;
    Extent &offset = first.layout.offset;
    const Extent start = offset.substitute(*time.trySymbol(), 0);
    const Extent length = offset.substitute(*time.trySymbol(), 1) - start;
    keeps &= offset == start + length * time && isKnownOnEntry(start) &&
             row.value_or(length) == length;
    row = length;
    offset = start;
    // A hoisted kernel has an axis that goes through the rows of its block.
    Shape extents = array.extents;
    for (auto [extent, stride] : llvm::zip(extents, first.layout.strides))
      if (extent == own.blockSize && stride == length)
        extent = 1;
    keeps = keeps && staysInRow({first, extents, false}, length, own.count);
  };
  scan.forEachBody([&](Steps &steps) {
    const Extent &time = &steps == &own.hoisted ? own.blockStart : own.position;
    for (Step &outer : steps)
      outer.walk([&](Step &step) {
        forEachUse(step, [&](const ArrayUse &array) { check(array, time); });
      });
  });
  return keeps ? row : std::nullopt;
}

bool WaveLayer::canFollow(WaveLayer &below) {
  const Effects early(before), own(scan);
  const Effects feeding(below.scan), late(below.after);
  if (getScan().count != below.getScan().count ||
      early.conflictsWith(feeding, true) || early.conflictsWith(late, true) ||
      own.conflictsWith(late, true))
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

/// Up to `steps` steps of the scan from `start` on; none if that lies outside
/// it.
static Step takeWave(Plan &plan, Scan scan, const Extent &start,
                     int64_t steps) {
  const Let size{plan.newSymbol(), scan.count - start, steps};
  scan.wave = {start, size.symbol};
  return Compare{0, start, 0, {size, std::move(scan)}};
}

std::optional<Steps> makeWavefront(Plan &plan, MutableArrayRef<Step> scans,
                                   unsigned parts, int64_t leastSteps) {
  std::vector<WaveLayer> layers;
  int64_t steps = 1;
  for (Step &scan : scans) {
    std::optional<WaveLayer> layer = WaveLayer::split(scan);
    if (!layer || !llvm::all_of(layers, [&](WaveLayer &below) {
          return layer->canFollow(below);
        }))
      return std::nullopt;
    steps = std::lcm(
        steps, std::max<int64_t>(layer->getScan().blockSteps.getStatic(), 1));
    if (steps > kMostWaveSteps)
      return std::nullopt;
    layers.push_back(std::move(*layer));
  }
  steps = llvm::alignTo(leastSteps, steps);

  Group before, after;
  Loop waves{plan.newSymbol(), layers[0].getScan().count + steps * (parts - 1),
             steps};
  Phase phase{Steps(parts, Group())};
  for (auto [index, layer] : llvm::enumerate(layers)) {
    const int64_t part = index * parts / layers.size();
    const Extent start = plan.newSymbol();
    waves.body.emplace_back(Let{start, waves.counter - steps * part});
    phase.body[part].getIf<Group>()->body.push_back(
        takeWave(plan, layer.getScan(), start, steps));
    before.body.push_back(layer.before);
    after.body.push_back(layer.after);
  }
  waves.body.emplace_back(std::move(phase));
  return Steps{Phase{{std::move(before)}}, std::move(waves),
               Phase{{std::move(after)}}};
}

} // namespace rnnc
