#include "ir/dialect/OverlapAdd.h"

namespace rnnc {

Value padWithZeros(ArrayBuilder &b, Value x, unsigned axis,
                   const Extent &before, const Extent &after) {
  if (before == 0 && after == 0)
    return x;
  return b.concat({b.zeros(getResizedType(x, axis, before)), x,
                   b.zeros(getResizedType(x, axis, after))},
                  axis);
}

Value overlapAndAdd(ArrayBuilder &b, Value frames, int64_t hop,
                    const Extent &start, const Extent &length) {
  const unsigned axis = rankOf(frames) - 2;
  const int64_t taps = shapeOf(frames).back().getStatic();
  // This many frames meet in each hop of the signal.
  const int64_t overlap = llvm::divideCeilSigned(taps, hop);
  const Extent covered = shapeOf(frames)[axis] + overlap - 1;
  const int64_t spare = !provablyAtMost(start + length, covered * hop);
  frames = padWithZeros(b, frames, axis + 1, 0, overlap * hop - taps);
  frames = padWithZeros(b, frames, axis, overlap - 1, overlap - 1 + spare);

  // The window's oldest frame comes first, and gives its last taps.
  Shape indices = Access::identity(axis).getIndices();
  const Extent frame = Access::index(axis + 2);
  indices.push_back(Access::index(axis) + frame);
  indices.push_back((overlap - 1 - frame) * hop + Access::index(axis + 1));
  Shape shape(shapeOf(frames).drop_back(2));
  shape.append({covered + spare, hop, overlap});
  const Value sums = b.reduce(
      Combiner::Add,
      b.view(frames, Access::fromIndices(indices, shape.size()), shape), 1);
  shape.pop_back_n(2);
  shape.back() *= hop;
  return b.slice(b.reshape(sums, shape), axis, start, length);
}

} // namespace rnnc
