#include "codegen/schedule/FixedPoint.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

namespace rnnc {

/// No value may reach this. It leaves a saturated signal at least 32 from zero,
/// whatever is added to it, and there the activations are flat.
constexpr double kLargestFixed = (2 << kInputBits) - 32;

namespace {
/// What is known of a value.
struct FixedRange {
  double low, high;
  /// Whether it holds a sum or a signal, with no activation since, and whether
  /// that may have saturated.
  bool isRaw = false, isSaturated = false;

  double getSize() const { return std::max(-low, high); }
};
} // namespace

/// Gives nothing for an operation that fixed point cannot do.
static std::optional<FixedRange> findRange(Operation *op,
                                           ArrayRef<FixedRange> operands) {
  if (APFloat value(0.0F); matchPattern(op, m_ConstantFloat(&value)))
    return FixedRange{value.convertToDouble(), value.convertToDouble()};
  if (isa<math::TanhOp>(op))
    return FixedRange{-1, 1};
  if (isa<SigmoidOp>(op))
    return FixedRange{0, 1};
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    return std::nullopt;
  const FixedRange &a = operands[0], &b = operands[1];
  const bool isRaw = a.isRaw || b.isRaw;
  const bool isSaturated = a.isSaturated || b.isSaturated;
  if (isa<arith::AddFOp>(op))
    return FixedRange{a.low + b.low, a.high + b.high, isRaw, isSaturated};
  if (isa<arith::SubFOp>(op))
    return FixedRange{a.low - b.high, a.high - b.low, isRaw, isSaturated};
  // A small factor would bring a saturated signal back into range.
  const double size = a.getSize() * b.getSize();
  if (std::min(a.getSize(), b.getSize()) > 1 || isSaturated)
    return std::nullopt;
  return FixedRange{-size, size, isRaw};
}

/// A state is made of activations, and so suits the format. Any other array may
/// be a signal of any size.
static bool isCellState(const Ref &ref, const Scan *cellOf) {
  return ref.buffer->kind == Buffer::Kind::State ||
         (cellOf && ref.buffer->parity == cellOf->parity);
}

/// Follows the ranges through the maps. Says whether nothing can overflow, and
/// every sum and signal ends in an activation.
static bool staysInRange(const Kernel &kernel, const Scan *cellOf,
                         Fractions *fractions = nullptr) {
  SmallVector<FixedRange> values(kernel.numValues);
  for (const Kernel::Transfer &input : kernel.inputs)
    values[input.value] = {-(1 << kInputBits), 1 << kInputBits,
                           /*isRaw=*/!isCellState(input.ref, cellOf),
                           kernel.saturates[input.value]};
  for (const Kernel::Sum &sum : kernel.sums) {
    const bool saturates = kernel.saturates[sum.value];
    const double size = (sum.terms.size() << kTermBits) +
                        (1 << (saturates ? kInputBits : kTermBits));
    if (size >= kLargestFixed)
      return false;
    values[sum.value] = {-size, size, /*isRaw=*/true, saturates};
  }
  bool fits = true;
  auto apply = [&](Operation *op, ArrayRef<FixedRange> operands) {
    const std::optional<FixedRange> range = findRange(op, operands);
    fits &= range && op->getResult(0).getType().isF32() &&
            range->getSize() < kLargestFixed;
    if (fractions && isa<arith::MulFOp>(op))
      (*fractions)[op] = operands[1].getSize() <= 1;
    return range.value_or(FixedRange());
  };
  kernel.evaluateMaps<FixedRange>(values, apply);
  return fits &&
         llvm::none_of(kernel.outputs, [&](const Kernel::Transfer &output) {
           return values[output.value].isRaw;
         });
}

Fractions findFractions(const Kernel &kernel) {
  Fractions fractions;
  staysInRange(kernel, nullptr, &fractions);
  return fractions;
}

/// Whether each float of the buffer passes, if it is a constant that no other
/// training replaces.
static bool holdsOnly(const Ref &ref, function_ref<bool(float)> passes) {
  if (!ref || ref.buffer->isExternal())
    return true;
  const ArrayRef<char> data = ref.buffer->data;
  for (size_t at = 0; at < data.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &data[at], sizeof(float));
    if (!passes(value))
      return false;
  }
  return true;
}

/// Whether it is a constant, such as a bias, on which every call would fail.
static bool isBeyond(const Ref &ref, int64_t limitBits) {
  return !holdsOnly(ref, [&](float value) {
    return std::abs(value) < static_cast<float>(1 << limitBits);
  });
}

/// The code takes a scale apart, and expects a positive normal number.
static bool hasPlainScales(const Kernel::Term &term) {
  return term.lhsScale && term.lowBytes == LowBytes::Never &&
         term.rhsScale.buffer->kind == Buffer::Kind::Constant &&
         holdsOnly(term.rhsScale, [](float scale) {
           return scale > 0 && std::isnormal(scale);
         });
}

static bool hasFixedPointOperands(const Kernel &kernel) {
  for (const Kernel::Sum &sum : kernel.sums)
    if (!llvm::all_of(sum.terms, hasPlainScales) ||
        isBeyond(sum.init, kTermBits))
      return false;
  return !kernel.sums.empty() &&
         llvm::all_of(kernel.inputs, [](const Kernel::Transfer &input) {
           return input.ref.buffer->element.isF32() &&
                  !isBeyond(input.ref, kInputBits);
         });
}

/// Lets each signal saturate for which that is still safe.
static void chooseSaturation(Kernel &kernel, const Scan *cellOf) {
  auto trySaturating = [&](unsigned value) {
    kernel.saturates[value] = true;
    kernel.saturates[value] = staysInRange(kernel, cellOf);
  };
  for (const Kernel::Transfer &input : kernel.inputs)
    if (!isCellState(input.ref, cellOf))
      trySaturating(input.value);
  // The emitter could not tell the signal from another term with its operand.
  for (const Kernel::Sum &sum : kernel.sums)
    if (llvm::count_if(sum.terms, [&](const Kernel::Term &term) {
          return term.lhs.buffer == sum.terms[0].lhs.buffer;
        }) == 1)
      trySaturating(sum.value);
}

void chooseFixedPoint(Plan &plan, const Target &target) {
  if (target.hasFloatUnit)
    return;
  plan.forEachKernel([](Step &step, Scan *cellOf) {
    Kernel &kernel = std::get<Kernel>(step);
    kernel.saturates.resize(kernel.numValues);
    kernel.inFixedPoint =
        hasFixedPointOperands(kernel) && staysInRange(kernel, cellOf);
    if (kernel.inFixedPoint)
      chooseSaturation(kernel, cellOf);
  });
}

} // namespace rnnc
