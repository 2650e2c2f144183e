#include "codegen/plan/Profile.h"

namespace rnnc {

static Extent countMultiplyAdds(Step &step) {
  Extent total;
  if (auto *kernel = step.getIf<Kernel>())
    for (const Kernel::Sum &sum : kernel->sums)
      for (const Kernel::Term &term : sum.terms)
        if (term.rhs)
          total += product(kernel->shape) * product(term.depth);
  step.forEachBody([&](Steps &body) {
    Extent inside;
    for (Step &inner : body)
      inside += countMultiplyAdds(inner);
    total = total == 0 ? inside : Extent::max(total, inside);
  });

  if (auto *guarded = step.getIf<While>())
    return total * guarded->count;
  if (auto *read = step.getIf<Read>())
    return total.substitute(*read->symbol.trySymbol(), read->high);
  auto *loop = step.getIf<Loop>();
  if (!loop)
    return total;
  // The sizes of a scan's blocks add up to its length.
  for (Step &inner : loop->body)
    if (auto *size = inner.getIf<Let>(); size && size->limit == loop->stride)
      return total.substitute(*size->symbol.trySymbol(), loop->count);
  return total * loop->count.ceilDiv(loop->stride);
}

static void groupSteps(Steps &steps, LayerWork &work) {
  for (Step &step : steps) {
    if (step.isTransparent()) {
      step.forEachBody([&](Steps &body) { groupSteps(body, work); });
    } else if (const LocationAttr origin = step.origin) {
      work[origin] += countMultiplyAdds(step);
      step = Group{{std::move(step)}};
      step.origin = origin;
    }
  }
}

LayerWork groupByLayer(Plan &plan) {
  LayerWork work;
  groupSteps(plan.steps, work);
  return work;
}

} // namespace rnnc
