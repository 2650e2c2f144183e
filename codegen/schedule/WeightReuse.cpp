#include "codegen/schedule/WeightReuse.h"

#include "codegen/schedule/Guess.h"
#include "codegen/schedule/Terms.h"

namespace rnnc {

/// A scan does half a step's products in vain, which a short one cannot repay.
constexpr int64_t kFewestStepsAhead = 4;

/// So many sequences use each weight often enough within one step.
constexpr int64_t kBatchWithoutReuse = 8;

bool readsOwnOutput(const Kernel &kernel, const Kernel::Term &term) {
  if (term.lhs.buffer->parity == 0 || kernel.shape.empty() ||
      term.depth.size() != 1 || term.depth[0] != kernel.shape.back() ||
      term.rhsScale || !isPackable(term.rhs, kernel.shape, term.depth) ||
      !term.lhs.buffer->element.isF32())
    return false;
  Ref next = term.lhs.inOtherHalf();
  Shape &strides = next.layout.strides;
  if (strides[strides.size() - 2] != 0)
    return false;
  strides.erase(strides.end() - 2);
  return llvm::any_of(kernel.outputs, [&](const Kernel::Transfer &output) {
    for (auto [extent, a, b] :
         llvm::zip(kernel.shape, strides, output.ref.layout.strides))
      if (extent != 1 && a != b)
        return false;
    return output.ref.buffer == next.buffer &&
           output.ref.layout.offset == next.layout.offset;
  });
}

SmallVector<Kernel::Term *> findReusableTerms(Kernel &kernel,
                                              const Target &target) {
  SmallVector<Kernel::Term *> terms;
  if (!kernel.shape.empty() && !target.plansAsFirstRelease &&
      product(ArrayRef(kernel.shape).drop_back()).staticOr(1) >=
          kBatchWithoutReuse)
    return terms;
  int64_t bytes = 0;
  for (Kernel::Term &term : getTerms(kernel)) {
    if (!readsOwnOutput(kernel, term))
      continue;
    terms.push_back(&term);
    bytes += (term.depth[0] * term.depth[0]).getStatic() *
             term.rhs.buffer->getElementBytes();
  }
  terms.truncate(bytes > target.l1Bytes ? terms.size() : 0);
  return terms;
}

static void offerToKernel(Plan &plan, Kernel &kernel, const Target &target,
                          const SymbolLimits &limits) {
  const SmallVector<Kernel::Term *> terms = findReusableTerms(kernel, target);
  if (terms.empty())
    return;
  // The terms of one row lie side by side, behind one pointer.
  Shape shape = kernel.shape;
  shape.back() *= static_cast<int64_t>(terms.size());
  // A thread's share of a batch is not known on entry, but the batch is.
  Ref room = plan.allocate(terms[0]->lhs.buffer->element, limits.bound(shape));
  for (Kernel::Term *term : terms) {
    term->headStart = room;
    room.layout.offset += kernel.shape.back();
  }
}

void offerWeightReuse(Plan &plan, const Target &target) {
  if (target.isMicrocontroller || target.gpu)
    return;
  const SymbolLimits limits(plan);
  plan.forEachKernel([&](Step &step, Scan *scan) {
    // Holding a finished sequence changes its state after the kernel has used
    // it.
    if (scan && scan->hold.empty() && !scan->isGuarded &&
        scan->countStepsInARow().staticOr(kFewestStepsAhead) >=
            kFewestStepsAhead)
      offerToKernel(plan, std::get<Kernel>(step), target, limits);
  });
}

} // namespace rnnc
