#include "passes/stream/Rates.h"

#include "llvm/ADT/Sequence.h"

#include <numeric>

namespace rnnc {

/// A length beyond every border and kernel of a model.
constexpr int64_t kLong = 1 << 24;
constexpr int64_t kLongestPeriod = 1 << 20;

Extent settle(const Extent &extent) {
  const Extent length = Extent::symbol(kLength);
  return extent.substitute(kLength, length + kLong)
      .substitute(kLength, length - kLong);
}

static int64_t countAt(const Extent::Atom &atom, int64_t length) {
  using Kind = Extent::Atom::Kind;
  if (atom.kind == Kind::Symbol)
    return atom.text == kLength ? length : 1;
  const int64_t a = countAt(atom.lhs, length), b = countAt(atom.rhs, length);
  if (atom.kind == Kind::Div)
    return llvm::divideFloorSigned(a, std::max<int64_t>(b, 1));
  return atom.kind == Kind::Min ? std::min(a, b) : std::max(a, b);
}

int64_t countAt(const Extent &count, int64_t length) {
  // Unsigned, since the counts of an absurd model may wrap around.
  uint64_t sum = count.getConstantTerm();
  for (const Extent::Term &term : count.getTerms()) {
    uint64_t value = term.coefficient;
    for (const auto &factor : term.factors)
      value *= countAt(*factor, length);
    sum += value;
  }
  return static_cast<int64_t>(sum);
}

/// After how many steps the ripple on a count repeats itself, or 0.
static int64_t findPeriod(const Extent &count) {
  int64_t period = count.isInvalid() ? 0 : 1;
  for (const Extent::Term &term : count.getTerms()) {
    const Extent::Atom &atom = *term.factors.front();
    if (term.factors.size() != 1 ||
        (atom.kind == Extent::Atom::Kind::Symbol && atom.text != kLength))
      return 0;
    int64_t own = std::lcm(findPeriod(atom.lhs), findPeriod(atom.rhs));
    if (atom.kind == Extent::Atom::Kind::Div) {
      const int64_t divisor = atom.rhs.staticOr(0);
      if (divisor < 1 || divisor > kLongestPeriod || own > kLongestPeriod)
        return 0;
      const int64_t growth =
          countAt(atom.lhs, kLong + own) - countAt(atom.lhs, kLong);
      own *= divisor / std::gcd(growth, divisor);
    }
    if (own > kLongestPeriod ||
        (period = std::lcm(period, own)) > kLongestPeriod)
      return 0;
  }
  return period;
}

std::optional<Rate> findRate(const Extent &count) {
  const Extent settled = settle(count);
  const int64_t period = findPeriod(settled);
  if (period == 0)
    return std::nullopt;
  return Rate{period,
              countAt(settled, kLong + period) - countAt(settled, kLong)};
}

std::optional<Ripple> findRipple(const Extent &extent, int64_t grain) {
  const std::optional<Rate> rate = findRate(extent);
  if (!rate || rate->frames != 0)
    return std::nullopt;
  Ripple ripple{INT64_MAX, INT64_MIN};
  for (const int64_t turn :
       llvm::seq(rate->steps / std::gcd(rate->steps, grain))) {
    const int64_t value = countAt(extent, (kLong / grain + 1 + turn) * grain);
    ripple = {std::min(ripple.low, value), std::max(ripple.high, value)};
  }
  return ripple;
}

std::optional<int64_t> findWait(const Extent &arrived, const Extent &wanted,
                                int64_t least) {
  const std::optional<Rate> own = findRate(arrived),
                            both = findRate(arrived - wanted);
  if (!own || !both || own->frames <= 0 || both->frames != 0)
    return std::nullopt;
  // A short sequence may have more frames than its share, since it is padded
  // all the same.
  const int64_t period = std::lcm(own->steps, both->steps);
  int64_t wait = 0;
  for (const int64_t first : {least, kLong})
    for (const int64_t length : llvm::seq(first, first + period))
      for (const int64_t goal = countAt(wanted, length);
           countAt(arrived, length + wait) < goal;)
        if (++wait > kLong)
          return std::nullopt;
  return wait;
}

int64_t findLeastLength(const Extent &count) {
  const auto lengths = llvm::seq<int64_t>(1, kLong);
  return *llvm::partition_point(
      lengths, [&](int64_t length) { return countAt(count, length) < 0; });
}

} // namespace rnnc
