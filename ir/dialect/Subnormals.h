// Which operations must compute with subnormal numbers, those below 1.2e-38.
//
// Many x86 cores take a hundred times as long over them, and the vector units
// of 32-bit Arm do not have them. So an operation may flush them to 0, in its
// operands and results, unless the pass `mark-subnormals` has marked it.

#ifndef RNNC_IR_DIALECT_SUBNORMALS_H
#define RNNC_IR_DIALECT_SUBNORMALS_H

#include "mlir/IR/Builders.h"

namespace rnnc {

constexpr llvm::StringLiteral kSubnormalsMark = "rnn.subnormals";

inline bool keepsSubnormals(mlir::Operation *op) {
  return op->hasAttrOfType<mlir::UnitAttr>(kSubnormalsMark);
}

inline void keepSubnormals(mlir::Operation *op) {
  op->setDiscardableAttr(kSubnormalsMark,
                         mlir::UnitAttr::get(op->getContext()));
}

/// An importer's promise that a map's divisions and comparisons give the same
/// whether or not subnormal numbers are flushed.
constexpr llvm::StringLiteral kIgnoresSubnormalsMark = "rnn.ignores_subnormals";

} // namespace rnnc

#endif // RNNC_IR_DIALECT_SUBNORMALS_H
