// What follows from the conditions that a model puts on its extents.

#ifndef RNNC_IR_EXTENT_CONDITIONS_H
#define RNNC_IR_EXTENT_CONDITIONS_H

#include "ir/extent/Extent.h"

namespace rnnc {

/// `excess == 0`, or else `excess <= 0`.
struct Condition {
  Extent excess;
  bool isEquality;

  static Condition equal(const Extent &a, const Extent &b) {
    return {a - b, true};
  }
  static Condition atMost(const Extent &a, const Extent &b) {
    return {a - b, false};
  }
};
using Conditions = SmallVector<Condition, 0>;

/// Whether some values of the symbols may meet `question` along with what is
/// `known`. False proves that none do. True only says that no proof was found.
bool mayHold(ArrayRef<Condition> question, ArrayRef<Condition> known);

/// Solves the known equations for as many symbols as it can, and substitutes
/// the solutions into `extents`.
Shape applyEquations(ArrayRef<Extent> extents, ArrayRef<Condition> known);

} // namespace rnnc

#endif // RNNC_IR_EXTENT_CONDITIONS_H
