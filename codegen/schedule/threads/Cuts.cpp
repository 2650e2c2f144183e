#include "codegen/schedule/threads/Cuts.h"

#include "codegen/plan/Dependence.h"
#include "codegen/schedule/WeightReuse.h"
#include "codegen/schedule/channels/Channels.h"

namespace rnnc {

namespace {
/// A range of positions along an axis.
struct Cut {
  Extent start, size;
};
} // namespace

/// Cuts an extent into at most `parts` ranges. A fixed extent is cut at
/// multiples of `grain`. For any other, `lets` receives steps that define
/// symbols, so that parts can have the same code.
static SmallVector<Cut, 0> cutExtent(Plan &plan, const Extent &extent,
                                     unsigned parts, int64_t grain,
                                     Steps &lets) {
  SmallVector<Cut, 0> cuts;
  Extent start = 0;
  if (extent.isStatic()) {
    const int64_t grains = llvm::divideCeilSigned(extent.getStatic(), grain);
    const int64_t count = std::min<int64_t>(parts, grains);
    for (int64_t part = 1; part <= count; ++part) {
      const Extent end = Extent::min(
          llvm::divideCeilSigned(part * grains, count) * grain, extent);
      cuts.push_back({start, end - start});
      start = end;
    }
    return cuts;
  }

  auto name = [&](const Extent &value, std::optional<Extent> limit) {
    const Extent symbol = plan.newSymbol();
    lets.emplace_back(Let{symbol, value, std::move(limit)});
    return symbol;
  };
  // These sizes add up to the extent, and a lone row goes to the first part.
  for (unsigned part = 0; part < parts; ++part) {
    Cut cut{name(start, {}), (extent + (parts - 1 - part)).floorDiv(parts)};
    // A name would hide from the schedule that a longer expression is large.
    if (extent.trySymbol())
      cut.size = name(cut.size, extent);
    start = cut.start + cut.size;
    cuts.push_back(std::move(cut));
  }
  return cuts;
}

static void narrowKernel(Kernel &kernel, unsigned axis, const Cut &cut) {
  kernel.shape[axis] = cut.size;
  kernel.forEachRef([&](Ref &ref) { ref = ref.advance(axis, cut.start); });
}

/// A slice of a cell can reuse weights only for the units that it writes
/// itself, so that part of each recurrent product becomes a term of its own.
static void separateOwnUnits(const Kernel &whole, Kernel &slice,
                             const Cut &own) {
  const Extent end = own.start + own.size;
  const Cut ranges[] = {own, {0, own.start}, {end, whole.shape.back() - end}};
  const unsigned depthAxis = whole.shape.size();
  for (auto [original, sum] : llvm::zip(whole.sums, slice.sums)) {
    const auto terms = std::exchange(sum.terms, {});
    for (auto [uncut, term] : llvm::zip(original.terms, terms)) {
      if (!readsOwnOutput(whole, uncut)) {
        sum.terms.push_back(term);
        continue;
      }
      for (const Cut &range : ranges)
        if (range.size != 0)
          sum.terms.push_back({{range.size},
                               term.lhs.advance(depthAxis, range.start),
                               term.rhs.advance(depthAxis, range.start)});
    }
  }
}

Steps cutKernel(Plan &plan, Kernel &kernel, unsigned axis, unsigned parts,
                const Target &target, WeightType weights) {
  // Slices should neither share a cache line nor leave a tile half empty.
  const int64_t line = kBufferAlignment / sizeof(float);
  const bool isDense = llvm::any_of(kernel.outputs, [&](const auto &output) {
    return output.ref.layout.strides[axis] == 1;
  });
  const int64_t grain = isDense ? std::max<int64_t>(line, 2 * target.lanes) : 1;

  Steps steps;
  Phase phase;
  for (const Cut &cut :
       cutExtent(plan, kernel.shape[axis], parts, grain, steps)) {
    Kernel slice = kernel;
    narrowKernel(slice, axis, cut);
    // With int8, a sum has one scale for all of its terms.
    if (axis + 1 == kernel.shape.size() && weights != WeightType::Int8)
      separateOwnUnits(kernel, slice, cut);
    phase.body.emplace_back(Group{{std::move(slice)}});
  }
  steps.emplace_back(std::move(phase));
  return steps;
}

void narrowStep(Step &step, unsigned axis, const Extent &start,
                const Extent &size) {
  step.walk([&](Step &inner) {
    if (auto *channels = inner.getIf<Channels>())
      channels->shape[axis] = size;
    else if (auto *kernel = inner.getIf<Kernel>())
      narrowKernel(*kernel, axis, {start, size});
    if (auto *transform = inner.getIf<Transform>()) {
      transform->frames[axis] = size;
      inner.forEachRef([&](Ref &ref) { ref = ref.advance(axis, start); });
    }
  });
}

static Steps cutStep(Plan &plan, const Step &step, unsigned axis,
                     const Extent &extent, unsigned parts, int64_t grain) {
  Steps steps;
  Phase phase;
  for (const Cut &cut : cutExtent(plan, extent, parts, grain, steps))
    narrowStep(phase.body.emplace_back(Group{{step}}), axis, cut.start,
               cut.size);
  steps.emplace_back(std::move(phase));
  return steps;
}

Steps cutChannels(Plan &plan, const Step &channels, unsigned axis,
                  unsigned parts) {
  const ChannelTiling &tiling = ChannelTiling::of(channels);
  return cutStep(plan, channels, axis, std::get<Channels>(channels).shape[axis],
                 parts, axis == tiling.axis ? tiling.getTileChannels() : 1);
}

Steps cutTransform(Plan &plan, const Step &transform, unsigned axis,
                   unsigned parts) {
  return cutStep(plan, transform, axis,
                 std::get<Transform>(transform).frames[axis], parts, 1);
}

/// Whether each position along the axis keeps to its own row of every buffer in
/// `written`. `strides` holds the length of the rows that are decided already.
static bool keepsToRows(Step &kernel, unsigned axis,
                        const SmallPtrSetImpl<Buffer *> &written,
                        DenseMap<Buffer *, Extent> &strides) {
  DenseMap<Buffer *, Extent> decided = strides;
  bool keeps = true;
  forEachUse(kernel, [&](ArrayUse array) {
    if (!written.contains(array.ref.buffer))
      return;
    const Extent &stride = array.ref.layout.strides[axis];
    const Extent rows = std::exchange(array.extents[axis], 1);
    keeps &=
        decided.try_emplace(array.ref.buffer, stride).first->second == stride &&
        staysInRow(array, stride, rows);
  });
  if (keeps)
    strides = std::move(decided);
  return keeps;
}

std::optional<IndependentRows> IndependentRows::find(Step &step) {
  SmallVector<Step *> kernels;
  bool isPlain = true;
  step.walk([&](Step &inner) {
    if (inner.getIf<Kernel>())
      kernels.push_back(&inner);
    else
      isPlain &= inner.getIf<Group>() || inner.getIf<Loop>() ||
                 (inner.getIf<Scan>() && !inner.stopsByItself());
  });
  if (!isPlain || kernels.empty())
    return std::nullopt;

  const Effects touched(step);
  for (auto [first, rows] :
       llvm::enumerate(kernels[0]->getIf<Kernel>()->shape)) {
    // An extent that the step defines itself cannot be cut outside it.
    if (!isKnownOnEntry(rows) || rows.staticOr(2) < 2)
      continue;
    IndependentRows found{rows, {}};
    DenseMap<Buffer *, Extent> strides;
    for (Step *kernel : kernels) {
      const Shape &shape = kernel->getIf<Kernel>()->shape;
      unsigned axis = kernel == kernels[0] ? first : 0;
      while (axis < shape.size() &&
             (shape[axis] != rows ||
              !keepsToRows(*kernel, axis, touched.written, strides)))
        ++axis;
      if (axis == shape.size())
        break;
      found.axes.push_back(axis);
    }
    if (found.axes.size() == kernels.size())
      return found;
  }
  return std::nullopt;
}

Steps IndependentRows::cut(Plan &plan, Step &step, unsigned parts) const {
  Steps steps;
  Phase phase;
  for (const Cut &range : cutExtent(plan, rows, parts, 1, steps)) {
    const unsigned *axis = axes.begin();
    phase.body.emplace_back(Group{{step}}).walk([&](Step &inner) {
      if (auto *kernel = inner.getIf<Kernel>())
        narrowKernel(*kernel, *axis++, range);
    });
  }
  steps.emplace_back(std::move(phase));
  return steps;
}

} // namespace rnnc
