#include "tools/rnnc/AxisNames.h"

namespace rnnc {

Extent nameAxes(const Extent &extent, const Interface &interface) {
  const Extent own = interface.flushes()
                         ? extent.substitute(kSpanSymbol, interface.lag->steps)
                         : extent;
  return own.substitute([&](StringRef symbol) -> std::optional<Extent> {
    const Dim *dim = findDim(interface.dims, symbol);
    if (!dim || dim->name == dim->cName)
      return std::nullopt;
    // Without its mark, the formula would be simplified as if it were never 0.
    return Extent::symbol(dim->mayBeEmpty ? dim->name + kMayBeZero : dim->name);
  });
}

Shape nameAxes(ArrayRef<Extent> shape, const Interface &interface) {
  return llvm::map_to_vector<4>(
      shape, [&](const Extent &extent) { return nameAxes(extent, interface); });
}

std::string formatNamedShape(ArrayRef<Extent> shape,
                             const Interface &interface) {
  return dropZeroMarks(formatShape(nameAxes(shape, interface)));
}

} // namespace rnnc
