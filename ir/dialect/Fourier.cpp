#include "ir/dialect/Fourier.h"

#include "ir/dialect/OverlapAdd.h"

namespace rnnc {

/// Extends a one-sided spectrum to `length` bins, with the conjugates of its
/// own in reverse order.
static Value mirrorBins(ArrayBuilder &b, Value bins, const Extent &length) {
  const unsigned axis = rankOf(bins) - 2;
  const Extent missing = length - shapeOf(bins)[axis];
  if (missing == 0)
    return bins;
  const Value mirrored = b.slice(bins, axis, missing, missing, -1);
  const Value real = b.slice(mirrored, axis + 1, 0, 1);
  const Value imaginary =
      b.apply<arith::NegFOp>(b.slice(mirrored, axis + 1, 1, 1));
  return b.concat({bins, b.concat({real, imaginary}, axis + 1)}, axis);
}

Value buildFourier(ArrayBuilder &b, Value x, const FourierKind &kind) {
  const unsigned axis = rankOf(x) - 2;
  const Extent given = Extent::min(shapeOf(x)[axis], kind.countInputs());
  x = padWithZeros(b, b.slice(x, axis, 0, given), axis, 0,
                   kind.countInputs() - given);

  const bool hasRealForm = kind.length.staticOr(1) % 2 == 0;
  if (hasRealForm && !kind.isInverse && shapeOf(x).back() == 1) {
    const Value bins = b.dft(x, /*inverse=*/false, /*isReal=*/true);
    return kind.isOneSided ? bins : mirrorBins(b, bins, kind.length);
  }
  x = padWithZeros(b, x, axis + 1, 0, 2 - shapeOf(x).back());
  if (kind.isInverse && kind.isOneSided) {
    if (hasRealForm)
      return b.dft(x, /*inverse=*/true, /*isReal=*/true);
    x = mirrorBins(b, x, kind.length);
  }
  const Value y = b.dft(x, kind.isInverse, /*isReal=*/false);
  return b.slice(b.slice(y, axis, 0, kind.countOutputs()), axis + 1, 0,
                 kind.countOutputParts());
}

} // namespace rnnc
