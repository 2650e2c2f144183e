// Reading constants in place, through any views of them.

#ifndef RNNC_IR_DIALECT_CONSTANT_H
#define RNNC_IR_DIALECT_CONSTANT_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// The stored bytes of a constant. A splat stores one element.
ArrayRef<char> getRawData(ElementsAttr attr);

/// An array whose elements all lie in one constant.
struct ConstantView {
  ElementsAttr storage;
  /// Has static offset and strides, though a broadcast axis may be symbolic.
  Layout layout;

  /// Looks through views and reshapes.
  static std::optional<ConstantView> match(Value array);
};

/// Whether `test` holds for the bytes of each element of a constant array.
/// False for any other array.
bool allElements(Value array, function_ref<bool(ArrayRef<char>)> test);

/// Whether every element of the array is provably +0.
bool isZero(Value array);

/// The value of every element, if the array is a broadcast constant scalar.
TypedAttr matchSplat(Value array);

/// Calls `visit` with the offset of each element, in row-major order.
void forEachOffset(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                   int64_t offset, function_ref<void(int64_t)> visit);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_CONSTANT_H
