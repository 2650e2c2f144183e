#include "frontend/onnx/ops/Window.h"

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/ops/Axes.h"

namespace rnnc {

SmallVector<int64_t> getWindowList(Node &node, StringRef name, size_t size,
                                   int64_t least) {
  SmallVector<int64_t> list = node.getInts(name);
  if (!list.empty() && list.size() != size)
    node.error("{0} has {1} elements, but must have {2}", name, list.size(),
               size);
  for (const int64_t number : list)
    if (!node.hasFailed() && (number < least || number > kMaxExtent))
      node.error("{0} holds {1}, which is outside {2}..{3}", name, number,
                 least, kMaxExtent);
  if (list.empty() || node.hasFailed())
    list.assign(size, least);
  return list;
}

FailureOr<Window> Window::read(Node &node, ArrayRef<int64_t> kernel) {
  const size_t rank = kernel.size();
  const auto strides = getWindowList(node, "strides", rank, 1);
  const auto dilations = getWindowList(node, "dilations", rank, 1);
  const auto pads = getWindowList(node, "pads", 2 * rank, 0);
  // Some exporters write an empty string for the default.
  const StringRef autoPad =
      node.findString("auto_pad") == ""
          ? StringRef("NOTSET")
          : node.getChoice("auto_pad",
                           {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (failed(node.expectRank(0, rank + 2)))
    return failure();
  if (autoPad != "NOTSET" && llvm::sum_of(pads) != 0)
    return node.error("pads cannot be combined with auto_pad {0}", autoPad);

  Window window{{}, autoPad};
  for (auto [axis, taps] : llvm::enumerate(kernel)) {
    if (taps < 1 || taps > kMaxExtent)
      return node.error("the kernel cannot have the shape {0}",
                        formatShape(toShape(kernel)));
    window.axes.push_back({taps, strides[axis], dilations[axis], pads[axis],
                           pads[axis + rank], 0});
  }
  return window;
}

void Window::splitPadding(WindowAxis &axis, const Extent &total) const {
  axis.before = autoPad == "SAME_UPPER" ? total.floorDiv(2) : total.ceilDiv(2);
  axis.after = total - axis.before;
}

LogicalResult Window::fit(Node &node, bool roundsUp) {
  roundsUp &= autoPad == "NOTSET";
  if (node.getImporter().fixedLength)
    stream = &node.getImporter().fixedLength;
  Shape windows(node.input(0).shape().take_front(2));
  for (auto [axis, extent] :
       llvm::zip(axes, node.input(0).shape().drop_front(2))) {
    const int64_t span = axis.getSpan();
    // A stream may end at any length, so it needs the most padding of them all.
    const bool mayStream = stream && extent.isStatic();
    if (padsToSame()) {
      // The total lies between these two, by the remainder of the extent.
      WindowAxis least = axis, most = axis;
      splitPadding(least, std::max<int64_t>(span - axis.stride, 0));
      splitPadding(most, span - 1);
      axis.padsByLength = stream && least.before != most.before;
      axis.count = extent.ceilDiv(axis.stride);
      splitPadding(
          axis, Extent::max((axis.count - 1) * axis.stride + span - extent, 0));
      if (mayStream && !axis.padsByLength)
        axis.overhang = (most.after - axis.after).getStatic();
    } else {
      const int64_t slack = roundsUp ? axis.stride - 1 : 0;
      const Extent padded = extent + axis.before + axis.after;
      if (failed(node.requireAtLeast(padded, span - slack,
                                     "the padded axis under the kernel")))
        return failure();
      axis.count = (padded + slack - span).floorDiv(axis.stride) + 1;
      // No added window may start in the padding at the end.
      if (roundsUp && !provablyAtMost(axis.after + axis.stride, span))
        axis.count = Extent::min(axis.count,
                                 (extent + axis.before).ceilDiv(axis.stride));
      if (mayStream)
        axis.overhang =
            std::clamp<int64_t>(span - 1 - axis.after.getStatic(), 0, slack);
    }
    windows.push_back(axis.count * axis.taps);
  }
  return isPlausible(windows) ? success() : node.checkShape(windows);
}

/// Pads the end of an axis in the array that `x` is a transpose of. A stream's
/// history then has the same layout as with no padding, as saved streams
/// expect.
static Value padUnderView(ArrayBuilder &b, Value x, unsigned axis,
                          const Extent &count, Value fill) {
  auto view = x.getDefiningOp<ViewOp>();
  if (count == 0 || !view || !view.getInverse() ||
      !llvm::is_contained(view.getAccess().steps[axis], 1))
    return padWith(b, x, axis, 0, count, fill);
  const Access access = view.getAccess();
  const unsigned along =
      llvm::find(access.steps[axis], 1) - access.steps[axis].begin();
  return b.view(padWith(b, view.getSource(), along, 0, count, fill), access,
                getResizedType(x, axis, shapeOf(x)[axis] + count).getShape());
}

Value Window::slide(ArrayBuilder &b, Value x, Value fill) const {
  const unsigned rank = rankOf(x);
  Access access = Access::identity(rank);
  Shape shape(shapeOf(x));
  for (auto [index, axis] : llvm::enumerate(axes)) {
    const unsigned spatial = index + 1;
    // A count that was rounded up needs more padding than `after`.
    const Extent reach = (axis.count - 1) * axis.stride + axis.getSpan();
    const Extent needed = reach - axis.before - shape[spatial];
    if (axis.padsByLength)
      x = AxisMark{AxisMark::Kind::Padding, spatial}.addTo(b, x);
    Extent after = axis.after + axis.overhang;
    if (!provablyAtMost(needed, after) && !padsToSame())
      after = Extent::max(needed, 0);
    x = axis.before == 0 && axis.after == 0 && provablyAtMost(needed, 0)
            ? padUnderView(b, x, spatial, after, fill)
            : padWith(b, x, spatial, axis.before, after, fill);
    if (stream && axis.stride > 1)
      x = stream->markStride(b, x, spatial);
    shape[spatial] = axis.count;
    access.steps[spatial][spatial] = axis.stride;
    shape.push_back(axis.taps);
    access.steps.emplace_back(rank)[spatial] = axis.dilation;
  }
  return b.view(x, access, shape);
}

} // namespace rnnc
