// Arrays that several families of operators build along axes.

#ifndef RNNC_FRONTEND_ONNX_OPS_AXES_H
#define RNNC_FRONTEND_ONNX_OPS_AXES_H

#include "frontend/onnx/Node.h"

namespace rnnc {

/// The axes from `first` up to `end`.
SmallVector<unsigned> axisRange(unsigned first, unsigned end);

/// An array of the given type with `value` in every element.
Value buildFilled(ArrayBuilder &b, double value, ArrayType type);

/// Adds axes of extent 1, so that broadcasting to `rank` axes puts the first
/// axis of the array at `axis`.
Value alignAt(ArrayBuilder &b, Value array, unsigned axis, unsigned rank);

/// Maps unsigned integers onto signed ones of the same order, and back. Other
/// tensors stay as they are.
Value flipIfUnsigned(ArrayBuilder &b, Tensor tensor);

/// Joins `before` and `after` repeats of a scalar to the ends of an axis.
Value padWith(ArrayBuilder &b, Value x, unsigned axis, const Extent &before,
              const Extent &after, Value scalar);

/// One array of indices for each axis: `indices` for `axis`, and each element's
/// own position for the others.
SmallVector<Value> indexElements(ArrayBuilder &b, Value indices, unsigned axis);

inline Value gatherElements(ArrayBuilder &b, Value x, Value indices,
                            unsigned axis) {
  return b.gather(x, indexElements(b, indices, axis));
}

/// Combines some axes of arrays that all have one shape.
class Reducer {
public:
  Reducer(ArrayBuilder &b, ArrayRef<Extent> shape, ArrayRef<unsigned> axes);

  /// These give arrays that lack the axes.
  Value reduce(Combiner combiner, Value x) const;
  Value mean(Value x) const;
  /// The position, as `i64`, of the first or last maximum or minimum along a
  /// single axis.
  Value locate(Combiner combiner, Value x, bool last = false) const;
  /// The least, or the greatest, of the `labels` of the maxima or minima.
  Value pickLabel(Combiner combiner, Value x, Value labels,
                  Combiner tieBreak = Combiner::Min) const;

  /// Puts the axes back with extent 1; or with their extents, by repeating.
  Value keepAxes(Value reduced) const;
  Value spread(Value reduced) const;

private:
  ArrayBuilder &b;
  Shape shape;
  SmallVector<unsigned> axes;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPS_AXES_H
