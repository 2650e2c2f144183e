// Prints each axis under the name that `--dim` takes. An extent's own symbol is
// the axis's name in C, which differs for a name such as `batch size`.

#ifndef RNNC_TOOLS_RNNC_AXISNAMES_H
#define RNNC_TOOLS_RNNC_AXISNAMES_H

#include "ir/dialect/Interface.h"

namespace rnnc {

/// The result is only for printing.
Extent nameAxes(const Extent &extent, const Interface &interface);
Shape nameAxes(ArrayRef<Extent> shape, const Interface &interface);

/// As in `[batch size, 3, 20]`.
std::string formatNamedShape(ArrayRef<Extent> shape,
                             const Interface &interface);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_AXISNAMES_H
