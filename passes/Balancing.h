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

} // namespace rnnc

#endif // RNNC_PASSES_BALANCING_H
