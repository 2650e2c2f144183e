#include "codegen/schedule/Guess.h"

namespace rnnc {

Guess::Guess(Plan &plan, int64_t typical, int64_t length) : typical(typical) {
  plan.walk([&](Step &step) {
    auto *scan = step.getIf<Scan>();
    if (!scan)
      return;
    scan->capacity.forEachSymbol([&](StringRef symbol) {
      values.try_emplace(symbol, std::max(typical, length));
    });
    // The longest sequence is likely to fill its array.
    if (scan->count != scan->capacity)
      assume(scan->count, evaluate(scan->capacity));
  });
}

int64_t Guess::evaluate(const Extent &extent) const {
  if (extent.isStatic())
    return extent.getStatic();
  const Extent value = extent.substitute([&](StringRef symbol) {
    const auto known = values.find(symbol);
    return Extent(known != values.end()  ? known->second
                  : isStepSymbol(symbol) ? kTypicalLength
                                         : typical);
  });
  return value.staticOr(kMaxExtent);
}

int64_t Guess::operator()(const Extent &extent) const {
  return extent.isStatic()
             ? extent.getStatic()
             : std::clamp(evaluate(extent), std::min(typical, kTypicalExtent),
                          kLargestGuess);
}

SymbolLimits::SymbolLimits(Plan &plan) {
  plan.walk([&](Step &step) {
    if (auto *let = step.getIf<Let>(); let && let->limit)
      limits[*let->symbol.trySymbol()] = *let->limit;
    if (auto *scan = step.getIf<Scan>())
      limits[*scan->blockSize.trySymbol()] = scan->blockSteps;
  });
}

Shape SymbolLimits::bound(Shape shape) const {
  for (Extent &extent : shape)
    while (extent.trySymbol() && limits.contains(*extent.trySymbol()))
      extent = limits.at(*extent.trySymbol());
  return shape;
}

} // namespace rnnc
