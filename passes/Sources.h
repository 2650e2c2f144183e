// Follows elements backwards, through whatever only passes them on.

#ifndef RNNC_PASSES_SOURCES_H
#define RNNC_PASSES_SOURCES_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// The values whose elements this one holds unchanged, one step back: through
/// a view or a gather, or into and out of a scan, a branch or the body of a
/// map. Empty for a value that is computed, a constant, or an input of the
/// model.
SmallVector<Value, 2> getSources(Value value);

} // namespace rnnc

#endif // RNNC_PASSES_SOURCES_H
