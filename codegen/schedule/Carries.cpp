#include "codegen/schedule/Carries.h"

#include "codegen/plan/Dependence.h"
#include "codegen/schedule/Tiling.h"

namespace rnnc {

static void forEachRefIn(Steps &steps, const Buffer *buffer,
                         function_ref<void(Ref &)> visit) {
  for (Step &outer : steps)
    outer.walk([&](Step &step) {
      step.forEachRef([&](Ref &ref) {
        if (ref.buffer == buffer)
          visit(ref);
      });
    });
}

/// Makes the cell read a carry from `before`, and write it to `after`.
static void separateHalves(Steps &cell, const Ref &carry, Buffer *before,
                           Buffer *after) {
  const StringRef parity = *carry.buffer->parity.trySymbol();
  forEachRefIn(cell, carry.buffer, [&](Ref &ref) {
    Extent &offset = ref.layout.offset;
    const bool isNext = offset.slope(parity) != carry.layout.strides[0];
    offset = offset.substitute(parity, isNext);
    ref.buffer = isNext ? after : before;
  });
}

/// Moves the step that writes `after` behind the later ones that read `before`,
/// as far as it can go.
static void delayUpdate(Steps &cell, Buffer *before, Buffer *after) {
  auto update = llvm::find_if(
      cell, [&](Step &step) { return Effects(step).written.contains(after); });
  auto readsBefore = [&](Step &step) {
    return Effects(step).read.contains(before);
  };
  for (; update != cell.end() &&
         std::any_of(update + 1, cell.end(), readsBefore) &&
         !Effects(update[0]).conflictsWith(Effects(update[1]), false);
       ++update)
    std::swap(update[0], update[1]);
}

/// The next state of a stream, if the carry ends up there in its own layout.
static Buffer *findNextState(const Plan &plan, Steps &steps, const Ref &carry) {
  for (Step &step : steps) {
    auto *copy = step.getIf<Kernel>();
    if (!copy || copy->inputs.empty() ||
        copy->inputs[0].ref.buffer != carry.buffer)
      continue;
    const Ref &home = copy->outputs[0].ref;
    if (llvm::is_contained(plan.newStates, home.buffer) &&
        product(home.buffer->shape) == product(copy->shape) &&
        areSameElements({home, copy->shape, true},
                        {carry.at(0), copy->shape, false}))
      return home.buffer;
  }
  return nullptr;
}

static void updateInPlace(Plan &plan, Steps &steps, Scan &scan, Ref &carry) {
  Buffer before = *carry.buffer, after = before;
  Steps cell = scan.body;
  separateHalves(cell, carry, &before, &after);
  delayUpdate(cell, &before, &after);
  if (!canOverwrite(cell, &before, &after))
    return;

  before.shape.erase(before.shape.begin());
  before.parity = 0;
  Buffer *single = findNextState(plan, steps, carry);
  single = single ? single : plan.addBuffer(before);
  for (const Buffer *half : {&before, &after})
    forEachRefIn(cell, half, [&](Ref &ref) { ref.buffer = single; });
  scan.body = std::move(cell);
  // What is left is the carry itself, and the copies of all of it.
  forEachRefIn(steps, carry.buffer, [&](Ref &ref) {
    ref.buffer = single;
    ref.layout.offset = 0;
  });
}

void updateInPlace(Plan &plan, Steps &steps) {
  // Each carry takes time in step with the cell, which may be huge.
  constexpr size_t kLongestCell = 64;
  for (Step &step : steps)
    if (auto *scan = step.getIf<Scan>(); scan && scan->hold.empty() &&
                                         !scan->isGuarded &&
                                         scan->body.size() <= kLongestCell)
      for (Ref &carry : scan->carries)
        if (carry.layout.strides[0] != 0)
          updateInPlace(plan, steps, *scan, carry);
  llvm::erase_if(steps, copiesOntoItself);
}

/// The vectors of a kernel or a carry that has one long axis at most.
static std::optional<int64_t> countRowVectors(ArrayRef<Extent> shape,
                                              const Target &target) {
  const Extent size = product(shape);
  if (size.staticOr(0) < 1 || (size != 1 && !llvm::is_contained(shape, size)))
    return std::nullopt;
  return llvm::divideCeil(size.getStatic(), target.lanes);
}

/// Whether a step is short enough to be bound by its latency, and its sums and
/// its state fit the registers together.
static bool isTinyCell(Scan &scan, const Target &target) {
  // Fewer steps would not repay the copies, and a longer cell no longer fits
  // the cache of decoded instructions.
  constexpr int64_t kFewestSteps = 4, kMostMultiplyAdds = 384;
  constexpr size_t kMostKernels = 8;
  if (scan.isGuarded || !scan.hold.empty() ||
      scan.carries.size() > kMostKernels || scan.body.size() > kMostKernels ||
      scan.count.staticOr(kFewestSteps) < kFewestSteps)
    return false;
  int64_t state = 0, sums = 0, multiplyAdds = 0;
  for (const Ref &carry : scan.carries) {
    const auto vectors = countRowVectors(getCarryShape(carry), target);
    if (!vectors || !carry.buffer->element.isF32())
      return false;
    state += *vectors;
  }
  for (Step &step : scan.body) {
    auto *kernel = step.getIf<Kernel>();
    const auto vectors =
        kernel ? countRowVectors(kernel->shape, target) : std::nullopt;
    // Another mode, or another width of vector, would take another function.
    if (!vectors || kernel->keepsSubnormals)
      return false;
    sums = std::max<int64_t>(
        sums, *vectors * std::max<size_t>(kernel->sums.size(), 1));
    for (const Kernel::Term &term : getTerms(*kernel)) {
      const int64_t depth = product(term.depth).staticOr(kLongestRun + 1);
      if (depth > kLongestRun || !term.lhs.buffer->element.isF32() ||
          term.headStart)
        return false;
      // Shuffles spread each element of an operand over a register. Past this
      // many, LLVM spills them, and loads from memory are faster.
      if (!term.hoisted && !target.multipliesByLane &&
          depth > target.lanes * target.registers / 16)
        return false;
      multiplyAdds += *vectors * depth;
    }
  }
  return state > 0 && multiplyAdds <= kMostMultiplyAdds &&
         state + sums <= target.registers * 3 / 4;
}

static void keepInRegisters(Plan &plan, Step &step,
                            const DenseMap<Buffer *, unsigned> &uses) {
  Scan &scan = std::get<Scan>(step);
  auto addLocal = [&](const Buffer &like, const Extent &size) {
    return plan.addBuffer({Buffer::Kind::Local, like.element, {size}});
  };
  // What one kernel of the cell hands to the next.
  DenseMap<Buffer *, unsigned> inside;
  for (Step &kernel : scan.body)
    kernel.forEachRef(
        [&](Ref &ref) { inside[ref.buffer] += ref.layout.offset.isStatic(); });
  for (Step &kernel : scan.body)
    for (const auto &output : std::get<Kernel>(kernel).outputs)
      if (Buffer *buffer = output.ref.buffer;
          buffer->kind == Buffer::Kind::Workspace &&
          inside.lookup(buffer) == uses.lookup(buffer) &&
          product(buffer->shape) == product(std::get<Kernel>(kernel).shape))
        buffer->kind = Buffer::Kind::Local;

  const Extent first = scan.wave ? scan.wave->first : 0;
  Steps before, after;
  for (Ref &carry : scan.carries) {
    const Extent size = carry.layout.strides[0];
    const bool hasHalves = carry.buffer->parity != 0;
    const Ref now{addLocal(*carry.buffer, size), {0, {1}}};
    auto getHalf = [&](const Extent &done) {
      return Ref{carry.buffer, {hasHalves ? size * done.mod(2) : 0, {1}}};
    };
    before.emplace_back(Kernel::copy(size, getHalf(first), now));
    after.emplace_back(
        Kernel::copy(size, now, getHalf(first + scan.countStepsHere())));
    if (hasHalves) {
      const Ref next{addLocal(*carry.buffer, size), {0, {1}}};
      separateHalves(scan.body, carry, now.buffer, next.buffer);
      scan.body.emplace_back(Kernel::copy(size, next, now));
    }
    forEachRefIn(scan.body, carry.buffer,
                 [&](Ref &ref) { ref.buffer = now.buffer; });
    carry = now;
  }
  for (Step &kernel : llvm::concat<Step>(before, scan.body, after))
    std::get<Kernel>(kernel).isWrittenOut = true;
  const LocationAttr origin = step.origin;
  before.push_back(std::move(step));
  llvm::append_range(before, after);
  step = Group{std::move(before)};
  step.origin = origin;
}

void keepStateInRegisters(Plan &plan, const Target &target) {
  // The others either hide no latency, or choose their registers themselves.
  if (target.gpu || target.isMicrocontroller || target.isRecompiled ||
      target.plansAsFirstRelease)
    return;
  const DenseMap<Buffer *, unsigned> uses = plan.countUses();
  std::function<void(Step &)> visit = [&](Step &step) {
    if (step.getIf<Scan>() && isTinyCell(*step.getIf<Scan>(), target))
      keepInRegisters(plan, step, uses);
    else if (!step.getIf<Team>() && !step.getIf<Channels>())
      step.forEachChild(visit);
  };
  llvm::for_each(plan.steps, visit);
}

} // namespace rnnc
