#include "tools/rnnc/Ties.h"

#include "ir/dialect/Quantized.h"
#include "ir/dialect/Real.h"
#include "ir/eval/Evaluator.h"
#include "tools/rnnc/Comparison.h"

#include <cmath>

namespace rnnc {

/// A value is beside a tie if it is within this share of its range from one.
constexpr double kBesideTie = 0x1p-19;

/// A real run rounds some ties up and others down, and so may move further.
/// Its largest error may be so many times the largest move, and the sum of its
/// errors so many times that of the moves.
constexpr double kLargestTieMargin = 2, kTotalTieMargin = 4;

/// A copy in which each value moves by `share` of its range before it rounds.
static func::FuncOp nudgeRoundings(func::FuncOp model, double share) {
  func::FuncOp copy = model.clone();
  copy.walk([&](MapOp map) {
    if (!map->hasAttr(kQuantizesMark))
      return;
    const auto integers = dyn_cast<IntegerType>(elementTypeOf(map));
    ArrayBuilder b(map.getLoc(), map);
    map->setOperand(0, b.map(map.getOperand(0), [&](ImplicitLocOpBuilder &s,
                                                    ValueRange in) {
      const Real x(s, in[0]);
      // A zero point stays a float, and is made from an end of the range.
      return integers ? x + share * (1 << integers.getWidth())
                      : x * (1 + share);
    }));
  });
  return copy;
}

std::optional<Ties> Ties::find(func::FuncOp model) {
  bool quantizes = false;
  model.walk([&](MapOp map) { quantizes |= map->hasAttr(kQuantizesMark); });
  if (!quantizes)
    return std::nullopt;
  Ties ties;
  ties.down = nudgeRoundings(model, -kBesideTie);
  ties.up = nudgeRoundings(model, kBesideTie);
  return ties;
}

bool Ties::explain(ArrayRef<HostTensor> arguments, unsigned index,
                   const HostTensor &actual, const HostTensor &expected,
                   double tolerance, uint64_t seed) const {
  auto run = [&](func::FuncOp model) {
    return llvm::expectedToOptional(
        evaluate(model, arguments.take_front(model.getNumArguments()), seed));
  };
  const auto low = run(*down), high = run(*up);
  if (!low || !high || index >= low->size() ||
      (*low)[index].shape != (*high)[index].shape)
    return false;

  double largest = 0, total = 0;
  for (const int64_t at : llvm::seq((*low)[index].getNumElements())) {
    const double gap =
        std::abs((*high)[index].getDouble(at) - (*low)[index].getDouble(at));
    if (std::isfinite(gap)) {
      largest = std::max(largest, gap);
      total += gap;
    }
  }

  const double allowed = tolerance * getErrorScale(expected);
  double totalExcess = 0;
  for (const int64_t at : llvm::seq(expected.getNumElements())) {
    if (getDistance(actual, expected, at) <= allowed)
      continue;
    const double excess =
        std::abs(actual.getDouble(at) - expected.getDouble(at)) - allowed;
    if (std::isnan(excess) || excess > kLargestTieMargin * largest)
      return false;
    totalExcess += excess;
  }
  return total > 0 && totalExcess <= kTotalTieMargin * total;
}

} // namespace rnnc
