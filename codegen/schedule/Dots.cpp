#include "codegen/schedule/Dots.h"

#include "codegen/plan/Nest.h"
#include "codegen/schedule/Sparsity.h"
#include "codegen/target/MicroKernel.h"
#include "passes/Rounding.h"

#include <numeric>

namespace rnnc {

/// So many products of an unsigned byte by a signed one fit a 32-bit sum.
constexpr int64_t kLongestByteRun = 1 << 16;

/// With fewer rows, or fewer terms, a product spends most of its time on other
/// things than its arithmetic.
constexpr int64_t kFewestBusyRows = 4, kShallowestBusy = 128;

bool multipliesIntegers(const Kernel::Term &term) {
  return !term.dot && term.rhs && term.rhs.buffer->element.isInteger(8) &&
         (term.roundsOperand || term.lhs.buffer->element.isInteger(8));
}

/// As large as the type allows, and small enough that no sum can overflow.
static int64_t getOperandLimit(const DotShape &dot, int64_t depth,
                               int64_t largestWeight) {
  if (dot.pairsWeights)
    return kInt8Limit;
  return std::min(llvm::maxIntN(std::min(dot.operandBits, 16U)),
                  INT32_MAX / (largestWeight * std::max<int64_t>(depth, 1)));
}

std::optional<DotChoice> chooseDot(const Target &target,
                                   const DotNeeds &needs) {
  const auto shapes = target.microKernel->getDotShapes(target);
  const bool wantsTwoBytes =
      shapes.back().operandBits > 8 && !needs.isCoarse &&
      !(needs.mayHaveRows && needs.depth >= kShallowestBusy);
  for (const DotShape &dot : shapes) {
    // One that takes more slots than the last only spares the widening of the
    // weights, which several rows would share anyway.
    if (needs.depth < dot.shallowest ||
        (needs.hasLeastByte && !dot.takesLeastByte) ||
        (dot.takesRowPairs && !needs.hasRows) ||
        (dot.slots > shapes.back().slots && needs.mayHaveRows) ||
        (dot.hasUnsignedOperands && needs.depth > kLongestByteRun) ||
        getOperandLimit(dot, needs.depth, kInt8Limit) < kInt8Limit)
      continue;
    // A microcontroller has neither the time nor the memory for low bytes.
    const bool hasRoom = !dot.scalarSums && needs.depth <= kLongestByteRun;
    if (dot.operandBits > 8 || !wantsTwoBytes)
      return DotChoice{dot, dot.operandBits == 8 && hasRoom ? LowBytes::IfUneven
                                                            : LowBytes::Never};
    if (hasRoom && 2 * dot.slots <= shapes.back().slots)
      return DotChoice{dot, LowBytes::Always};
  }
  return std::nullopt;
}

DotNeeds describeProduct(const Kernel &kernel, const Kernel::Term &term,
                         const Guess &guess) {
  DotNeeds needs{guess(product(term.depth))};
  Extent rows = 1;
  for (auto [extent, own, weights] : llvm::zip(
           kernel.shape, term.lhs.layout.strides, term.rhs.layout.strides))
    if (own != 0 && weights == 0)
      rows *= extent;
  needs.mayHaveRows = guess(rows) >= kFewestBusyRows;
  needs.hasRows = needs.mayHaveRows;
  needs.isCoarse = multipliesIntegers(term) || isPruned(kernel, term);
  return needs;
}

bool readsWindows(const Kernel &kernel, const Kernel::Term &term) {
  if (term.depth.size() != 1)
    return true;
  const int64_t depth = term.depth.back().getStatic();
  const int64_t step = std::abs(term.lhs.layout.strides.back().staticOr(0));
  // Rows lie one after another, or all between two terms.
  for (auto [extent, own] : llvm::zip(kernel.shape, term.lhs.layout.strides))
    if (const int64_t stride = std::abs(own.staticOr(0));
        stride < step * depth && extent != 1 &&
        (extent * stride).staticOr(INT64_MAX) > step)
      return true;
  return false;
}

std::optional<Shape> DotRewriter::boundRows(const Kernel &kernel,
                                            const Ref &lhs) const {
  const Shape shape = limits.bound(getOwnShape(kernel.shape, lhs));
  return llvm::all_of(shape, isKnownOnEntry) ? std::optional(shape)
                                             : std::nullopt;
}

std::optional<DotNeeds> DotRewriter::getNeeds(const Kernel &kernel,
                                              const Kernel::Term &term) const {
  const int64_t depth = term.depth.back().getStatic();
  if (readsWindows(kernel, term) || !boundRows(kernel, term.lhs) ||
      depth < (target.hasFloatUnit ? kShallowestInt8 : 1) ||
      !chooseDot(target, {depth}))
    return std::nullopt;
  bool hasUnits =
      getOwnShape(kernel.shape, term.rhs) == Shape(kernel.shape.size(), 1);
  for (auto [extent, own, weights] : llvm::zip(
           kernel.shape, term.lhs.layout.strides, term.rhs.layout.strides))
    hasUnits |= own == 0 && weights != 0;
  if (!hasUnits)
    return std::nullopt;
  DotNeeds needs = describeProduct(kernel, term, guess);
  // A batch that only the call knows is too often 1.
  needs.hasRows &= tryStatic(*boundRows(kernel, term.lhs)).has_value();
  return needs;
}

static Derivation::Form arrangeBytes(MutableArrayRef<char> weights,
                                     const DotShape &dot) {
  if (!dot.swapsWeights)
    return Derivation::Form::Byte;
  for (size_t at = 0; at < weights.size(); at += 4)
    std::swap(weights[at + 1], weights[at + 2]);
  if (!dot.pairsWeights)
    return Derivation::Form::SwappedByte;
  for (size_t at = 0; at < weights.size(); at += 2)
    weights[at + 1] -= static_cast<signed char>(weights[at]) < 0;
  return Derivation::Form::PairedByte;
}

DotWeights DotRewriter::storeWeights(std::vector<char> rows, int64_t length,
                                     const DotShape &dot,
                                     const Buffer &source) {
  Builder b(source.element.getContext());
  DotWeights weights{dot};
  if (dot.hasUnsignedOperands) {
    std::vector<char> offsets;
    for (auto row = rows.begin(); row != rows.end(); row += length) {
      const int32_t offset =
          std::accumulate(row, row + length, 0, [](int32_t sum, int8_t weight) {
            return sum - 128 * weight;
          });
      llvm::append_range(offsets, llvm::bit_cast<std::array<char, 4>>(offset));
    }
    weights.offsets =
        plan.addConstant(std::move(offsets), b.getI32Type(), source);
  }
  weights.form = arrangeBytes(rows, dot);
  weights.elements = plan.addConstant(std::move(rows),
                                      b.getIntegerType(8 * dot.depth), source);
  return weights;
}

DotOperand DotRewriter::prepareOperand(const Kernel &kernel,
                                       const Kernel::Term &term,
                                       const DotChoice &choice,
                                       const Ref &shifts, Steps &before) {
  const DotShape &dot = choice.shape;
  Builder b(term.lhs.buffer->element.getContext());
  const int64_t depth = term.depth.back().getStatic();
  Shape room = *boundRows(kernel, term.lhs);
  Shape shape = getOwnShape(kernel.shape, term.lhs);
  DotOperand result;
  if (term.lhs.buffer->element.isF32()) {
    result.scales = {plan.allocate(b.getF32Type(), room).buffer,
                     getBroadcastLayout(shape)};
    result.lowBytes = choice.lowBytes;
  }
  room.push_back(term.depth.back().ceilDiv(dot.depth) *
                 (result.lowBytes == LowBytes::Never ? 1 : 2));
  shape.push_back(room.back());
  result.elements = {
      plan.allocate(b.getIntegerType(dot.operandBits * dot.depth), room).buffer,
      getBroadcastLayout(shape)};

  // Weights that arrived as bytes may hold -128.
  const int64_t limit =
      getOperandLimit(dot, depth, kInt8Limit + multipliesIntegers(term));
  Quantize row{depth,         limit,  term.lhs, result.elements,
               result.scales, shifts, dot,      result.lowBytes};
  SmallVector<Ref *> arrays{&row.source, &row.target, &row.scale, &row.shifts};
  llvm::erase_if(arrays, [](const Ref *ref) { return !*ref; });
  Nest nest(plan, before, /*isIndependent=*/false);
  nest.loopOver(ArrayRef(shape).drop_back(), arrays);
  nest.add(std::move(row));
  return result;
}

void DotRewriter::useDots(const Kernel &kernel, Kernel::Term &term,
                          const DotOperand &operand,
                          const DotWeights &weights) {
  Shape shape = getOwnShape(kernel.shape, term.rhs);
  term.offsets = {weights.offsets, getBroadcastLayout(shape)};
  term.dot = weights.dot;
  term.depth.back() = term.depth.back().ceilDiv(weights.dot.depth);
  shape.push_back(term.depth.back());
  term.rhs = {weights.elements, getBroadcastLayout(shape)};
  term.lhs = operand.elements;
  term.lhsScale = operand.scales;
  term.lowBytes = operand.lowBytes;
}

static void prependInSteps(Steps &steps, bool inOneFunction,
                           function_ref<void(Kernel &, Steps &)> rewrite) {
  for (Step &step : std::exchange(steps, {})) {
    step.forEachBody(
        [&](Steps &body) { prependInSteps(body, inOneFunction, rewrite); });
    Group group;
    if (auto *kernel = step.getIf<Kernel>();
        kernel && !llvm::is_contained(kernel->shape, 0))
      rewrite(*kernel, inOneFunction ? group.body : steps);
    if (group.body.empty()) {
      steps.push_back(std::move(step));
    } else {
      group.body.push_back(std::move(step));
      steps.emplace_back(std::move(group));
    }
  }
}

void prependToKernels(Plan &plan, bool inOneFunction,
                      function_ref<void(Kernel &, Steps &)> rewrite) {
  prependInSteps(plan.steps, inOneFunction, rewrite);
  prependInSteps(plan.emptyChunk, inOneFunction, rewrite);
}

} // namespace rnnc
