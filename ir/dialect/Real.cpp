#include "ir/dialect/Real.h"

#include "ir/dialect/Scalar.h"

#include "mlir/IR/TypeUtilities.h"

namespace rnnc {

const llvm::fltSemantics &Real::getFormat() const {
  return cast<FloatType>(getElementTypeOrSelf(value)).getFloatSemantics();
}

int Real::getPrecision() const {
  return static_cast<int>(APFloat::semanticsPrecision(getFormat()));
}

double Real::getLargest() const {
  return APFloat::getLargest(getFormat()).convertToDouble();
}

double Real::getSmallest() const {
  return APFloat::getSmallestNormalized(getFormat()).convertToDouble();
}

Real Real::number(double constant) const {
  return {*builder, buildFloat(*builder, value, constant)};
}

Real Real::when(Value condition, Real otherwise) const {
  return {*builder,
          arith::SelectOp::create(*builder, condition, value, otherwise.value)};
}

Value Real::getBits() const {
  Type type = builder->getIntegerType(APFloat::getSizeInBits(getFormat()));
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    type = vector.clone(type);
  return arith::BitcastOp::create(*builder, type, value);
}

Real Real::withBits(Value bits) const {
  return {*builder, arith::BitcastOp::create(*builder, value.getType(), bits)};
}

Real Real::getHead() const {
  const int64_t mask = -(int64_t{1} << (getPrecision() + 1) / 2);
  const Value bits = getBits();
  return withBits(arith::AndIOp::create(*builder, bits,
                                        buildInteger(*builder, bits, mask)));
}

Value Real::operator<(Real y) const {
  return arith::CmpFOp::create(*builder, arith::CmpFPredicate::OLT, value,
                               y.value);
}

Value Real::equals(Real y) const {
  return arith::CmpFOp::create(*builder, arith::CmpFPredicate::OEQ, value,
                               y.value);
}

} // namespace rnnc
