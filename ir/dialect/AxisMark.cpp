#include "ir/dialect/AxisMark.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Scalar.h"

namespace rnnc {

constexpr StringLiteral kAxisMarkAttr = "rnn.axis_mark";

Value AxisMark::addTo(ArrayBuilder &b, Value array) const {
  if (ConstantView::match(array))
    return array;
  // ArrayBuilder::map would see that nothing changes, and build nothing.
  auto map = MapOp::create(b, typeOf(array), ValueRange(array));
  map->setDiscardableAttr(
      kAxisMarkAttr,
      b.getDenseI64ArrayAttr({llvm::to_underlying(kind), axis, count, size}));
  const OpBuilder::InsertionGuard guard(b);
  Block *body =
      b.createBlock(&map.getRegion(), {}, elementTypeOf(array), b.getLoc());
  const Value element = body->getArgument(0);
  YieldOp::create(b, kind == Kind::Ones ? buildFloat(b, element, 1) : element);
  return map;
}

std::optional<AxisMark> AxisMark::find(Operation *op) {
  auto attr = isa_and_present<MapOp>(op)
                  ? op->getAttrOfType<DenseI64ArrayAttr>(kAxisMarkAttr)
                  : nullptr;
  if (!attr || attr.size() != 4)
    return std::nullopt;
  return AxisMark{static_cast<Kind>(attr[0]), static_cast<unsigned>(attr[1]),
                  attr[2], attr[3]};
}

void AxisMark::remove(Operation *op) {
  Value array = op->getOperand(0);
  if (find(op)->kind == Kind::Ones) {
    ArrayBuilder b(op->getLoc(), op);
    array = b.splat(b.getFloatAttr(elementTypeOf(array), 1), shapeOf(array));
  }
  op->getResult(0).replaceAllUsesWith(array);
  op->erase();
}

} // namespace rnnc
