// Finds the columns of weights that rounding would lose.
//
// An input in large units, such as pascals, gets small weights in training.
// They would round to zero, and the input would drown the rest of its frame.
// So such a column is doubled `shift` times, and its operand is halved as
// often. Both are exact, and each operand is then as large as its effect.
//
// Nothing is assumed about the inputs. If the column is only a dead feature of
// ordinary size, its operand becomes as negligible as its product was.

#ifndef RNNC_PASSES_BALANCING_H
#define RNNC_PASSES_BALANCING_H

#include "passes/Rounding.h"

#include "mlir/IR/Diagnostics.h"

namespace rnnc {

struct Balance {
  /// One for each column, or none if the columns are even.
  std::vector<char> shifts;
  /// A column that is too small to have come about by chance, and that would
  /// cost more than the type's tolerance without its shift.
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
