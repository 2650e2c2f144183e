// The generated definitions of the dialect, and the operations' accessors.

#include "ir/dialect/Ops.h"

#include "ir/dialect/Syntax.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "ir/Dialect.cpp.inc"
#include "ir/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "ir/Attributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "ir/Types.cpp.inc"

#define GET_OP_CLASSES
#include "ir/Ops.cpp.inc"

namespace rnnc {

void RnnDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/Attributes.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "ir/Ops.cpp.inc"
      >();
}

ArrayType getSliceType(Type array) {
  auto type = cast<ArrayType>(array);
  return type.withShape(type.getShape().drop_front());
}

ArrayType getStackedType(Type array, const Extent &count) {
  auto type = cast<ArrayType>(array);
  Shape shape{count};
  llvm::append_range(shape, type.getShape());
  return type.withShape(shape);
}

Type getSumType(Type element) {
  return element.isInteger(8) ? IntegerType::get(element.getContext(), 32)
                              : element;
}

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       ElementsAttr value) {
  build(builder, state,
        ArrayType::get(toShape(value.getShapedType().getShape()),
                       value.getElementType()),
        value);
}

Access ViewOp::getAccess() {
  return Access::fromIndices(getIndices(), getType().getRank());
}

std::optional<Access> ViewOp::getInverse() {
  return getAccess().invert(getType().getShape(), shapeOf(getSource()));
}

Value MapOp::getYielded() { return getBody()->back().getOperand(0); }

ArrayRef<Extent> ContractOp::getDepth() {
  return shapeOf(getLhs()).drop_front(getType().getRank());
}

Value DftOp::getSignal() {
  return getInverse() ? Value(getResult()) : Value(getSource());
}

bool DftOp::isReal() { return shapeOf(getSignal()).back() == 1; }

Extent DftOp::getLength() { return shapeOf(getSignal()).drop_back().back(); }

ArrayRef<Extent> ReduceOp::getDepth() {
  return shapeOf(getSource()).drop_front(getType().getRank());
}

} // namespace rnnc
