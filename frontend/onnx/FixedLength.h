// A model that was exported for 24 frames has that 24, and numbers derived from
// it, in its constants. For `--stream`, importers mark each array whose reader
// would act otherwise at another length; see `ir/dialect/AxisMark.h`.

#ifndef RNNC_FRONTEND_ONNX_FIXEDLENGTH_H
#define RNNC_FRONTEND_ONNX_FIXEDLENGTH_H

#include "frontend/onnx/Node.h"
#include "ir/dialect/AxisMark.h"

namespace rnnc {

/// Does nothing unless a streamed input has a fixed length. Each `mark`
/// function returns the array that the caller must read in place of the given
/// one.
class FixedLength {
public:
  /// Takes note of an input that is to be streamed along `axis`.
  void addInput(Value array, int64_t axis);
  explicit operator bool() const { return length != 0; }

  Value mark(ArrayBuilder &b, Value array, const AxisMark &mark) const;
  /// For a read of `count` positions, which would not grow with the axis.
  Value markCut(ArrayBuilder &b, Value array, unsigned axis,
                const Extent &count) const;
  /// For a read with a stride, of an array that may be a cut of another.
  Value markStride(ArrayBuilder &b, Value array, unsigned axis) const;
  /// For a reshape to `shape`, whose axis `inferred` takes up any growth.
  Value markPieces(ArrayBuilder &b, Value array, ArrayRef<Extent> shape,
                   unsigned inferred) const;

  /// Sets `Edge::measure` in the outputs of a node. Refuses a node that uses
  /// the length as data, such as a division by it.
  LogicalResult followMeasures(Node &node, MutableArrayRef<Edge> outputs) const;

private:
  int64_t length = 0;
  /// The streamed inputs, under any conversion of their element type.
  SmallVector<Value, 2> inputs;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_FIXEDLENGTH_H
