#include "codegen/gpu/Launches.h"

#include "codegen/gpu/Cell.h"
#include "codegen/target/Nvidia.h"

#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

/// More tasks in one launch would save little, and swell its parameters.
constexpr size_t kTasksPerLaunch = 8;
/// One block gets through about this many multiply-adds in a launch's time.
constexpr int64_t kWorkPerLaunch = 1 << 16;

namespace {
/// The buffers that a task reads and writes.
struct BufferUses {
  llvm::SmallPtrSet<Buffer *, 8> reads, writes;
  /// Two operations of the model that write one buffer write different parts.
  /// This says which operation, or is 0 for a step that may overwrite.
  unsigned operation = 0;
  bool mayFail = false, readsStatus = false;

  void add(Step &step);
  bool conflictsWith(const BufferUses &other) const;
};

/// The boolean at `condition` is `expected`, or without one, `lhs <= rhs`.
struct TaskGuard {
  Ref condition;
  bool expected = true;
  Extent lhs = 0, rhs = 0;

  Value test(Device &d) const;
};
} // namespace

void BufferUses::add(Step &step) {
  SmallVector<const Ref *> targets;
  if (auto *kernel = step.getIf<Kernel>())
    for (const Kernel::Transfer &output : kernel->outputs)
      targets.push_back(&output.ref);
  else if (auto *write = step.getIf<Write>())
    targets.push_back(&write->target);
  else if (auto *sort = step.getIf<Sort>())
    targets.push_back(&sort->order);
  step.forEachRef([&](Ref &ref) {
    (llvm::is_contained(targets, &ref) ? writes : reads).insert(ref.buffer);
  });

  auto *compare = step.getIf<Compare>();
  mayFail |= step.getIf<Read>() || (compare && compare->status);
  readsStatus |= step.getIf<While>() != nullptr;
  step.forEachBody([&](Steps &body) {
    for (Step &inner : body)
      add(inner);
  });
}

bool BufferUses::conflictsWith(const BufferUses &other) const {
  auto meet = [](const auto &some, const auto &others) {
    return llvm::any_of(some, [&](Buffer *b) { return others.contains(b); });
  };
  const bool writeApart =
      operation && other.operation && operation != other.operation;
  return meet(reads, other.writes) || meet(writes, other.reads) ||
         (!writeApart && meet(writes, other.writes)) ||
         (mayFail && other.readsStatus) || (readsStatus && other.mayFail);
}

Value TaskGuard::test(Device &d) const {
  using arith::CmpIPredicate;
  Value left = condition ? d.loadScalar(condition) : d.emit(lhs);
  if (!condition)
    return d.compare(CmpIPredicate::sle, left, d.emit(rhs));
  return d.compare(expected ? CmpIPredicate::ne : CmpIPredicate::eq, left,
                   d.integer(0, left.getType()));
}

/// Fills one list of the host's steps. Each task joins the earliest launch that
/// follows all which it depends on, so the two directions of a layer, or its
/// input product and the copies of its state, share launches.
class LaunchScheduler::Sequence {
public:
  Sequence(LaunchScheduler &scheduler, ArrayRef<TaskGuard> guards)
      : scheduler(scheduler), gpu(scheduler.gpu), guards(guards) {}

  void addBlock(Steps &block);

  std::vector<HostStep> steps;

private:
  void add(Step &step);
  void addGuarded(const TaskGuard &guard, Steps &block);
  void addScan(Step &step);
  void addControl(Step control, std::vector<HostStep> body);
  void addTask(Task task, Step &step, bool writesOnce = false);
  bool hasRoom(const HostStep &launch, const Task &task) const;

  LaunchScheduler &scheduler;
  const Gpu &gpu;
  SmallVector<TaskGuard, 1> guards;
  /// For each of the steps, those of its tasks.
  std::vector<std::vector<BufferUses>> uses;
  unsigned operation = 0;
};

void LaunchScheduler::Sequence::addBlock(Steps &block) {
  for (Step &step : block) {
    ++operation;
    add(step);
  }
}

void LaunchScheduler::Sequence::addGuarded(const TaskGuard &guard,
                                           Steps &block) {
  guards.push_back(guard);
  addBlock(block);
  guards.pop_back();
}

static bool isScan(Step &step) {
  auto *loop = step.getIf<Loop>();
  return loop && !loop->body.empty() && loop->body[0].getIf<Let>();
}

void LaunchScheduler::Sequence::add(Step &step) {
  auto *group = step.getIf<Group>();
  // The steps after a `While` need its count, which only the device has.
  const bool stopsItself = group && llvm::any_of(group->body, [](Step &inner) {
                             return inner.getIf<While>();
                           });
  if (auto *kernel = step.getIf<Kernel>()) {
    if (llvm::is_contained(kernel->shape, 0))
      return;
    std::optional<Task> product = makeProductTask(*kernel, gpu);
    addTask(product ? std::move(*product) : makeSpreadTask(step, gpu), step,
            /*writesOnce=*/true);
  } else if (auto *branch = step.getIf<Branch>()) {
    addGuarded({branch->condition, true}, branch->then);
    addGuarded({branch->condition, false}, branch->otherwise);
  } else if (auto *compare = step.getIf<Compare>()) {
    Step check = Compare{compare->lhs, compare->rhs, compare->status};
    if (compare->status)
      addTask(makeSpreadTask(check, gpu), check);
    addGuarded({{}, true, compare->lhs, compare->rhs}, compare->body);
  } else if (step.getIf<Let>()) {
    addControl(step, {});
  } else if (isScan(step)) {
    addScan(step);
  } else if (group && !stopsItself && !holdsOnlyWrites(group->body)) {
    for (Step &inner : group->body)
      add(inner);
  } else {
    if (stopsItself)
      scheduler.scans.emplace_back(Tier::Block, "block, from global memory");
    addTask(needsNoBarrier(step) ? makeSpreadTask(step, gpu)
                                 : makeBlockTask(step),
            step);
  }
}

/// Adds up the multiply-adds of a step, less what its launches would cost.
static int64_t estimateGainOfLaunches(Step &step) {
  int64_t gain = 0;
  if (auto *kernel = step.getIf<Kernel>()) {
    Extent terms = 1;
    for (const Kernel::Sum &sum : kernel->sums)
      for (const Kernel::Term &term : sum.terms)
        terms += product(term.depth);
    gain = estimate(terms * product(kernel->shape)) - kWorkPerLaunch;
  }
  step.forEachBody([&](Steps &body) {
    for (Step &inner : body)
      gain += estimateGainOfLaunches(inner);
  });
  return gain;
}

void LaunchScheduler::Sequence::addScan(Step &step) {
  Loop &loop = std::get<Loop>(step);
  std::optional<Cell> cell = Cell::match(loop);
  if (const auto layout = cell ? chooseResidency(*cell, gpu) : std::nullopt) {
    scheduler.scans.emplace_back(
        layout->tier,
        llvm::formatv("{0}, {1} x {2} threads for each {3} of the batch",
                      getName(layout->tier), layout->blocks, layout->threads,
                      layout->rows));
    return addTask(
        makeResidentTask(std::move(*cell), *layout, gpu, scheduler.plan), step,
        /*writesOnce=*/true);
  }
  if (gpu.tier == Tier::Block ||
      (gpu.tier != Tier::Tiled && !cell && estimateGainOfLaunches(step) <= 0)) {
    scheduler.scans.emplace_back(Tier::Block, "block, from global memory");
    return addTask(makeBlockTask(step), step, /*writesOnce=*/true);
  }
  scheduler.scans.emplace_back(Tier::Tiled,
                               "tiled, with launches for each step");
  Sequence body(scheduler, guards);
  body.addBlock(loop.body);
  addControl(Loop{loop.counter, loop.count, loop.stride},
             std::move(body.steps));
}

void LaunchScheduler::Sequence::addControl(Step control,
                                           std::vector<HostStep> body) {
  steps.push_back({{}, {}, {}, std::move(control), std::move(body)});
  uses.emplace_back();
}

/// The multiprocessors that the tasks cannot do without.
static int64_t countReserved(ArrayRef<Task> tasks) {
  int64_t count = 0;
  for (const Task &task : tasks)
    count += task.team ? task.team : task.footprint.cooperating;
  return count;
}

/// Divides the other multiprocessors equally among the scans whose batch only
/// the call knows.
static void shareMultiprocessors(HostStep &launch, const Gpu &gpu) {
  const int64_t spare = gpu.multiprocessors - countReserved(launch.tasks);
  const int64_t takers =
      llvm::count_if(launch.tasks, [](const Task &task) { return task.team; });
  launch.footprint.cooperating = 0;
  for (Task &task : launch.tasks) {
    if (task.team) {
      const int64_t teams = 1 + spare / takers / task.team;
      task.blocks =
          Extent::min(*task.blocks.exactDiv(task.team), teams) * task.team;
      task.footprint.cooperating = teams * task.team;
    }
    launch.footprint.cooperating += task.footprint.cooperating;
  }
}

bool LaunchScheduler::Sequence::hasRoom(const HostStep &launch,
                                        const Task &task) const {
  auto getKind = [](const Footprint &of) {
    return std::tuple(of.threads, of.cluster, of.cooperating > 0,
                      of.isResident);
  };
  return launch.tasks.size() < kTasksPerLaunch &&
         getKind(launch.footprint) == getKind(task.footprint) &&
         countReserved(launch.tasks) + countReserved(task) <=
             gpu.multiprocessors;
}

void LaunchScheduler::Sequence::addTask(Task task, Step &step,
                                        bool writesOnce) {
  Steps covered{step};
  for (const TaskGuard &guard : llvm::reverse(guards)) {
    task.emit = [guard, inner = std::move(task.emit)](
                    Device &d, const Extent &block, const Extent &blocks) {
      d.branch(guard.test(d), [&] { inner(d, block, blocks); });
    };
    if (guard.condition)
      covered.emplace_back(Branch{guard.condition});
  }
  if (task.mailbox)
    covered.emplace_back(Write{0, {task.mailbox, {}}});
  BufferUses own;
  own.operation = writesOnce ? operation : 0;
  for (Step &part : covered)
    own.add(part);
  own.readsStatus |= own.reads.contains(scheduler.status);
  scheduler.usesStatus |= own.mayFail || own.readsStatus;

  size_t chosen = steps.size();
  for (size_t at = steps.size(); at-- > 0 && !steps[at].control;) {
    if (llvm::any_of(uses[at], [&](const BufferUses &earlier) {
          return own.conflictsWith(earlier);
        }))
      break;
    if (hasRoom(steps[at], task))
      chosen = at;
  }
  if (chosen == steps.size()) {
    steps.push_back({{}, task.footprint});
    uses.emplace_back();
  } else {
    Footprint &total = steps[chosen].footprint;
    total.sharedBytes = std::max(total.sharedBytes, task.footprint.sharedBytes);
  }
  llvm::move(covered, std::back_inserter(steps[chosen].covered));
  steps[chosen].tasks.push_back(std::move(task));
  uses[chosen].push_back(std::move(own));
  shareMultiprocessors(steps[chosen], gpu);
}

std::vector<HostStep> LaunchScheduler::schedule(Steps steps) {
  Sequence sequence(*this, {});
  sequence.addBlock(steps);
  return std::move(sequence.steps);
}

Steps listLifetimes(ArrayRef<HostStep> steps) {
  Steps result;
  for (const HostStep &step : steps)
    result.emplace_back(
        Group{step.control ? listLifetimes(step.body) : step.covered});
  return result;
}

} // namespace rnnc
