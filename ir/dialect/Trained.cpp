#include "ir/dialect/Trained.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/External.h"
#include "ir/dialect/Traversal.h"

#include <cmath>

namespace rnnc {

constexpr StringLiteral kTrainedMark = "rnn.trained";

static ConstantOp findViewedConstant(Value array) {
  return getUnderlyingArray(array).getDefiningOp<ConstantOp>();
}

void markTrained(Value array, unsigned leastBits) {
  ConstantOp constant = findViewedConstant(array);
  // A splat stays unmarked, so that CSE merges it with equal literals.
  if (!constant || isa<SplatElementsAttr>(constant.getValue()))
    return;
  Builder b(array.getContext());
  constant->setDiscardableAttr(kTrainedMark,
                               leastBits ? b.getI64IntegerAttr(leastBits)
                                         : Attribute(b.getUnitAttr()));
}

Value keepExact(OpBuilder &builder, Value array) {
  if (!hasTrainedMark(array))
    return array;
  Operation *op = array.getDefiningOp();
  const Value source =
      isa<ConstantOp>(op) ? Value() : keepExact(builder, op->getOperand(0));
  Operation *copy = builder.clone(*op);
  if (source)
    copy->setOperand(0, source);
  else
    copy->removeDiscardableAttr(kTrainedMark);
  return copy->getResult(0);
}

bool hasTrainedMark(Value array) {
  ConstantOp constant = findViewedConstant(array);
  return constant && constant->getDiscardableAttr(kTrainedMark);
}

unsigned getLeastBits(Value array) {
  ConstantOp constant = findViewedConstant(array);
  auto bits = constant ? constant->getAttrOfType<IntegerAttr>(kTrainedMark)
                       : IntegerAttr();
  return bits ? bits.getInt() : 0;
}

bool holdsTrainedWeights(Value array) {
  if (!hasTrainedMark(array) || !elementTypeOf(array).isF32() ||
      getLeastBits(array) == 32)
    return false;
  const ElementsAttr values = findViewedConstant(array).getValue();
  if (getExternalOrigin(values))
    return true;
  const ArrayRef<char> data = getRawData(values);
  float least = 0, most = 0;
  for (size_t at = 0; at < data.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &data[at], sizeof(float));
    if (value != std::trunc(value))
      return true;
    least = std::min(least, value);
    most = std::max(most, value);
  }
  return least == -1 && most == 1;
}

} // namespace rnnc
