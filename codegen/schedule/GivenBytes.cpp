#include "codegen/schedule/GivenBytes.h"

#include "codegen/schedule/Dots.h"
#include "codegen/schedule/Terms.h"

#include <map>

namespace rnnc {

namespace {
struct GivenBytes {
  const DotWeights &getWeights(const Kernel &kernel, const Kernel::Term &term,
                               const DotShape &dot);
  bool hasLeastByte(const Kernel::Term &term);
  void rewrite(Kernel &kernel, Steps &before);

  const Target &target;
  DotRewriter dots;
  /// Equal weights are stored once, as the steps of an unrolled scan need.
  std::map<std::vector<int64_t>, DotWeights> stored = {};
  DenseMap<const Buffer *, bool> holdsLeastByte =
      DenseMap<const Buffer *, bool>();
};
} // namespace

const DotWeights &GivenBytes::getWeights(const Kernel &kernel,
                                         const Kernel::Term &term,
                                         const DotShape &dot) {
  const Buffer &source = *term.rhs.buffer;
  Shape shape = getOwnShape(kernel.shape, term.rhs);
  shape.push_back(term.depth.back());
  std::vector<int64_t> key{static_cast<int64_t>(source.number),
                           term.rhs.layout.offset.getStatic(), dot.depth,
                           dot.pairsWeights, shape.back().getStatic()};
  for (auto [extent, stride] : llvm::zip(shape, term.rhs.layout.strides))
    if (extent != 1)
      key.insert(key.end(), {extent.getStatic(), stride.getStatic()});
  auto [entry, isNew] = stored.try_emplace(std::move(key));
  if (!isNew)
    return entry->second;

  Shape padded = shape;
  padded.back() = shape.back().ceilDiv(dot.depth) * dot.depth;
  std::vector<char> rows(product(padded).getStatic());
  forEachPosition(
      *tryStatic(shape), {Layout::rowMajor(padded), term.rhs.layout},
      [&](ArrayRef<int64_t> at) { rows[at[0]] = source.data[at[1]]; });
  return entry->second = dots.storeWeights(
             std::move(rows), padded.back().getStatic(), dot, source);
}

bool GivenBytes::hasLeastByte(const Kernel::Term &term) {
  auto [entry, isNew] = holdsLeastByte.try_emplace(term.rhs.buffer);
  if (isNew)
    entry->second =
        llvm::is_contained(term.rhs.buffer->data, static_cast<char>(INT8_MIN));
  return entry->second || !term.roundsOperand;
}

void GivenBytes::rewrite(Kernel &kernel, Steps &before) {
  if (llvm::none_of(getTerms(kernel), multipliesIntegers))
    return;
  simplifyDepths(kernel);
  SmallVector<Kernel::Term *> waiting;
  for (Kernel::Term &term : getTerms(kernel))
    if (multipliesIntegers(term) && !term.rhs.buffer->isExternal() &&
        isPackable(term.rhs, kernel.shape, term.depth) &&
        dots.getNeeds(kernel, term))
      waiting.push_back(&term);

  // Terms that read one operand have it prepared once.
  while (!waiting.empty()) {
    const Kernel::Term first = *waiting[0];
    const auto readers =
        llvm::filter_to_vector(waiting, [&](const Kernel::Term *term) {
          return term->lhs == first.lhs && term->depth == first.depth;
        });
    DotNeeds needs = *dots.getNeeds(kernel, first);
    for (Kernel::Term *term : readers) {
      needs.hasLeastByte |= hasLeastByte(*term);
      llvm::erase(waiting, term);
    }
    const std::optional<DotChoice> dot = chooseDot(target, needs);
    if (!dot)
      continue;
    const DotOperand operand =
        dots.prepareOperand(kernel, first, *dot, /*shifts=*/{}, before);
    for (Kernel::Term *term : readers)
      DotRewriter::useDots(kernel, *term, operand,
                           getWeights(kernel, *term, dot->shape));
  }
}

void allowRoundedOperands(Plan &plan, function_ref<bool(const Buffer &)> test) {
  plan.forEachKernel([&](Step &step, Scan *) {
    for (Kernel::Term &term : getTerms(std::get<Kernel>(step)))
      term.roundsOperand |= term.rhsScale && test(*term.rhs.buffer);
  });
}

void multiplyGivenBytes(Plan &plan, const Target &target) {
  if (target.gpu)
    return;
  GivenBytes bytes{target, {plan, target}};
  prependToKernels(
      plan, /*inOneFunction=*/true,
      [&](Kernel &kernel, Steps &before) { bytes.rewrite(kernel, before); });
}

} // namespace rnnc
