// Arrays of integers that stand for other numbers; see `rnn.dequantize`.

#ifndef RNNC_IR_DIALECT_QUANTIZED_H
#define RNNC_IR_DIALECT_QUANTIZED_H

#include "ir/dialect/ArrayBuilder.h"

namespace rnnc {

/// Marks a map that rounds its first operand to quantised integers, or to their
/// zero point. A tiny change in that operand can change the result by one.
constexpr llvm::StringLiteral kQuantizesMark = "rnn.quantizes";

/// The array `(values - zero) * scale`. All three have its shape.
struct Quantized {
  /// Signed integers of one type.
  Value values, zero;
  /// Floats. If it is null, the array holds the differences as `i32`.
  Value scale = {};
  /// Whether a product with this array may round its other factor.
  bool roundsOperand = false;

  /// The operands of a map of `rnn.dequantize`. `op` may be null.
  static std::optional<Quantized> match(Operation *op);

  /// A map of `rnn.dequantize`.
  Value build(ArrayBuilder &b) const;
  /// The same numbers by plain arithmetic, which folds.
  Value widen(ArrayBuilder &b) const;
  /// Applies a view or the like to each of the arrays.
  Quantized transform(function_ref<Value(Value)> move) const;
};

inline bool isDequantize(Operation *op) {
  return Quantized::match(op).has_value();
}

/// Whether the array, under any views, is dequantised from a constant.
bool isQuantizedConstant(Value array);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_QUANTIZED_H
