#include "frontend/LoopCondition.h"

#include "ir/Constant.h"
#include "ir/Fold.h"

namespace rnnc {

std::optional<Extent> getKnownScalar(Value array) {
  if (typeOf(array).getNumElements() != 1)
    return std::nullopt;
  const std::optional<Shape> known = getKnownExtents(array);
  return known ? std::optional(known->front()) : std::nullopt;
}

/// The map that computes a scalar, and its last operation but for the widening
/// of a comparison to a boolean.
static std::pair<MapOp, Operation *> getScalarSource(Value scalar) {
  while (isa_and_nonnull<ViewOp, ReshapeOp>(scalar.getDefiningOp()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  auto map = scalar.getDefiningOp<MapOp>();
  if (!map || typeOf(map).getNumElements() != 1)
    return {};
  Operation *op = map.getYielded().getDefiningOp();
  if (auto widening = dyn_cast_or_null<arith::ExtUIOp>(op))
    op = widening.getIn().getDefiningOp();
  if (!op || !llvm::equal(op->getOperands(), map.getBody()->getArguments()))
    return {};
  return {map, op};
}

/// An integer that is compared. tf2onnx converts it to a float for that.
static std::optional<Extent> getCompared(Value scalar) {
  if (auto [map, op] = getScalarSource(scalar);
      isa_and_nonnull<arith::SIToFPOp>(op))
    return getKnownScalar(map.getInputs()[0]);
  if (auto number = dyn_cast_or_null<FloatAttr>(matchSplat(scalar))) {
    const double value = number.getValueAsDouble();
    if (value == std::floor(value) && std::abs(value) < 0x1p62)
      return static_cast<int64_t>(value);
  }
  return getKnownScalar(scalar);
}

bool collectMargins(Value condition, Shape &margins) {
  if (std::optional<Extent> known = getKnownScalar(condition)) {
    margins.push_back(*known);
    return true;
  }
  auto [map, op] = getScalarSource(condition);
  if (isa_and_nonnull<arith::AndIOp>(op))
    return llvm::all_of(map.getInputs(), [&](Value operand) {
      return collectMargins(operand, margins);
    });

  StringRef predicate;
  if (auto compare = dyn_cast_or_null<arith::CmpIOp>(op))
    predicate = stringifyEnum(compare.getPredicate());
  else if (auto compare = dyn_cast_or_null<arith::CmpFOp>(op))
    predicate = stringifyEnum(compare.getPredicate());
  const bool isLess =
      llvm::is_contained({"slt", "sle", "olt", "ole"}, predicate);
  if (!isLess && !llvm::is_contained({"sgt", "sge", "ogt", "oge"}, predicate))
    return false;
  const std::optional<Extent> low = getCompared(map.getInputs()[!isLess]);
  const std::optional<Extent> high = getCompared(map.getInputs()[isLess]);
  if (!low || !high)
    return false;
  margins.push_back(*high - *low + (predicate.ends_with("e") ? 1 : 0));
  return !margins.back().isInvalid();
}

std::optional<Extent> countSteps(const LoopBody &body, Value condition,
                                 std::optional<Extent> steps) {
  Shape margins;
  if (!collectMargins(condition, margins))
    return std::nullopt;
  for (const Extent &margin : margins) {
    const Extent first = body.at(margin, 0), fall = first - body.at(margin, 1);
    if (provablyAtMost(1, margin))
      continue;
    const bool failsAtOnce = provablyAtMost(first, 0);
    if (!failsAtOnce &&
        (fall.staticOr(0) <= 0 || margin != first - fall * body.getIteration()))
      return std::nullopt;
    const Extent count =
        failsAtOnce ? 1 : Extent::max(first.ceilDiv(fall), 0) + 1;
    if (count.staticOr(0) < kMaxExtent)
      steps = steps ? Extent::min(*steps, count) : count;
  }
  return steps.value_or(kMaxExtent);
}

} // namespace rnnc
