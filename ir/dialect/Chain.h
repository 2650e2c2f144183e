// Sums of several products.

#ifndef RNNC_IR_DIALECT_CHAIN_H
#define RNNC_IR_DIALECT_CHAIN_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// A sum such as `b + W x + R h`. Each contraction in it takes the one before
/// as its `init`, and nothing else reads that one.
struct Chain {
  /// In the order in which they are added. Empty if `value` is no contraction.
  SmallVector<ContractOp, 2> links;
  /// What the sum starts from; may be null.
  Value init;

  explicit Chain(Value value);
  /// Whether the contraction's only use is as the `init` of another.
  static bool continuesAfter(ContractOp link);
};

} // namespace rnnc

#endif // RNNC_IR_DIALECT_CHAIN_H
