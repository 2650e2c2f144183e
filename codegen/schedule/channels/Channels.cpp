// Decides which scans, and which runs of kernels, become `Channels`.

#include "codegen/schedule/channels/Channels.h"

#include "codegen/plan/Dependence.h"
#include "codegen/schedule/Carries.h"
#include "codegen/schedule/Cost.h"

namespace rnnc {

/// How many kernels on each side of a sum are tried, and how many a cell may
/// have.
constexpr size_t kFarthestKernel = 8, kLongestChannelCell = 32;

namespace {
class ChannelFuser {
public:
  ChannelFuser(Plan &plan, const CompileOptions &options)
      : plan(plan), options(options), cost(Guess(plan), options),
        uses(plan.countUses()) {}

  /// Returns whether the steps held a scan that has become `Channels`.
  bool fuseScans(Steps &steps);
  void fuseRuns(Steps &steps);

private:
  void mergeKernels(Steps &kernels);
  std::optional<Step> fuseScan(Step &step);
  std::optional<Step> fuseRun(MutableArrayRef<Step> run);
  std::optional<Step> schedule(Channels channels,
                               MutableArrayRef<Step> replaced);

  Plan &plan;
  const CompileOptions &options;
  StepCost cost;
  const DenseMap<Buffer *, unsigned> uses;
};
} // namespace

void ChannelFuser::mergeKernels(Steps &kernels) {
  const DenseMap<Buffer *, unsigned> inside = countBufferUses(kernels);
  mergeIntoPasses(plan, kernels, [&](Buffer *buffer) {
    return buffer->kind == Buffer::Kind::Workspace &&
           !llvm::is_contained(plan.newStates, buffer) &&
           inside.lookup(buffer) == uses.lookup(buffer);
  });
}

/// Gives nothing unless the channels are faster than the steps they replace.
std::optional<Step> ChannelFuser::schedule(Channels channels,
                                           MutableArrayRef<Step> replaced) {
  Step step = std::move(channels);
  step.origin = replaced[0].origin;
  if (!chooseChannelTiles(step, cost.guess, options.target))
    return std::nullopt;
  // On a GPU the steps would wait at a barrier after each kernel.
  if (options.target.gpu)
    return step;
  double apart = 0;
  for (Step &old : replaced)
    apart += cost.getCycles(old);
  return cost.getCycles(step) < apart ? std::optional(step) : std::nullopt;
}

std::optional<Step> ChannelFuser::fuseScan(Step &step) {
  Scan scan = std::get<Scan>(step);
  if (scan.isGuarded || scan.lengths ||
      scan.body.size() > kLongestChannelCell ||
      llvm::any_of(scan.carries,
                   [](const Ref &carry) { return carry.buffer->parity != 0; }))
    return std::nullopt;
  std::optional<Channels> found =
      findChannels(scan.body, scan.carries, options);
  if (!found)
    return std::nullopt;
  scan.body = std::exchange(found->body, {});
  mergeKernels(scan.body);

  // The carries, and each channel's rows that are the same at every step, are
  // copied to local buffers first. The carries are copied back at the end.
  const Effects touched(step);
  SmallVector<std::pair<Ref, Ref>, 0> copied;
  Steps after;
  for (Step &pass : scan.body) {
    Kernel &kernel = std::get<Kernel>(pass);
    kernel.forEachRef([&](Ref &ref) {
      const Shape &strides = ref.layout.strides;
      const auto carry = llvm::find_if(scan.carries, [&](const Ref &whole) {
        return whole.buffer == ref.buffer;
      });
      const bool isFixedRow =
          !touched.written.contains(ref.buffer) && !ref.buffer->isLocal() &&
          !ref.layout.offset.mentions(*scan.position.trySymbol()) &&
          !llvm::is_contained(ArrayRef(strides).take_back(2), 0);
      Shape shape = kernel.shape;
      shape.back() = strides.back() == 0 ? 1 : shape.back();
      // Rows that start at the same place may differ in length.
      auto *copy = llvm::find_if(copied, [&](const auto &pair) {
        return pair.first == ref &&
               pair.second.buffer->shape[0] == shape.back();
      });
      if (copy == copied.end()) {
        if (carry == scan.carries.end() && !isFixedRow)
          return;
        const Ref local = makeLocal(plan, ref.buffer->element, shape);
        copy = &copied.emplace_back(ref, local);
        found->body.emplace_back(Kernel::copy(shape, ref, local));
        if (carry != scan.carries.end()) {
          after.emplace_back(Kernel::copy(shape, local, ref));
          *carry = local;
        }
      }
      ref = copy->second;
    });
  }
  found->body.emplace_back(std::move(scan));
  llvm::append_range(found->body, after);
  return schedule(std::move(*found), step);
}

bool ChannelFuser::fuseScans(Steps &steps) {
  bool hasFused = false;
  for (Step &step : steps)
    if (auto fused = step.getIf<Scan>() ? fuseScan(step) : std::nullopt)
      step = std::move(*fused), hasFused = true;
  return hasFused;
}

std::optional<Step> ChannelFuser::fuseRun(MutableArrayRef<Step> run) {
  std::optional<Channels> found = findChannels(run, {}, options);
  if (!found)
    return std::nullopt;
  mergeKernels(found->body);
  return schedule(std::move(*found), run);
}

/// Grows a run from each kernel that sums along rows, by the neighbours that
/// depend on it or it on them.
void ChannelFuser::fuseRuns(Steps &steps) {
  for (size_t seed = 0; seed < steps.size(); ++seed) {
    auto *kernel = steps[seed].getIf<Kernel>();
    if (!kernel || kernel->sums.empty() || !sumsOwnRows(*kernel, options))
      continue;
    size_t begin = seed, end = seed + 1;
    auto getRun = [&](size_t from, size_t to) {
      return MutableArrayRef(steps).slice(from, to - from);
    };
    // A run neither begins nor ends with a map of the channels alone, which
    // ordinary tiles do at least as well.
    auto grow = [&](size_t from, size_t to, size_t added) {
      const auto found = findChannels(getRun(from, to), {}, options);
      if (!found)
        return;
      const Kernel &last = std::get<Kernel>(found->body[added - from]);
      const Effects own(steps[added]);
      if ((last.shape.back() != 1 || !last.sums.empty()) &&
          llvm::any_of(getRun(from, to), [&](Step &other) {
            return &other != &steps[added] &&
                   own.conflictsWith(Effects(other), true);
          }))
        begin = from, end = to;
    };
    for (size_t far = 1; far <= kFarthestKernel; ++far) {
      if (far <= seed)
        grow(seed - far, end, seed - far);
      if (seed + far < steps.size())
        grow(begin, seed + far + 1, seed + far);
    }
    if (std::optional<Step> fused = fuseRun(getRun(begin, end))) {
      steps[seed = begin] = std::move(*fused);
      steps.erase(steps.begin() + begin + 1, steps.begin() + end);
    }
  }
}

void fuseChannels(Plan &plan, const CompileOptions &options) {
  const Target &target = options.target;
  // Without a float unit, the arithmetic is all that counts.
  if (!target.hasFloatUnit || !options.fuse ||
      (target.gpu && target.gpu->tier.value_or(Tier::Block) != Tier::Block))
    return;
  ChannelFuser fuser(plan, options);
  plan.forEachList([&](Steps &steps) {
    if (!target.gpu) {
      updateInPlace(plan, steps);
      fuser.fuseScans(steps);
    } else if (llvm::any_of(steps, std::mem_fn(&Step::getIf<Scan>))) {
      // A GPU's other ways to run a scan need both halves of each carry.
      Steps trial = steps;
      updateInPlace(plan, trial);
      if (fuser.fuseScans(trial))
        steps = std::move(trial);
    }
  });
  if (!target.gpu)
    plan.forEachList([&](Steps &steps) { fuser.fuseRuns(steps); });
}

} // namespace rnnc
