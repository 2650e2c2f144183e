// Builds every kind of Fourier transform from the forms that `rnn.dft` has.

#ifndef RNNC_IR_DIALECT_FOURIER_H
#define RNNC_IR_DIALECT_FOURIER_H

#include "ir/dialect/ArrayBuilder.h"

namespace rnnc {

/// A transform as ONNX's DFT has it.
struct FourierKind {
  Extent length;
  bool isInverse;
  /// Whether the spectrum holds only the bins up to half the length. The
  /// inverse of such a spectrum is real.
  bool isOneSided;

  Extent countBins() const {
    return isOneSided ? length.floorDiv(2) + 1 : length;
  }
  Extent countInputs() const { return isInverse ? countBins() : length; }
  Extent countOutputs() const { return isInverse ? length : countBins(); }
  int64_t countOutputParts() const { return isInverse && isOneSided ? 1 : 2; }
};

/// Transforms `x[..., point, part]`, whose last axis is 1 for real numbers or 2
/// for complex ones. Too many points are cut off, and too few padded with
/// zeros.
Value buildFourier(ArrayBuilder &b, Value x, const FourierKind &kind);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_FOURIER_H
