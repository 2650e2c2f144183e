// Sums of several products.

#ifndef RNNC_IR_DIALECT_CHAIN_H
#define RNNC_IR_DIALECT_CHAIN_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// Contractions that add up into one value, each the only reader of the last.
struct Chain {
  /// Innermost first. Empty if `value` is no contraction.
  SmallVector<ContractOp, 2> links;
  /// What the sum starts from; may be null.
  Value init;

  explicit Chain(Value value);
  /// Whether the contraction only passes its sum on to the next one.
  static bool continuesAfter(ContractOp link);
};

} // namespace rnnc

#endif // RNNC_IR_DIALECT_CHAIN_H
