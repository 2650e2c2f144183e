// The weights of `--external-weights`, whose values are loaded at run time.
//
// They are folded and packed like other constants, but the code must suit any
// values. So none counts as zero or as a splat, and two count as equal only if
// they have the same origin: a number that says which weight they come from.

#ifndef RNNC_IR_DIALECT_EXTERNAL_H
#define RNNC_IR_DIALECT_EXTERNAL_H

#include "ir/dialect/Ops.h"

#include "mlir/IR/AsmState.h"

namespace rnnc {

/// `origin` must not be 0.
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
