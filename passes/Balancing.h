// Finds the columns of weights that rounding would lose.
//
// An input in large units, such as pascals, gets small weights in training. In
// int8 they would round to zero, and so would the other inputs beside the large
// one. So such a column is multiplied by 2^shift, and its input is divided by
// the same. Both steps are exact and leave the product as it was.
//
// This assumes nothing about the inputs. If a column is small because its input
// hardly matters, the scaled input is simply as negligible as its product was.

#ifndef RNNC_PASSES_BALANCING_H
#define RNNC_PASSES_BALANCING_H

#include "passes/Rounding.h"

#include "mlir/IR/Diagnostics.h"

namespace rnnc {

struct Balance {
  /// One for each column. Empty if no column needs a shift.
  std::vector<char> shifts;
  /// A column that needs its shift: without it, rounding would cause a larger
  /// error than the type's tolerance.
  std::optional<int64_t> lostColumn;

  /// For each column, the float that its operand is multiplied by.
  std::vector<char> getFactors() const;
  /// The error for external weights whose blob has no room for shifts.
  InFlightDiagnostic refuse(Location loc, WeightType type) const;
};

/// For matrices that multiply the same operand, and have the same columns.
Balance balanceProduct(ArrayRef<const WeightRows *> matrices, WeightType type);

/// For a table, whose factors apply to the rows that are looked up.
Balance balanceTable(const WeightRows &table, WeightType type);

/// Whether rounding would lose most of a column in spite of its shift, because
/// a few of its weights are far larger than the rest. A larger shift is no
/// help, since those few would then wipe out the other weights of their rows.
bool losesColumn(ArrayRef<const WeightRows *> matrices, ArrayRef<char> shifts,
                 WeightType type);

/// Whether a bias is so large that it may be there to cancel the mean of an
/// input, as for 290 +- 10 kelvin. The product is then as large as the bias,
/// and rounding costs a share of that, and not of the small sum of the two.
///
/// With few rows that looks the same as an output in large units. It then
/// counts only if the product `readsInput` of the model.
bool mayCancelMean(const WeightRows &bias, bool readsInput, WeightType type);

/// What rounding would lose.
enum class Loss : uint8_t { Weight, Column, Scale, Mean };

/// Warns that some weights stay in float32. Where their library has no room for
/// that, this fails instead, and gives the way out.
LogicalResult keepFloats(Location loc, WeightType type, Loss loss,
                         StringRef wayOut = "");

} // namespace rnnc

#endif // RNNC_PASSES_BALANCING_H
