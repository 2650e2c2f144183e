#include "ir/dialect/Traversal.h"

#include "mlir/IR/Iterators.h"

namespace rnnc {

Value getUnderlyingArray(Value array) {
  while (isa_and_present<ViewOp, ReshapeOp>(array.getDefiningOp()))
    array = array.getDefiningOp()->getOperand(0);
  return array;
}

void eraseDeadOperations(Operation *root) {
  // From last to first, so that a whole dead chain goes in one walk.
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace rnnc
