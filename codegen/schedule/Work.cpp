#include "codegen/schedule/Work.h"

#include "codegen/plan/Dependence.h"
#include "codegen/schedule/Tiling.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"

namespace rnnc {

namespace {
class WorkCounter {
public:
  explicit WorkCounter(Plan &plan) : layers(plan.timedLayers.size()) {}
  void count(Steps &steps);

  std::vector<LayerWork> layers;

private:
  void count(Step &step);
  void countLoop(const Extent &counter, const Extent &turns,
                 const Extent &stride, Steps &body);
  void countOwn(Step &step);
  void countMaps(const Kernel &kernel, StepWork &work) const;
  /// Gives the arrays that packed weights stand in for.
  SmallVector<Ref> countSums(const Kernel &kernel, const Tiling &tiling,
                             StepWork &work);
  void noteWeights(Buffer *weights, StepWork &work);

  void assume(const Extent &symbol, const Extent &value) {
    values[*symbol.trySymbol()] = value;
  }
  Extent resolve(const Extent &extent) const;
  Extent countBytes(const Ref &ref, ArrayRef<Extent> extents) const;

  LayerWork *layer = nullptr;
  std::shared_ptr<WorkLoop> loop = std::make_shared<WorkLoop>();
  llvm::StringMap<Extent> values;
  DenseSet<std::pair<WorkLoop *, Buffer *>> weightsOfLoops;
};
} // namespace

Extent WorkCounter::resolve(const Extent &extent) const {
  return extent.substitute([&](StringRef name) -> std::optional<Extent> {
    if (isStepSymbol(name))
      return values.lookup(name);
    return std::nullopt;
  });
}

/// An element counts once, however often a broadcast repeats it.
Extent WorkCounter::countBytes(const Ref &ref, ArrayRef<Extent> extents) const {
  Extent bytes = ref.buffer->getElementBytes();
  for (auto [extent, stride] : llvm::zip(extents, ref.layout.strides))
    if (stride != 0)
      bytes *= resolve(extent);
  return bytes;
}

void WorkCounter::noteWeights(Buffer *weights, StepWork &work) {
  for (WorkLoop *around = loop.get(); around; around = around->outer.get())
    if (weightsOfLoops.insert({around, weights}).second)
      around->weightBytes += static_cast<int64_t>(weights->data.size());
    else if (around == loop.get())
      work.rereadsWeights = true;
}

SmallVector<Ref> WorkCounter::countSums(const Kernel &kernel,
                                        const Tiling &tiling, StepWork &work) {
  SmallVector<Ref> replaced;
  work.alternates = tiling.alternates;
  for (auto [index, group] : llvm::enumerate(tiling.groups)) {
    Shape extents = kernel.shape;
    llvm::append_range(extents, group.depth);
    StepWork::Products products{0, group.dot};
    llvm::SmallSetVector<Buffer *, 4> packed;
    int64_t denseBytes = 0, storedBytes = 0;
    for (auto [place, member] : llvm::enumerate(group.members)) {
      if (!member.rhs)
        continue;
      products.count += resolve(product(extents)) * group.countBytes();
      for (const Strip &strip : tiling.strips) {
        const TiledGroup &own = strip.groups[index];
        if (Buffer *read = own.blocks ? own.blocks->weights
                                      : own.members[place].rhs.buffer;
            read != member.rhs.buffer) {
          packed.insert(read);
          replaced.push_back(member.rhs);
        }
      }
      denseBytes += countBytes(member.rhs, extents).staticOr(0);
    }
    for (Buffer *weights : packed) {
      noteWeights(weights, work);
      storedBytes += static_cast<int64_t>(weights->data.size());
    }
    if (storedBytes && storedBytes < denseBytes)
      products.density = static_cast<double>(storedBytes) / denseBytes;
    work.products.push_back(products);
    work.weightBytes +=
        group.sweeps.back().reusesWeights ? storedBytes / 2 : storedBytes;
  }
  return replaced;
}

/// Additions are left out, since each may be part of a multiply-add.
void WorkCounter::countMaps(const Kernel &kernel, StepWork &work) const {
  int64_t functions = 0, multiplications = 0;
  for (Kernel::Map map : kernel.maps)
    for (Operation &op : *map.op.getBody()) {
      multiplications += isa<arith::MulFOp, arith::DivFOp>(op);
      functions +=
          isa<SigmoidOp, math::TanhOp, math::ExpOp, math::ExpM1Op, math::LogOp,
              math::Log1pOp, math::PowFOp, math::ErfOp, math::SinOp,
              math::CosOp, math::AsinOp, math::AcosOp, math::AtanOp>(op);
    }
  for (const Kernel::Fold &fold : kernel.folds)
    multiplications += fold.factors.size() == 2;
  const Extent positions = resolve(product(kernel.shape));
  work.functions = positions * functions;
  work.products.push_back({positions * multiplications});
}

void WorkCounter::countOwn(Step &step) {
  StepWork work{loop};
  SmallVector<Ref> counted;
  if (auto *kernel = step.getIf<Kernel>()) {
    countMaps(*kernel, work);
    if (step.schedule && !kernel->sums.empty())
      counted =
          countSums(*kernel, static_cast<const Tiling &>(*step.schedule), work);
  }
  llvm::MapVector<Buffer *, Extent> touched;
  forEachUse(step, [&](const ArrayUse &array) {
    using Kind = Buffer::Kind;
    const bool isMemory =
        llvm::is_contained({Kind::Input, Kind::Output, Kind::State,
                            Kind::Workspace, Kind::Constant},
                           array.ref.buffer->kind);
    if (!isMemory || llvm::is_contained(counted, array.ref))
      return;
    counted.push_back(array.ref);
    touched[array.ref.buffer] += countBytes(array.ref, array.extents);
  });
  // The windows of a convolution overlap.
  for (const auto &[buffer, bytes] : touched)
    work.dataBytes += Extent::min(bytes, resolve(buffer->getBytes()));
  if (step.getIf<Kernel>() || !touched.empty())
    layer->steps.push_back(std::move(work));
}

void WorkCounter::countLoop(const Extent &counter, const Extent &turns,
                            const Extent &stride, Steps &body) {
  const llvm::SaveAndRestore inner(
      loop, std::make_shared<WorkLoop>(
                WorkLoop{resolve(turns), resolve(stride), 0, loop}));
  assume(counter, 0);
  count(body);
  assume(counter, loop->count);
}

void WorkCounter::count(Step &step) {
  if (layer)
    countOwn(step);
  step.visit(llvm::makeVisitor(
      [&](Loop &own) {
        countLoop(own.counter, own.count, own.stride, own.body);
      },
      [&](While &own) { countLoop(own.counter, own.count, 1, own.body); },
      [&](Let &let) {
        const Extent value = resolve(let.value);
        assume(let.symbol,
               let.limit ? Extent::min(value, resolve(*let.limit)) : value);
      },
      [&](Read &read) {
        assume(read.symbol, resolve(read.high));
        count(read.body);
      },
      [&](Group &group) {
        const llvm::SaveAndRestore inner(
            layer, group.clock ? &layers[group.clock.layout.offset.getStatic()]
                               : layer);
        count(group.body);
      },
      [&](auto &) {
        if (!layer || !step.getIf<Branch>())
          step.forEachBody([&](Steps &body) { count(body); });
      }));
}

void WorkCounter::count(Steps &steps) {
  for (Step &step : steps)
    count(step);
}

std::vector<LayerWork> countWork(Plan &plan) {
  WorkCounter counter(plan);
  if (!plan.timedLayers.empty())
    counter.count(plan.steps);
  return std::move(counter.layers);
}

} // namespace rnnc
