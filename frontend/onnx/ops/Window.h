// The sliding windows of convolutions and pooling.

#ifndef RNNC_FRONTEND_ONNX_OPS_WINDOW_H
#define RNNC_FRONTEND_ONNX_OPS_WINDOW_H

#include "frontend/onnx/Node.h"

namespace rnnc {

class FixedLength;

/// How a window moves along one spatial axis.
struct WindowAxis {
  int64_t taps, stride, dilation;
  /// The padding at each end.
  Extent before, after;
  /// The number of positions.
  Extent count;
  /// Whether `before` would differ for a stream of another length.
  bool padsByLength = false;
  /// How far beyond `after` a stream of another length may reach.
  int64_t overhang = 0;

  int64_t getSpan() const { return (taps - 1) * dilation + 1; }
};

struct Window {
  SmallVector<WindowAxis, 2> axes;
  StringRef autoPad;
  /// Set by `fit`, if the model has a fixed length and is to be streamed.
  const FixedLength *stream = nullptr;

  /// Reads the strides, dilations and padding of a node whose first input is
  /// `[batch, channel, spatial...]`.
  static FailureOr<Window> read(Node &node, ArrayRef<int64_t> kernel);

  bool padsToSame() const { return autoPad.starts_with("SAME"); }
  /// Divides `total` between the two ends, as `autoPad` says.
  void splitPadding(WindowAxis &axis, const Extent &total) const;
  /// Settles the padding and the counts for the node's input. With `roundsUp`,
  /// the last window may reach beyond the padding.
  LogicalResult fit(Node &node, bool roundsUp = false);

  /// From `x[batch, spatial..., channel]`, padded with `fill`, a view of shape
  /// `[batch, position..., channel, tap...]`.
  Value slide(ArrayBuilder &b, Value x, Value fill) const;
};

/// A list of `size` numbers, each at least `least`, which is also the default.
SmallVector<int64_t> getWindowList(Node &node, StringRef name, size_t size,
                                   int64_t least);

/// The node's convolution of arrays that stand for its first two inputs, plus
/// `bias` unless that is null.
FailureOr<Value> buildConvolution(Node &node, ArrayBuilder &b, Value x,
                                  Value weights, Value bias);

LogicalResult importCol2Im(Node &node, ArrayBuilder &b);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPS_WINDOW_H
