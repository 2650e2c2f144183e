// Tells from the weights whether a matrix is a windowed Fourier basis.

#ifndef RNNC_IR_EVAL_FOURIERBASIS_H
#define RNNC_IR_EVAL_FOURIERBASIS_H

#include "ir/eval/HostArray.h"

namespace rnnc {

/// A matrix in which each row is a sinusoid of one bin under a common window:
///
///   matrix[row][tap] = gains[row] * window[tap] * part of
///                      exp(-2 pi i * bin * tap / length)
struct FourierBasis {
  /// Which rows are real parts, and which imaginary ones. The bins start at 0.
  enum class Order : uint8_t { Stacked, Interleaved, Real, Imaginary };

  /// Matches `matrix[row, tap]` to within its rounding, if a transform takes
  /// less work than a product with it. It prefers one of the given windows.
  static std::optional<FourierBasis>
  match(const HostArray &matrix, ArrayRef<std::vector<double>> windows = {});

  int64_t getBin(int64_t row) const;
  int64_t getPart(int64_t row) const;
  bool isOneSided() const { return bins <= length / 2 + 1; }

  Order order;
  int64_t bins, length;
  /// The share of a row's largest weight that rounding may account for.
  double tolerance;
  /// There may be fewer taps than the length. The gain of a row is 0 only if
  /// its sinusoid is all zeros.
  std::vector<double> window = {}, gains = {};
};

} // namespace rnnc

#endif // RNNC_IR_EVAL_FOURIERBASIS_H
