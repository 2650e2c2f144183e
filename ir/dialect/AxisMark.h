// In a model of 24 frames, `x[:20]` and `x[:-4]` import to the same view, yet
// they differ on a longer stream. A mark keeps what the view has lost, from the
// import to the streamer, which removes it.

#ifndef RNNC_IR_DIALECT_AXISMARK_H
#define RNNC_IR_DIALECT_AXISMARK_H

#include "ir/dialect/ArrayBuilder.h"

namespace rnnc {

/// What the reader of an array takes for granted about one of its axes, which
/// may turn out to be time. In the IR it is a map that changes nothing, so all
/// passes understand it, and no view is composed across it.
struct AxisMark {
  enum class Kind : uint8_t {
    /// Nothing: the mark only keeps two views apart.
    Boundary,
    /// It reads `count` positions, which stay as many if the axis grows.
    Cut,
    /// It divides the axis into `count` pieces. If the axis grows, so does an
    /// extent of each piece that is now `size`.
    Pieces,
    /// It resizes the axis to `count` positions, whatever its extent.
    Resize,
    /// How much padding it puts in front depends on the extent.
    Padding,
    /// The array was repeated along the axis, as often as there are frames.
    Repeats,
  };
  Kind kind;
  unsigned axis;
  int64_t count = 0, size = 0;

  /// The array with this mark on it. A constant needs none, and gets none.
  Value addTo(ArrayBuilder &b, Value array) const;
  /// The mark that the operation, which may be null, stands for.
  static std::optional<AxisMark> find(Operation *op);
  /// Lets the readers of the operation read what it marks, and erases it.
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
