#include "frontend/onnx/ops/Axes.h"

#include "frontend/onnx/ops/Elementwise.h"
#include "ir/eval/Element.h"

namespace rnnc {

SmallVector<unsigned> axisRange(unsigned first, unsigned end) {
  return llvm::to_vector(llvm::seq(std::min(first, end), end));
}

Value buildFilled(ArrayBuilder &b, double value, ArrayType type) {
  const Type element = type.getElementType();
  if (isa<FloatType>(element))
    return b.splat(b.getFloatAttr(element, value), type.getShape());
  return b.splat(b.getIntegerAttr(element, static_cast<int64_t>(value)),
                 type.getShape());
}

Value alignAt(ArrayBuilder &b, Value array, unsigned axis, unsigned rank) {
  while (axis + rankOf(array) < rank)
    array = b.insertAxis(array, rankOf(array));
  return array;
}

Value flipIfUnsigned(ArrayBuilder &b, Tensor tensor) {
  if (isFloat(tensor.dtype) || isSignedInteger(tensor.dtype) ||
      tensor.dtype == DType::Bool)
    return tensor.value;
  const Type type = elementTypeOf(tensor.value);
  const APInt sign = APInt::getSignMask(type.getIntOrFloatBitWidth());
  return b.apply<arith::XOrIOp>(
      {tensor.value, b.splat(b.getIntegerAttr(type, sign), tensor.shape())});
}

Value padWith(ArrayBuilder &b, Value x, unsigned axis, const Extent &before,
              const Extent &after, Value scalar) {
  if (before == 0 && after == 0)
    return x;
  auto repeat = [&](const Extent &count) {
    return b.broadcast(scalar, getResizedType(x, axis, count).getShape());
  };
  return b.concat({repeat(before), x, repeat(after)}, axis);
}

SmallVector<Value> indexElements(ArrayBuilder &b, Value indices,
                                 unsigned axis) {
  SmallVector<Value> all;
  for (unsigned other = 0; other < rankOf(indices); ++other)
    all.push_back(other == axis ? indices
                                : b.positions(shapeOf(indices), other,
                                              elementTypeOf(indices)));
  return all;
}

Reducer::Reducer(ArrayBuilder &b, ArrayRef<Extent> shape,
                 ArrayRef<unsigned> axes)
    : b(b), shape(shape), axes(axes) {
  llvm::sort(this->axes);
}

Value Reducer::reduce(Combiner combiner, Value x) const {
  SmallVector<int64_t> order;
  for (unsigned axis = 0; axis < shape.size(); ++axis)
    if (!llvm::is_contained(axes, axis))
      order.push_back(axis);
  llvm::append_range(order, axes);
  return b.reduce(combiner, b.transpose(x, order), axes.size());
}

Value Reducer::mean(Value x) const {
  Extent count = 1;
  for (const unsigned axis : axes)
    count *= shape[axis];
  // The mean of nothing is 0, as in ONNX Runtime.
  count = Extent::max(count, 1);
  const Value sum = reduce(Combiner::Add, x);
  const DType dtype = getHostType(elementTypeOf(x));
  const Value divisor =
      b.broadcast(castTensor(b, {b.scalar(count), DType::Int64}, dtype).value,
                  shapeOf(sum));
  return isFloat(dtype) ? b.apply<arith::DivFOp>({sum, divisor})
                        : b.apply<arith::DivSIOp>({sum, divisor});
}

Value Reducer::pickLabel(Combiner combiner, Value x, Value labels,
                         Combiner tieBreak) const {
  auto keepIfBest = [&](Scalars &b, ValueRange in) {
    Value isBest;
    if (isa<IntegerType>(in[0].getType())) {
      isBest = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, in[0], in[1]);
    } else {
      // A NaN wins the reduction, and equals nothing.
      const Value isNaN =
          arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, in[0], in[0]);
      isBest = arith::OrIOp::create(
          b, isNaN,
          arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, in[0], in[1]));
    }
    return arith::SelectOp::create(
        b, isBest, in[2],
        arith::ConstantOp::create(
            b, getNeutralElement(tieBreak, in[2].getType())));
  };
  return reduce(tieBreak,
                b.map({x, spread(reduce(combiner, x)), labels}, keepIfBest));
}

Value Reducer::locate(Combiner combiner, Value x, bool last) const {
  // Positions of 32 bits fill as many vector lanes as the floats beside them.
  const Value positions = b.positions(shape, axes[0], b.getI32Type());
  const Value best =
      pickLabel(combiner, x, positions, last ? Combiner::Max : Combiner::Min);
  return castTensor(b, {best, DType::Int32}, DType::Int64).value;
}

Value Reducer::keepAxes(Value reduced) const {
  Shape kept = shape;
  for (const unsigned axis : axes)
    kept[axis] = 1;
  return b.reshape(reduced, kept);
}

Value Reducer::spread(Value reduced) const {
  SmallVector<int64_t> sources;
  int64_t next = 0;
  for (unsigned axis = 0; axis < shape.size(); ++axis)
    sources.push_back(llvm::is_contained(axes, axis) ? -1 : next++);
  return b.view(reduced, Access::fromAxes(sources, rankOf(reduced)), shape);
}

} // namespace rnnc
