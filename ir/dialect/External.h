// Constants whose values may change after the model has been compiled.
//
// They fold and are packed as any other, but no decision may rest on what a
// training could change: none is zero, none is a splat, and two are equal only
// if they also have the same origin.

#ifndef RNNC_IR_DIALECT_EXTERNAL_H
#define RNNC_IR_DIALECT_EXTERNAL_H

#include "ir/dialect/Ops.h"

#include "mlir/IR/AsmState.h"

namespace rnnc {

/// `origin` is not 0, and tells which weight this is, or how it was computed
/// from weights.
ElementsAttr getExternalConstant(ShapedType type, uint64_t origin,
                                 AsmResourceBlob bytes);

/// The origin of an external constant; 0 for any other.
uint64_t getExternalOrigin(ElementsAttr constant);

/// Whether the array is an external constant, or a view of one.
bool isExternal(Value array);

/// The origin of what `op` folds to; 0 if it reads no external constant.
uint64_t deriveExternalOrigin(Operation *op);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_EXTERNAL_H
