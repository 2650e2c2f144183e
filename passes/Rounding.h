// Rounds weights to halves, or to bytes with a scale for each row.

#ifndef RNNC_PASSES_ROUNDING_H
#define RNNC_PASSES_ROUNDING_H

#include "ir/dialect/Access.h"
#include "passes/WeightType.h"

namespace rnnc {

/// A narrower row is more likely a list of exact values than an embedding, and
/// its scale would take back most of the saving.
constexpr int64_t kNarrowestEmbedding = 8;

/// The largest magnitude of an int8 weight. Leaving out -128 keeps rows
/// symmetric, so that they need no zero point.
constexpr int64_t kInt8Limit = 127;

/// A special shift for a column of zeros: its input is multiplied by 0. The
/// float 2^-shift has the bits `(kVoidShift - shift) << 23`, which gives that.
constexpr char kVoidShift = 127;

/// The floats that `layout` finds in `data`. A row is the last axis.
struct WeightRows {
  ArrayRef<char> data;
  Layout layout;
  SmallVector<int64_t> shape;
  /// For each other axis, whether the operand changes along it too, as for the
  /// groups of a convolution. Each such group of rows has columns of its own.
  SmallVector<bool> isGroup;

  int64_t countColumns() const;
  /// Visits each row in order, with the place of its first column in a list of
  /// the columns of all groups.
  void forEach(function_ref<void(ArrayRef<float>, int64_t)> visit) const;
};

/// Takes the largest weight of each row, sorts them from large to small, and
/// returns their upper quartile, which ignores both dead units and outliers.
float findTypicalRow(MutableArrayRef<float> sizes);

/// Both are dense and row-major. Halves have no scales.
struct RoundedRows {
  std::vector<char> elements, scales;
};

/// Multiplies each column by 2^shift, unless `shifts` is empty, pads each row
/// with zeros to `rowLength`, and rounds it. Gives nothing if a weight is too
/// large for the type, or so large that the rest of its row would round to 0.
std::optional<RoundedRows> roundRows(const WeightRows &weights,
                                     ArrayRef<char> shifts, int64_t rowLength,
                                     WeightType type);

} // namespace rnnc

#endif // RNNC_PASSES_ROUNDING_H
