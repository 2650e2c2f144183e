// Sizes that hold for every call, so that buffers can be static.

#ifndef RNNC_CODEGEN_PACKAGE_BOUNDS_H
#define RNNC_CODEGEN_PACKAGE_BOUNDS_H

#include "codegen/Compile.h"

namespace rnnc {

/// A number that `extent` never exceeds, if each symbol in it is a bounded dim.
std::optional<int64_t> getUpperBound(const Extent &extent, ArrayRef<Dim> dims);

/// The state, the workspace and the stack together, if they have a bound.
std::optional<int64_t> getRamBytes(const CompiledModel &model);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_BOUNDS_H
