#include "frontend/onnx/ops/FourierTable.h"

#include "frontend/onnx/ops/Axes.h"
#include "ir/dialect/Constant.h"
#include "ir/eval/Element.h"
#include "ir/eval/HostTensor.h"

#include <cmath>

namespace rnnc {

/// `[output, its part, input, its part]`, where the parts of a number are the
/// real and the imaginary one. Inputs from `count` on are taken as zeros.
static Value buildFourierTable(ArrayBuilder &b, const FourierKind &kind,
                               int64_t count, int64_t parts, Type element) {
  const int64_t length = kind.length.getStatic();
  const double step = (kind.isInverse ? 2 : -2) * llvm::numbers::pi /
                      static_cast<double>(length);
  // Quarter turns are exact, so that a real bin has no imaginary noise.
  SmallVector<std::array<double, 2>> roots;
  for (int64_t turn = 0; turn < length; ++turn) {
    const double angle = step * static_cast<double>(turn);
    roots.push_back({std::cos(angle), std::sin(angle)});
    if (4 * turn % length == 0)
      roots.back() = {std::round(roots.back()[0]), std::round(roots.back()[1])};
  }
  auto weigh = [&](int64_t input) {
    if (!kind.isInverse)
      return 1.0;
    const bool hasMirror = kind.isOneSided && 2 * input % length != 0;
    return (hasMirror ? 2 : 1) / static_cast<double>(length);
  };

  const std::array shape = {kind.countOutputs().getStatic(),
                            kind.countOutputParts(), count, parts};
  HostTensor table = HostTensor::zeros(getHostType(element), shape);
  int64_t next = 0;
  for (int64_t output = 0; output < shape[0]; ++output)
    for (int64_t to = 0; to < shape[1]; ++to)
      for (int64_t input = 0; input < count; ++input)
        for (int64_t from = 0; from < parts; ++from)
          table.setDouble(next++, roots[output * input % length][to != from] *
                                      (from > to ? -1 : 1) * weigh(input));
  return b.constant(shape, element, table.bytes);
}

Value multiplyByFourierTable(ArrayBuilder &b, Value x, const FourierKind &kind,
                             Value window) {
  const unsigned axis = rankOf(x) - 2;
  const Extent parts = shapeOf(x).back();
  const Extent count = kind.countInputs();
  const Extent given = Extent::min(shapeOf(x)[axis], count);
  x = b.slice(x, axis, 0, given);
  if (!given.isStatic())
    x = padWith(b, x, axis, 0, count - given, b.zeros(typeOf(x).withShape({})));

  Shape shape(shapeOf(x));
  Value table = buildFourierTable(b, kind, shape[axis].getStatic(),
                                  parts.getStatic(), elementTypeOf(x));
  if (window) {
    Value &scaled = ConstantView::match(window) ? table : x;
    scaled = b.apply<arith::MulFOp>(
        {scaled, b.spreadAlong(window, rankOf(scaled) - 2, shapeOf(scaled))});
  }
  const ArrayRef<Extent> outputs = shapeOf(table).take_front(2);
  shape.pop_back();
  shape[axis] *= parts;
  const Value sums = b.linear(
      b.reshape(x, shape), b.reshape(table, {product(outputs), shape[axis]}));
  shape.pop_back();
  llvm::append_range(shape, outputs);
  return b.reshape(sums, shape);
}

} // namespace rnnc
