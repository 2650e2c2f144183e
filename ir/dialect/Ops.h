// The rnn dialect. ir/dialect/Dialect.td gives the rationale.

#ifndef RNNC_IR_DIALECT_OPS_H
#define RNNC_IR_DIALECT_OPS_H

#include "ir/dialect/Access.h"
#include "ir/extent/Extent.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "ir/Dialect.h.inc"
#include "ir/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "ir/Attributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "ir/Types.h.inc"

#define GET_OP_CLASSES
#include "ir/Ops.h.inc"

namespace rnnc {

inline ArrayType typeOf(Value array) {
  return cast<ArrayType>(array.getType());
}
inline ArrayRef<Extent> shapeOf(Value array) {
  return typeOf(array).getShape();
}
inline unsigned rankOf(Value array) { return typeOf(array).getRank(); }
inline Type elementTypeOf(Value array) {
  return typeOf(array).getElementType();
}

/// The type of one position along the first axis.
ArrayType getSliceType(Type array);
/// The type of `count` such arrays along a new first axis.
ArrayType getStackedType(Type array, const Extent &count);

/// The type in which a contraction adds up products of `element`.
Type getSumType(Type element);

/// Whether the operation, which may be null, is one that stages are made of.
inline bool isComputation(Operation *op) {
  return isa_and_nonnull<MapOp, ContractOp, ReduceOp>(op);
}

} // namespace rnnc

#endif // RNNC_IR_DIALECT_OPS_H
