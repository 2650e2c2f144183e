// Follows values through the IR.

#ifndef RNNC_IR_DIALECT_TRAVERSAL_H
#define RNNC_IR_DIALECT_TRAVERSAL_H

#include "ir/dialect/Ops.h"

#include "llvm/ADT/SetVector.h"

namespace rnnc {

/// The array under any views.
Value getViewedValue(Value array);
/// The array under any views and reshapes.
Value getUnderlyingArray(Value array);

/// The values whose elements this one holds unchanged, one step back: through
/// a view or a gather, or into and out of a scan, a branch or the body of a
/// map. Empty for a value that is computed, a constant, or an input of the
/// model.
SmallVector<Value, 2> getSources(Value value);

/// The operands, and what the operation's regions read from outside.
SetVector<Value> getReadValues(Operation *op);

/// Erases the operations inside `root` whose results nothing needs.
void eraseDeadOperations(Operation *root);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_TRAVERSAL_H
