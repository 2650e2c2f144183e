#include "passes/QuantizedProducts.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Integer.h"
#include "ir/dialect/Real.h"
#include "ir/dialect/Trained.h"

namespace rnnc {

/// An `i32` holds the sum of this many products of centred bytes.
constexpr int64_t kDeepestExactSum = INT32_MAX / (255 * 255);

bool isSameAlong(Value array, unsigned axis) {
  if (shapeOf(array)[axis] == 1)
    return true;
  if (const std::optional<ConstantView> constant = ConstantView::match(array))
    return constant->layout.strides[axis] == 0;
  auto view = array.getDefiningOp<ViewOp>();
  return view && view.getAccess().isBroadcast(axis);
}

static bool suitsProduct(const Quantized &factor, ContractOp op) {
  return elementTypeOf(factor.values).isInteger(8) &&
         llvm::all_of(
             llvm::seq(rankOf(op), rankOf(factor.values)), [&](unsigned axis) {
               return isSameAlong(factor.zero, axis) &&
                      (!factor.scale || isSameAlong(factor.scale, axis));
             });
}

/// A scale or a zero point, for each element of the product's result.
static Value dropDepth(ArrayBuilder &b, ContractOp op, Value parameter) {
  while (rankOf(parameter) > rankOf(op))
    parameter = b.take(parameter, rankOf(op), 0);
  return parameter;
}

/// The sum of one factor over the depth, for each element of the result.
static Value sumFactor(ArrayBuilder &b, ContractOp op, Value factor) {
  for (const unsigned axis : llvm::seq(rankOf(op)))
    if (isSameAlong(factor, axis))
      factor = b.slice(factor, axis, 0, 1);
  const unsigned depth = op.getDepth().size();
  // A reduction of bytes would wrap around.
  const Value sums =
      elementTypeOf(factor).isF32()
          ? b.reduce(Combiner::Add, factor, depth)
          : b.contract(factor, b.splat(b.getI8IntegerAttr(1), shapeOf(factor)),
                       depth);
  return b.broadcast(sums, shapeOf(op));
}

///   sum((x - zx) * (w - zw)) = sum(x * w) - zx * sum(w - zw) - zw * sum(x)
///
/// One map applies all the corrections and scales. In a loop these may differ
/// at each step, and a map of them alone would fold into a table for all steps.
Value multiplyQuantized(ArrayBuilder &b, ContractOp op, const Quantized &x,
                        const Quantized &w) {
  const Extent depth = product(op.getDepth());
  if (!suitsProduct(x, op) || !suitsProduct(w, op) ||
      (x.scale && !provablyAtMost(depth, kDeepestExactSum)))
    return {};
  auto widen = [](ImplicitLocOpBuilder &s, Value byte) {
    return Integer(s, arith::ExtSIOp::create(s, s.getI32Type(), byte));
  };

  SmallVector<Value> inputs{
      b.contract(x.values, w.values, op.getDepth().size())};
  if (!isZero(x.zero)) {
    const Value count = b.broadcast(
        b.extents(depth, ArrayType::get({}, b.getI32Type())), shapeOf(op));
    inputs.push_back(dropDepth(b, op, x.zero));
    inputs.push_back(
        b.map({sumFactor(b, op, w.values), dropDepth(b, op, w.zero), count},
              [&](ImplicitLocOpBuilder &s, ValueRange in) {
                return Integer(s, in[0]) - widen(s, in[1]) * in[2];
              }));
  }
  if (!isZero(w.zero))
    inputs.append({dropDepth(b, op, w.zero), sumFactor(b, op, x.values)});
  const size_t corrected = inputs.size();
  if (x.scale)
    inputs.append({dropDepth(b, op, x.scale), dropDepth(b, op, w.scale)});
  if (op.getInit())
    inputs.push_back(op.getInit());

  return b.map(inputs, [&](ImplicitLocOpBuilder &s, ValueRange in) -> Value {
    Integer sum(s, in[0]);
    for (size_t at = 1; at < corrected; at += 2)
      sum = sum - widen(s, in[at]) * in[at + 1];
    if (!x.scale)
      return op.getInit() ? sum + in.back() : sum;
    const Real whole(s, arith::SIToFPOp::create(s, s.getF32Type(), Value(sum)));
    const Real scaled =
        whole * (Real(s, in[corrected]) * Real(s, in[corrected + 1]));
    return op.getInit() ? scaled + Real(s, in.back()) : scaled;
  });
}

///   sum(x * (w - zw) * s) = s * sum(x * w) - s * zw * sum(x)
///
/// The correction is a product too, so that the whole stays one running sum.
Value multiplyByWeights(ArrayBuilder &b, ContractOp op, Value x,
                        const Quantized &w) {
  if (!w.scale || !suitsProduct(w, op) ||
      !llvm::all_of(ValueRange{w.values, w.zero, w.scale}, ConstantView::match))
    return {};
  const Value scale = dropDepth(b, op, w.scale);
  const Value sum = b.contract(x, w.values, op.getDepth().size(), op.getInit(),
                               scale, w.roundsOperand);
  if (isZero(w.zero))
    return sum;
  const Value zero = dropDepth(b, op, w.zero);
  const Value offset =
      keepExact(b, Quantized{b.zeros(typeOf(zero)), zero, scale}.widen(b));
  const Value rows = b.insertAxis(sumFactor(b, op, x), rankOf(op));
  return b.contract(rows, b.insertAxis(offset, rankOf(op)), 1, sum);
}

} // namespace rnnc
