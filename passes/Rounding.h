// Rounds weights to halves, or to bytes with a scale for each row.

#ifndef RNNC_PASSES_ROUNDING_H
#define RNNC_PASSES_ROUNDING_H

#include "ir/Access.h"
#include "passes/WeightType.h"

namespace rnnc {

/// The largest magnitude of an int8 weight. Leaving out -128 keeps rows
/// symmetric, so that they need no zero point.
constexpr int64_t kInt8Limit = 127;

/// Both are dense and row-major. Halves have no scales.
struct RoundedRows {
  std::vector<char> elements, scales;
};

/// Rounds the floats that `layout` finds in `data`. A row is the last axis, and
/// is padded with zeros to `rowLength`. Gives nothing if the type cannot hold
/// one of them.
std::optional<RoundedRows> roundRows(ArrayRef<char> data, const Layout &layout,
                                     ArrayRef<int64_t> shape, int64_t rowLength,
                                     WeightType type);

} // namespace rnnc

#endif // RNNC_PASSES_ROUNDING_H
