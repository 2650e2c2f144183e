#include "ir/dialect/Quantized.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Real.h"
#include "ir/dialect/Traversal.h"

namespace rnnc {

static SmallVector<Value, 3> listArrays(const Quantized &array) {
  SmallVector<Value, 3> arrays{array.values, array.zero};
  if (array.scale)
    arrays.push_back(array.scale);
  return arrays;
}

std::optional<Quantized> Quantized::match(Operation *op) {
  auto map = dyn_cast_or_null<MapOp>(op);
  auto scalar =
      map ? dyn_cast<DequantizeOp>(map.getBody()->front()) : DequantizeOp();
  if (!scalar)
    return std::nullopt;
  return Quantized{map.getOperand(0), map.getOperand(1),
                   scalar.getScale() ? map.getOperand(2) : Value(),
                   scalar.getRoundsOperand()};
}

Value Quantized::build(ArrayBuilder &b) const {
  return b.map(listArrays(*this), [&](ImplicitLocOpBuilder &s, ValueRange in) {
    const Type type = scale ? Type(s.getF32Type()) : s.getI32Type();
    return DequantizeOp::create(s, type, in[0], in[1], scale ? in[2] : Value(),
                                roundsOperand);
  });
}

Value Quantized::widen(ArrayBuilder &b) const {
  return b.map(
      listArrays(*this), [&](ImplicitLocOpBuilder &s, ValueRange in) -> Value {
        const Value value = arith::ExtSIOp::create(s, s.getI32Type(), in[0]);
        const Value offset = arith::ExtSIOp::create(s, s.getI32Type(), in[1]);
        const Value steps = arith::SubIOp::create(s, value, offset);
        if (!scale)
          return steps;
        return Real(s, arith::SIToFPOp::create(s, s.getF32Type(), steps)) *
               Real(s, in[2]);
      });
}

Quantized Quantized::transform(function_ref<Value(Value)> move) const {
  return {move(values), move(zero), scale ? move(scale) : Value(),
          roundsOperand};
}

bool isQuantizedConstant(Value array) {
  const std::optional<Quantized> source =
      Quantized::match(getUnderlyingArray(array).getDefiningOp());
  return source && ConstantView::match(source->values);
}

} // namespace rnnc
