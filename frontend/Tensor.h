// A model's tensors while it is imported, and the limits on their shapes.

#ifndef RNNC_FRONTEND_TENSOR_H
#define RNNC_FRONTEND_TENSOR_H

#include "ir/dialect/Interface.h"

namespace rnnc {

/// Larger integer arrays are data, and not shapes.
constexpr int64_t kMaxShapeElements = 64;

/// An array with its element type in the model, which the IR does not keep:
/// integers are signless there, a boolean is an `i8`, and a float16 is an
/// `f32`.
struct Tensor {
  Value value;
  DType dtype = DType::Float32;

  explicit operator bool() const { return value != nullptr; }
  ArrayRef<Extent> shape() const { return shapeOf(value); }
  unsigned rank() const { return rankOf(value); }
  /// Another array of the same element type.
  Tensor with(Value other) const { return {other, dtype}; }
};

/// The IR type in which the model computes on `dtype`.
Type getComputeType(DType dtype, MLIRContext *context);

/// Whether an array of this shape could exist: no extent is negative, and
/// neither its size nor its rank is absurd.
bool isPlausible(ArrayRef<Extent> shape);
/// Says why a shape is not plausible, as in "the impossible shape [-1]".
std::string describeImplausible(ArrayRef<Extent> shape);

} // namespace rnnc

#endif // RNNC_FRONTEND_TENSOR_H
