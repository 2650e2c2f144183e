#include "codegen/schedule/threads/Distribute.h"

#include "codegen/plan/Dependence.h"
#include "codegen/schedule/Cost.h"
#include "codegen/schedule/FirstRelease.h"
#include "codegen/schedule/threads/Cuts.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

namespace rnnc {

/// What run-time extents are taken to be, in turn, until a step is worth
/// sharing. A way that pays for one sequence also serves many, but not the
/// other way round.
constexpr int64_t kTrialExtents[] = {1, 16, 256};

/// Short waves start sooner, and long ones wait less often.
constexpr int64_t kWaveLengths[] = {16, 48, 144};

/// How many consecutive steps are searched for independent branches.
constexpr size_t kBranchWindow = 24;

/// Sharing must save this part of the time, since it takes more cores.
constexpr double kLeastSaving = 0.15;

/// A later candidate must be this much faster, so that ties go to the simpler.
constexpr double kTieMargin = 0.98;

/// Threads get copies of their own of scratch buffers up to this size, in which
/// too much would lie in cache lines that they share.
constexpr int64_t kPrivateBytes = 16 << 10;

namespace {
/// What replaces `count` consecutive steps, and how long it takes.
struct Sharing {
  Steps steps;
  double cycles;
  size_t count = 1;
};

/// One pass over the plan, for one guess at its run-time extents.
class Distributor {
public:
  Distributor(Plan &plan, StepCost cost, Ref pool);

  void distribute(Steps &steps, bool inBlock);

private:
  void consider(Sharing &best, Steps steps);
  Sharing sliceStep(Step &step);
  Scan sliceScan(Scan scan);
  Steps sliceSteps(Steps &steps);
  void considerTeam(Sharing &best, Steps body, MutableArrayRef<Step> replaced);
  Sharing shareStep(Step &step, bool inBlock);
  void privatize(Phase &phase, Step &whole);
  std::optional<Steps> findBranches(MutableArrayRef<Step> steps,
                                    llvm::IntEqClasses branches,
                                    ArrayRef<double> cycles) const;

  Plan &plan;
  StepCost cost;
  const unsigned threads;
  const Ref pool;
  /// The numbers of parts that are tried.
  SmallVector<unsigned> widths;
  /// How many arrays of the plan lie in each buffer.
  DenseMap<Buffer *, unsigned> uses;
};
} // namespace

Distributor::Distributor(Plan &plan, StepCost cost, Ref pool)
    : plan(plan), cost(std::move(cost)), threads(this->cost.options.threads),
      pool(std::move(pool)), uses(plan.countUses()) {
  for (unsigned width = 2; width < threads; width *= 2)
    widths.push_back(width);
  widths.push_back(threads);
}

/// Whether the step can move into a team. Later steps could not use its symbol.
static bool canJoinTeam(Step &step) {
  bool canJoin = !step.exportsSymbol();
  step.walk([&](Step &inner) { canJoin &= !inner.getIf<Team>(); });
  return canJoin;
}

//===----------------------------------------------------------------------===//
// The body of a team
//===----------------------------------------------------------------------===//

void Distributor::consider(Sharing &best, Steps steps) {
  if (const double cycles = cost.getCycles(steps);
      cycles < best.cycles * kTieMargin)
    best = {std::move(steps), cycles};
}

/// The fastest way for a team to run a step: whole, or in slices.
Sharing Distributor::sliceStep(Step &step) {
  Sharing best{{}, INFINITY};
  consider(best, {Phase{{Group{{step}}}}});
  if (best.cycles < 2 * kPhaseCycles)
    return best;

  if (auto *kernel = step.getIf<Kernel>()) {
    // The units come first, since they divide the weights.
    for (unsigned axis = kernel->shape.size(); axis-- > 0;)
      if (kernel->shape[axis].staticOr(2) > 1)
        for (unsigned width : widths)
          consider(best, cutKernel(plan, *kernel, axis, width,
                                   cost.options.target, cost.options.weights));
    return best;
  }
  if (auto *channels = step.getIf<Channels>()) {
    for (auto [axis, extent] : llvm::enumerate(channels->shape))
      if (extent.staticOr(2) > 1)
        for (unsigned width : widths)
          consider(best, cutChannels(plan, step, axis, width));
    return best;
  }
  if (auto *transform = step.getIf<Transform>()) {
    for (auto [axis, extent] : llvm::enumerate(transform->frames))
      if (extent.staticOr(2) > 1)
        for (unsigned width : widths)
          consider(best, cutTransform(plan, step, axis, width));
    return best;
  }
  if (auto *scan = step.getIf<Scan>()) {
    consider(best, {sliceScan(*scan)});
    return best;
  }
  auto *loop = step.getIf<Loop>();
  auto *group = step.getIf<Group>();
  if (!loop && !group)
    return best;
  Steps &body = loop ? loop->body : group->body;
  if (llvm::any_of(body, std::mem_fn(&Step::stopsByItself)))
    return best;
  Steps sliced = sliceSteps(body);
  if (loop)
    sliced = {Loop{loop->counter, loop->count, loop->stride, sliced}};
  consider(best, std::move(sliced));
  return best;
}

Scan Distributor::sliceScan(Scan scan) {
  if (scan.hoisted.empty()) {
    scan.body = sliceSteps(scan.body);
    scan.hold = sliceSteps(scan.hold);
    return scan;
  }
  // The threads may share the hoisted products even if a step is too small.
  Scan block = scan;
  block.hoisted.clear();
  block.count = scan.blockSize;
  block.blockSize = plan.newSymbol();
  Step steps = std::move(block);
  Sharing best = sliceStep(steps);
  if (auto *sliced = best.steps[0].getIf<Scan>()) {
    scan.body = std::move(sliced->body);
    scan.hold = std::move(sliced->hold);
  } else {
    scan.hasSerialSteps = true;
  }
  scan.hoisted = sliceSteps(scan.hoisted);
  return scan;
}

Steps Distributor::sliceSteps(Steps &steps) {
  auto getLonePart = [](Step &step) {
    auto *phase = step.getIf<Phase>();
    return phase && phase->body.size() == 1 ? phase->body[0].getIf<Group>()
                                            : nullptr;
  };
  Steps result;
  for (Step &step : steps) {
    if (step.getIf<Let>()) {
      cost.getCycles(step);
      result.push_back(step);
      continue;
    }
    for (Step &next : sliceStep(step).steps) {
      // One thread need not wait for itself.
      Group *open = result.empty() ? nullptr : getLonePart(result.back());
      if (Group *part = getLonePart(next); open && part)
        llvm::append_range(open->body, part->body);
      else
        result.push_back(std::move(next));
    }
  }
  return result;
}

//===----------------------------------------------------------------------===//
// Teams
//===----------------------------------------------------------------------===//

/// The product of the run-time extents that the work of the steps grows with.
static Extent getWorkSize(MutableArrayRef<Step> steps) {
  llvm::StringSet<> seen;
  Extent size = 1;
  auto note = [&](const Extent &extent, bool isFactor) {
    extent.forEachSymbol([&](StringRef symbol) {
      if (seen.insert(symbol).second && isFactor)
        size *= Extent::symbol(symbol);
    });
  };
  for (Step &outer : steps)
    outer.walk([&](Step &step) {
      for (const Extent &symbol : step.getSymbols())
        note(symbol, false);
      step.visit(llvm::makeVisitor(
          [&](Kernel &) {
            forEachUse(step, [&](const ArrayUse &array) {
              for (const Extent &extent : array.extents)
                note(extent, true);
            });
          },
          [&](Transform &own) { note(product(own.frames) * own.length, true); },
          [&](Loop &loop) { note(loop.count, true); },
          [&](Scan &scan) { note(scan.count, true); }, [](auto &) {}));
    });
  return size;
}

void Distributor::considerTeam(Sharing &best, Steps body,
                               MutableArrayRef<Step> replaced) {
  double alone = 0;
  for (Step &step : replaced)
    alone += cost.getCycles(step);
  const double shared = cost.getCycles(body);
  const double cycles = kTeamCycles + shared;
  if (cycles > alone * (1 - kLeastSaving) || cycles >= best.cycles * kTieMargin)
    return;

  Team team{pool, 1, getWorkSize(replaced), 1, std::move(body)};
  // The saving is taken to grow in step with the size.
  team.leastSize = std::ceil(2 * kTeamCycles / (alone - shared) *
                             cost.guess.evaluate(team.size));
  if (team.size.isStatic())
    team.leastSize = 1;
  for (Step &outer : team.body)
    outer.walk([&](Step &step) {
      if (auto *phase = step.getIf<Phase>())
        team.width = std::max<unsigned>(team.width, phase->body.size());
    });
  best = {{std::move(team)}, cycles, replaced.size()};
  best.steps[0].origin = replaced[0].origin;
}

/// `phase` holds copies of `whole` that each keep to their own rows.
void Distributor::privatize(Phase &phase, Step &whole) {
  const DenseMap<Buffer *, unsigned> inside = countBufferUses(whole);
  for (Step &part : llvm::drop_begin(phase.body)) {
    DenseMap<Buffer *, Buffer *> copies;
    auto redirect = [&](Ref &ref) {
      Buffer *shared = ref.buffer;
      if (shared->kind != Buffer::Kind::Workspace ||
          inside.lookup(shared) != uses.lookup(shared) ||
          shared->getBytes().staticOr(INT64_MAX) > kPrivateBytes)
        return;
      Buffer *&copy = copies[shared];
      ref.buffer = copy = copy ? copy : plan.addBuffer(*shared);
    };
    part.walk([&](Step &step) { step.forEachRef(redirect); });
  }
}

Sharing Distributor::shareStep(Step &step, bool inBlock) {
  Sharing best{{step}, cost.getCycles(step)};
  if (best.cycles < kTeamCycles || step.getIf<Team>())
    return best;

  if (canJoinTeam(step)) {
    // Rows come first, since they never wait.
    if (auto rows =
            step.getIf<Group>() ? IndependentRows::find(step) : std::nullopt)
      for (unsigned width : widths)
        considerTeam(best, rows->cut(plan, step, width), step);
    if (auto *team = best.steps[0].getIf<Team>())
      privatize(*team->body.back().getIf<Phase>(), step);
    considerTeam(best, sliceStep(step).steps, step);
  }
  if (best.steps[0].getIf<Team>() || step.getIf<Channels>())
    return best;

  // Data decides the way through the rest, so teams can only be inside them.
  best.steps[0].forEachBody(
      [&](Steps &body) { distribute(body, inBlock && step.isTransparent()); });
  best.cycles = cost.getCycles(best.steps);
  return best;
}

/// Deals the branches out, the longest first, each to the least busy thread.
std::optional<Steps> Distributor::findBranches(MutableArrayRef<Step> steps,
                                               llvm::IntEqClasses branches,
                                               ArrayRef<double> cycles) const {
  branches.compress();
  SmallVector<double> lengths(branches.getNumClasses());
  for (auto [index, time] : llvm::enumerate(cycles))
    lengths[branches[index]] += time;
  const size_t parts = std::min<size_t>(
      threads,
      llvm::count_if(lengths, [](double time) { return time > kPhaseCycles; }));
  if (parts < 2)
    return std::nullopt;

  auto order = llvm::to_vector(llvm::seq(lengths.size()));
  llvm::sort(order, [&](size_t a, size_t b) {
    return std::tie(lengths[b], a) < std::tie(lengths[a], b);
  });
  SmallVector<double> loads(parts);
  SmallVector<size_t> owners(lengths.size());
  for (size_t branch : order) {
    owners[branch] = llvm::min_element(loads) - loads.begin();
    loads[owners[branch]] += lengths[branch];
  }
  Phase phase{Steps(parts, Group())};
  for (auto [index, step] : llvm::enumerate(steps))
    phase.body[owners[branches[index]]].getIf<Group>()->body.push_back(step);
  return Steps{std::move(phase)};
}

/// Finds, from the last step back, the fastest way to run the rest of the list:
/// the step on its own, or together with some that follow.
void Distributor::distribute(Steps &steps, bool inBlock) {
  std::vector<double> alone;
  std::vector<Effects> touched;
  std::vector<Sharing> choices;
  for (Step &step : steps) {
    alone.push_back(cost.getCycles(step));
    touched.emplace_back(step);
    choices.push_back(shareStep(step, inBlock));
  }

  std::vector<double> rest(steps.size() + 1);
  for (size_t first = steps.size(); first-- > 0;) {
    rest[first] = choices[first].cycles + rest[first + 1];
    if (alone[first] < kPhaseCycles)
      continue;
    llvm::IntEqClasses branches;
    const size_t end = std::min(steps.size(), first + kBranchWindow);
    for (size_t last = first; last < end; ++last) {
      if (!canJoinTeam(steps[last]))
        break;
      const size_t count = last - first + 1;
      branches.grow(count);
      for (size_t other = first; other < last; ++other)
        if (touched[last].conflictsWith(touched[other],
                                        inBlock && !touched[last].isIndexed &&
                                            !touched[other].isIndexed))
          branches.join(other - first, last - first);
      if (count == 1 || alone[last] < kPhaseCycles)
        continue;

      const auto range = MutableArrayRef(steps).slice(first, count);
      Sharing best{{}, rest[first] - rest[last + 1]};
      if (auto body = findBranches(range, branches,
                                   ArrayRef(alone).slice(first, count)))
        considerTeam(best, std::move(*body), range);
      const unsigned parts = std::min<size_t>(threads, count);
      for (int64_t wave : kWaveLengths)
        if (auto body = inBlock ? makeWavefront(plan, range, parts, wave)
                                : std::nullopt)
          considerTeam(best, std::move(*body), range);
      if (best.steps.empty())
        continue;
      rest[first] = best.cycles + rest[last + 1];
      choices[first] = std::move(best);
    }
  }

  Steps result;
  for (size_t at = 0; at < steps.size(); at += choices[at].count)
    result.push_back(std::move(choices[at].steps[0]));
  steps = std::move(result);
}

void distributeSteps(Plan &plan, const CompileOptions &options) {
  if (options.threads < 2)
    return;
  const Type word =
      IntegerType::get(plan.location.getContext(), options.target.pointerBits);
  const Ref pool{plan.addBuffer({Buffer::Kind::Pool, word}), {}};
  const bool isFixed = plan.interface.dims.empty() && plan.bindings.empty() &&
                       !plan.interface.flushes();
  const int64_t length =
      options.asFirstRelease ? kFirstThreadLength : kTypicalLength;
  // An empty chunk is sliced too, so that it reads the same packed weights.
  for (Steps *steps : {&plan.steps, &plan.emptyChunk})
    for (int64_t typical : ArrayRef(kTrialExtents).drop_back(isFixed ? 2 : 0))
      Distributor(plan, StepCost(Guess(plan, typical, length), options), pool)
          .distribute(*steps, /*inBlock=*/true);
}

} // namespace rnnc
