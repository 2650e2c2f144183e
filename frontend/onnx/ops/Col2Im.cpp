// Col2Im, which overlaps and adds blocks along one axis after another.

#include "frontend/onnx/ops/Window.h"
#include "ir/dialect/OverlapAdd.h"

namespace rnnc {

/// Puts `dilation - 1` zeros between the elements of the last axis.
static Value dilateTaps(ArrayBuilder &b, Value x, const WindowAxis &axis) {
  const unsigned last = rankOf(x) - 1;
  if (axis.dilation == 1 || axis.taps == 1)
    return x;
  const Value spaced = padWithZeros(b, b.insertAxis(x, last + 1), last + 1, 0,
                                    axis.dilation - 1);
  const ArrayType flat = getResizedType(x, last, axis.taps * axis.dilation);
  return b.slice(b.reshape(spaced, flat.getShape()), last, 0, axis.getSpan());
}

/// Reads the blocks, and how many of them fit each axis of the image.
static FailureOr<SmallVector<WindowAxis>> readBlocks(Node &node,
                                                     ArrayRef<Extent> image) {
  const SmallVector<int64_t> block = node.getConstantInts(2);
  const size_t rank = image.size();
  const auto strides = getWindowList(node, "strides", rank, 1);
  const auto dilations = getWindowList(node, "dilations", rank, 1);
  const auto pads = getWindowList(node, "pads", 2 * rank, 0);
  if (node.hasFailed())
    return failure();
  if (block.size() != rank || rank == 0 ||
      llvm::any_of(block,
                   [](int64_t taps) { return taps < 1 || taps > kMaxExtent; }))
    return node.error("blocks of shape {0} cannot form an image of shape {1}",
                      formatShape(toShape(block)), formatShape(image));

  SmallVector<WindowAxis> axes;
  for (auto [index, extent] : llvm::enumerate(image)) {
    WindowAxis &axis = axes.emplace_back(
        WindowAxis{block[index], strides[index], dilations[index], pads[index],
                   pads[index + rank], 0});
    const Extent padded = extent + axis.before + axis.after;
    if (failed(node.requireAtLeast(extent, 1, "an axis of the image")) ||
        failed(node.requireAtLeast(padded, axis.getSpan(),
                                   "the padded axis of the image")))
      return failure();
    // Any stride beyond the image leaves one block, and would only add zeros.
    axis.stride = std::min(axis.stride, padded.staticOr(axis.stride));
    axis.count = (padded - axis.getSpan()).floorDiv(axis.stride) + 1;
  }
  return axes;
}

LogicalResult importCol2Im(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  if (failed(node.expectRank(0, 3)) ||
      failed(node.expectType(0, x.dtype != DType::Bool, "hold numbers")))
    return failure();
  const Shape image = node.getExtents(1);
  const FailureOr<SmallVector<WindowAxis>> axes = readBlocks(node, image);
  if (failed(axes))
    return failure();

  // [batch, channel, tap..., block...]
  Shape taps, counts, widest = {x.shape()[0], x.shape()[1]};
  for (const WindowAxis &axis : *axes) {
    taps.push_back(axis.taps);
    counts.push_back(axis.count);
    const int64_t reach = axis.getSpan() + axis.stride;
    widest.append({axis.count + 2 * reach / axis.stride, reach});
  }
  if (failed(node.checkShape(widest)))
    return failure();
  const Extent channels = x.shape()[1].floorDiv(product(taps));
  const Value columns = node.conformInput(
      0, {x.shape()[0], channels * product(taps), product(counts)});
  Shape shape = {x.shape()[0], channels};
  shape.append(taps);
  shape.append(counts);
  Value y = b.reshape(columns, shape);

  // Each turn takes the first axes of taps and of blocks, and appends an axis
  // of the image.
  for (auto [index, axis] : llvm::enumerate(*axes)) {
    const unsigned last = rankOf(y) - 1;
    y = b.moveAxis(b.moveAxis(y, 2 + axes->size() - index, last), 2, last);
    y = overlapAndAdd(b, dilateTaps(b, y, axis), axis.stride, axis.before,
                      image[index]);
  }
  return node.resultLikeInput(y);
}

} // namespace rnnc
