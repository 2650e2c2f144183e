// Walks through the IR that the importer and the passes share.

#ifndef RNNC_IR_DIALECT_TRAVERSAL_H
#define RNNC_IR_DIALECT_TRAVERSAL_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// The array under any views and reshapes.
Value getUnderlyingArray(Value array);

/// Erases the operations inside `root` whose results nothing needs.
void eraseDeadOperations(Operation *root);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_TRAVERSAL_H
