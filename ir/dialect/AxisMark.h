// In a model of 24 frames, `x[:20]` and `x[:-4]` import to the same view, yet
// they differ on a longer stream. With `--stream`, the importer puts a mark on
// the `x` of `x[:20]`, so that the stream pass can tell them apart.

#ifndef RNNC_IR_DIALECT_AXISMARK_H
#define RNNC_IR_DIALECT_AXISMARK_H

#include "ir/dialect/ArrayBuilder.h"

namespace rnnc {

/// Says that the operation which reads an array relies on the exact extent of
/// one axis, which may turn out to be time. In the IR it is a map that changes
/// nothing, so all passes understand it, and no view is composed across it.
struct AxisMark {
  enum class Kind : uint8_t {
    /// The mark only keeps two views from being composed.
    Boundary,
    /// The reader takes `count` positions, even of a longer axis.
    Cut,
    /// The reader divides the axis into `count` pieces. A longer axis would
    /// give larger pieces: their extent that is now `size` would grow.
    Pieces,
    /// The reader resizes the axis to `count` positions, whatever its extent.
    Resize,
    /// The padding that the reader puts in front depends on the extent.
    Padding,
    /// The array was repeated along the axis, as often as there are frames.
    Repeats,
    /// The reader skips positions, and leaves out the last `count` of any axis.
    /// At one length, a stride can hide that.
    Drops,
    /// The reader wants ones in the array's shape, to count positions along
    /// the axis. Such a mark is the one kind that does change the elements.
    Ones,
  };
  Kind kind;
  unsigned axis;
  int64_t count = 0, size = 0;

  /// The array with this mark on it. A constant needs none, and gets none.
  Value addTo(ArrayBuilder &b, Value array) const;
  /// The mark, if `op` is one. `op` may be null.
  static std::optional<AxisMark> find(Operation *op);
  /// Replaces a mark by the array that it marks.
  static void remove(Operation *op);
};

/// Whether reads from `lowest` to `highest`, `stride` apart, leave no room for
/// another at either end of an axis.
inline bool coversAxis(int64_t lowest, int64_t highest, int64_t stride,
                       int64_t extent) {
  return lowest < stride && highest + stride >= extent;
}

} // namespace rnnc

#endif // RNNC_IR_DIALECT_AXISMARK_H
