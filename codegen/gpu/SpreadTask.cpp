// The general way to run a step on a GPU: threads share its positions.

#include "codegen/gpu/Task.h"

#include "codegen/emit/ModuleEmitter.h"
#include "ir/dialect/Scalar.h"

namespace rnnc {

/// What `estimate` takes each run-time extent to be.
constexpr int64_t kLikelyExtent = 64;
/// More blocks than this for each multiprocessor only add to the set-up.
constexpr int64_t kBlocksPerMultiprocessor = 16;
/// From this depth on, a sum is split among lanes for the sake of its rounding.
constexpr int64_t kLongSum = 1024;

int64_t estimate(const Extent &extent) {
  const Extent guess = extent.substitute(
      [](StringRef) -> std::optional<Extent> { return kLikelyExtent; });
  return std::clamp<int64_t>(guess.staticOr(kMaxExtent), 1, kMaxExtent);
}

void emitControl(Emitter &e, Step &step, function_ref<void(Steps &)> emitBody) {
  WeightPacker unused;
  emitStep(e, step, unused, emitBody);
}

bool holdsOnlyWrites(Steps &steps) {
  return llvm::all_of(steps, [](Step &step) { return step.getIf<Write>(); });
}

bool needsNoBarrier(Step &step) {
  if (auto *loop = step.getIf<Loop>())
    return loop->isIndependent;
  if (step.getIf<While>() || step.getIf<Let>())
    return false;
  bool result = true;
  step.forEachBody([&](Steps &body) {
    result &=
        holdsOnlyWrites(body) || (body.size() == 1 && needsNoBarrier(body[0]));
  });
  return result;
}

/// How many lanes share each sum of a kernel whose axes have been simplified.
static int64_t chooseSumLanes(const Kernel &kernel, int64_t threads) {
  int64_t depth = 0;
  bool isContiguous = false;
  for (const Kernel::Sum &sum : kernel.sums) {
    for (const Kernel::Term &term : sum.terms) {
      const Ref &last = term.rhs ? term.rhs : term.lhs;
      if (!last.buffer->element.isF32())
        return 1;
      const Extent length = product(term.depth);
      depth = std::max(depth, length.staticOr(kLongSum));
      isContiguous |= last.layout.strides.back() == 1;
    }
  }
  const int64_t positions = estimate(product(kernel.shape));
  int64_t lanes = 1;
  while (lanes < kWarp && lanes * 8 <= depth &&
         (isContiguous || depth >= kLongSum || positions * lanes < threads))
    lanes *= 2;
  return lanes;
}

/// The loops of a perfect nest, outermost first.
static SmallVector<Loop *> getLoopNest(Loop &outer) {
  SmallVector<Loop *> nest{&outer};
  while (nest.back()->body.size() == 1 && nest.back()->body[0].getIf<Loop>())
    nest.push_back(nest.back()->body[0].getIf<Loop>());
  return nest;
}

static Shape getNestShape(ArrayRef<Loop *> nest) {
  Shape shape;
  for (const Loop *loop : nest)
    shape.push_back(loop->count.ceilDiv(loop->stride));
  return shape;
}

/// How many threads share one iteration of a loop: a power of two.
static int64_t chooseIterationWidth(Steps &body) {
  int64_t width = 1;
  for (Step &step : body) {
    if (auto *kernel = step.getIf<Kernel>())
      width = std::max<int64_t>(
          width, llvm::PowerOf2Ceil(estimate(product(kernel->shape))));
    step.forEachBody([&](Steps &inner) {
      width = std::max(width, chooseIterationWidth(inner));
    });
  }
  return std::min(width, kBlockThreads);
}

/// How many threads the step can use, of a GPU that runs about `capacity`.
static Extent countUsefulThreads(Step &step, int64_t capacity) {
  // The limit comes before the product, which could overflow a counter.
  auto limit = [&](const Shape &shape, int64_t each) {
    return Extent::min(product(shape),
                       capacity * kBlocksPerMultiprocessor / each) *
           each;
  };
  if (auto *found = step.getIf<Kernel>()) {
    Kernel kernel = *found;
    simplifyAxes(kernel);
    return limit(kernel.shape, chooseSumLanes(kernel, capacity));
  }
  if (auto *loop = step.getIf<Loop>()) {
    const SmallVector<Loop *> nest = getLoopNest(*loop);
    return limit(getNestShape(nest), chooseIterationWidth(nest.back()->body));
  }
  Extent most = 1;
  step.forEachBody([&](Steps &body) {
    for (Step &inner : body)
      most = Extent::max(most, countUsefulThreads(inner, capacity));
  });
  return most;
}

/// A loop whose last stride may take its counter past the largest signed value.
static void loopUnsigned(Device &d, const Extent &begin, Extent end,
                         const Extent &stride, MutableArrayRef<Value> carried,
                         Emitter::CarryingBody body) {
  if (!end.isStatic()) {
    Value zero = d.emit(0);
    end = d.name(arith::MaxSIOp::create(d, d.emit(end), zero));
  }
  d.loop(begin, end, stride, carried,
         [&](const Extent &counter, MutableArrayRef<Value> values) {
           if (scf::ForOp loop = scf::getForInductionVarOwner(d.emit(counter)))
             loop.setUnsignedCmp(true);
           body(counter, values);
         });
}

namespace {
/// Some threads, which are all at the same point of the program.
class Crew {
public:
  /// A `capacity` of 0 says that they are not whole warps, so cannot shuffle.
  Crew(Device &d, Extent member, Extent size, int64_t capacity)
      : d(d), member(std::move(member)), size(std::move(size)),
        capacity(capacity) {}

  void spread(Step &step);
  /// For a crew that is one whole block.
  void runInOrder(Step &step);

private:
  void spreadKernel(Kernel kernel);
  void spreadLoop(Loop &outer);
  SmallVector<Value> addTerms(const Kernel &kernel, ArrayRef<Extent> position,
                              const Extent &lane, int64_t lanes);

  Device &d;
  const Extent member, size;
  const int64_t capacity;
};
} // namespace

/// Gives each sum without its initial value, in all of its lanes.
SmallVector<Value> Crew::addTerms(const Kernel &kernel,
                                  ArrayRef<Extent> position, const Extent &lane,
                                  int64_t lanes) {
  SmallVector<Value> totals;
  SmallVector<Shape, 2> depths;
  for (const Kernel::Sum &sum : kernel.sums) {
    totals.push_back(d.broadcast(
        getNeutralElement(sum.combiner, sum.terms[0].lhs.buffer->element), 1));
    for (const Kernel::Term &term : sum.terms)
      if (!llvm::is_contained(depths, term.depth))
        depths.push_back(term.depth);
  }

  // Terms of one depth share a loop, so that their loads overlap.
  for (const Shape &depth : depths) {
    auto add = [&](const Extent &index, MutableArrayRef<Value> carried) {
      Shape at(position);
      llvm::append_range(at, d.unflatten(index, depth));
      for (auto [sum, total] : llvm::zip(kernel.sums, carried)) {
        for (const Kernel::Term &term : sum.terms) {
          if (term.depth != depth)
            continue;
          Value lhs = d.loadAt(term.lhs, at);
          if (!term.rhs)
            total = buildCombiner(d, sum.combiner, total, lhs);
          else if (isa<FloatType>(term.lhs.buffer->element))
            total =
                vector::FMAOp::create(d, lhs, d.loadAt(term.rhs, at), total);
          else
            total = arith::AddIOp::create(
                d, total,
                arith::MulIOp::create(d, lhs, d.loadAt(term.rhs, at)));
        }
      }
    };
    loopUnsigned(d, lane, product(depth), lanes, totals, add);
  }
  for (int64_t mask = lanes / 2; mask > 0; mask /= 2)
    for (auto [sum, total] : llvm::zip(kernel.sums, totals))
      total = buildCombiner(d, sum.combiner, total, d.shuffle(total, mask));
  return totals;
}

void Crew::spreadKernel(Kernel kernel) {
  if (llvm::is_contained(kernel.shape, 0))
    return;
  simplifyAxes(kernel);
  const int64_t lanes = capacity ? chooseSumLanes(kernel, capacity) : 1;
  Extent first, lane;
  std::tie(first, lane) = d.divide(member, lanes);
  const Extent count = product(kernel.shape);

  // Every lane of a warp makes the same turns, since all must join a shuffle.
  auto turn = [&](const Extent &start, MutableArrayRef<Value>) {
    // For a spare thread, `start + first` could overflow.
    const Extent left = count - start;
    const Shape position =
        d.unflatten(start + d.clamp(first, left), kernel.shape);
    const SmallVector<Value> totals = addTerms(kernel, position, lane, lanes);
    Value isInside = d.isBelow(first, left);
    d.branch(d.both(isInside, d.isBelow(lane, 1)),
             [&] { d.finishPosition(kernel, position, totals); });
  };
  loopUnsigned(d, 0, count, *size.exactDiv(lanes), {}, turn);
}

void Crew::spreadLoop(Loop &outer) {
  const SmallVector<Loop *> nest = getLoopNest(outer);
  const Shape shape = getNestShape(nest);
  Steps &body = nest.back()->body;
  const int64_t width =
      std::min(chooseIterationWidth(body), size.staticOr(kBlockThreads));
  Extent first, place;
  std::tie(first, place) = d.divide(member, width);
  auto turn = [&](const Extent &at, MutableArrayRef<Value>) {
    for (auto [loop, index] : llvm::zip(nest, d.unflatten(at, shape)))
      d.define(loop->counter, d.emit(index * loop->stride));
    for (Step &step : body)
      Crew(d, place, width, /*capacity=*/0).spread(step);
  };
  loopUnsigned(d, first, product(shape), *size.exactDiv(width), {}, turn);
}

void Crew::spread(Step &step) {
  auto spreadBody = [&](Steps &body) {
    for (Step &inner : body)
      spread(inner);
  };
  if (auto *kernel = step.getIf<Kernel>())
    spreadKernel(*kernel);
  else if (auto *loop = step.getIf<Loop>())
    spreadLoop(*loop);
  else if (step.getIf<Write>() || step.getIf<Sort>())
    d.branch(d.isBelow(member, 1), [&] { emitControl(d, step, spreadBody); });
  else
    emitControl(d, step, spreadBody);
}

void Crew::runInOrder(Step &step) {
  if (needsNoBarrier(step)) {
    spread(step);
    return d.barrier();
  }
  // No thread may overwrite a condition before all have read it, whichever way
  // it sends them. The same goes for the status, which ends a `While`.
  const bool decides =
      step.getIf<While>() || step.getIf<Read>() || step.isTransparent();
  emitControl(d, step, [&](Steps &body) {
    if (decides)
      d.barrier();
    for (Step &inner : body)
      runInOrder(inner);
  });
  if (decides)
    d.barrier();
}

Task makeSpreadTask(Step step, const Gpu &gpu) {
  const int64_t capacity = gpu.multiprocessors * kBlockThreads;
  Task task;
  task.blocks =
      Extent::max(countUsefulThreads(step, capacity).ceilDiv(kBlockThreads), 1);
  task.emit = [step = std::move(step), capacity](Device &d, const Extent &block,
                                                 const Extent &blocks) mutable {
    const Extent member = d.name(d.emit(block * kBlockThreads + d.getThread()));
    Crew(d, member, blocks * kBlockThreads, capacity).spread(step);
  };
  return task;
}

Task makeBlockTask(Step step) {
  Task task;
  task.emit = [step = std::move(step)](Device &d, const Extent &,
                                       const Extent &) mutable {
    Crew(d, d.getThread(), kBlockThreads, kBlockThreads).runInOrder(step);
  };
  return task;
}

} // namespace rnnc
