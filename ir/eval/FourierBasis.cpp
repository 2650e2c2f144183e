#include "ir/eval/FourierBasis.h"

#include "llvm/ADT/SetVector.h"

#include <cmath>

namespace rnnc {

/// A few roundings of each type. Training moves weights much further.
constexpr double kFloatBasisTolerance = 1e-6, kDoubleBasisTolerance = 1e-12;
/// A transform of n points takes the time of this many times n log n
/// multiply-adds in a product.
constexpr double kTransformWork = 8;
/// A row that is much weaker or stronger than the first is no bin of the same
/// transform.
constexpr double kLeastGain = 1e-3;

int64_t FourierBasis::getBin(int64_t row) const {
  return order == Order::Interleaved ? row / 2 : row % bins;
}

int64_t FourierBasis::getPart(int64_t row) const {
  return order == Order::Stacked       ? row / bins
         : order == Order::Interleaved ? row % 2
                                       : order == Order::Imaginary;
}

static double estimateTransformWork(const FourierBasis &basis) {
  int64_t rest = basis.length;
  for (const int64_t prime : {2, 3, 5, 7})
    while (rest % prime == 0)
      rest /= prime;
  const bool isComplex = basis.length % 2 || !basis.isOneSided();
  return kTransformWork * double(basis.length) * std::log2(basis.length) *
         (isComplex ? 2 : 1) * (rest > 1 ? 5 : 1);
}

static double findPeak(ArrayRef<double> numbers) {
  double peak = 0;
  for (const double number : numbers)
    peak = std::max(peak, std::abs(number));
  return peak;
}

static double multiplyRows(ArrayRef<double> a, ArrayRef<double> b) {
  double sum = 0;
  for (size_t at = 0; at < a.size(); ++at)
    sum += a[at] * b[at];
  return sum;
}

namespace {
/// Compares a matrix with one guess at its order, its bins and its length.
struct BasisFitter {
  /// The sinusoid of a row, under the window.
  std::vector<double> getSinusoid(int64_t row, ArrayRef<double> window) const;
  /// Empty if the sines are not 0 in the first bin and at the first tap.
  std::vector<double> estimateWindow() const;
  /// Fills in the gains, and tells whether they account for every weight.
  bool fit(std::vector<double> window);

  const HostArray &matrix;
  FourierBasis basis;
};
} // namespace

std::vector<double> BasisFitter::getSinusoid(int64_t row,
                                             ArrayRef<double> window) const {
  std::vector<double> sinusoid = window;
  const int64_t bin = basis.getBin(row), part = basis.getPart(row);
  for (int64_t tap = 0; tap < matrix.shape[1]; ++tap) {
    const int64_t turn = bin * tap % basis.length;
    const double angle =
        2 * llvm::numbers::pi * double(turn) / double(basis.length);
    if (part == 0)
      sinusoid[tap] *= std::cos(angle);
    else
      sinusoid[tap] *= 2 * turn % basis.length ? -std::sin(angle) : 0;
  }
  return sinusoid;
}

std::vector<double> BasisFitter::estimateWindow() const {
  const SmallVector<double> first = matrix[0].getReals();
  if (basis.order != FourierBasis::Order::Imaginary)
    return {first.begin(), first.end()};
  if (findPeak(first) > basis.tolerance * findPeak(matrix[1].getReals()))
    return {};
  // No sine shows the whole window, so all of them have a say.
  const std::vector<double> ones(first.size(), 1);
  std::vector<double> window(first.size()), weights(first.size());
  for (int64_t row = 1; row < matrix.shape[0]; ++row) {
    const std::vector<double> sine = getSinusoid(row, ones);
    const SmallVector<double> given = matrix[row].getReals();
    if (std::abs(given[0]) > basis.tolerance * findPeak(given))
      return {};
    for (size_t tap = 0; tap < sine.size(); ++tap) {
      window[tap] += sine[tap] * given[tap];
      weights[tap] += sine[tap] * sine[tap];
    }
  }
  for (auto [sum, weight] : llvm::zip(window, weights))
    sum = weight > 0 ? sum / weight : 0;
  return window;
}

bool BasisFitter::fit(std::vector<double> window) {
  const double peak = findPeak(window);
  if (static_cast<int64_t>(window.size()) != matrix.shape[1] || peak == 0)
    return false;
  basis.gains.clear();
  for (int64_t row = 0; row < matrix.shape[0]; ++row) {
    const std::vector<double> sinusoid = getSinusoid(row, window);
    const SmallVector<double> given = matrix[row].getReals();
    const double energy = multiplyRows(sinusoid, sinusoid);
    const double gain = energy > 0 ? multiplyRows(sinusoid, given) / energy : 0;
    const double size = energy > 0 ? std::abs(gain) : 1;
    if (size < kLeastGain || size > 1 / kLeastGain)
      return false;
    const double most = basis.tolerance * peak * size;
    // Written so that a NaN does not pass.
    for (size_t tap = 0; tap < given.size(); ++tap)
      if (!(std::abs(given[tap] - gain * sinusoid[tap]) <= most))
        return false;
    basis.gains.push_back(gain);
  }
  basis.window = std::move(window);
  return true;
}

std::optional<FourierBasis>
FourierBasis::match(const HostArray &matrix,
                    ArrayRef<std::vector<double>> windows) {
  const int64_t rows = matrix.shape[0], taps = matrix.shape[1];
  for (const Order order :
       {Order::Stacked, Order::Interleaved, Order::Real, Order::Imaginary}) {
    const int64_t parts = order <= Order::Interleaved ? 2 : 1;
    const int64_t bins = rows / parts;
    if (rows % parts || bins < 2)
      continue;
    // The window may be shorter than the transform, whose last bin may be gone.
    for (const int64_t length : llvm::SmallSetVector<int64_t, 3>(
             llvm::from_range, std::array{taps, 2 * (bins - 1), 2 * bins})) {
      BasisFitter fitter{matrix,
                         {order, bins, length,
                          matrix.dtype == DType::Float64
                              ? kDoubleBasisTolerance
                              : kFloatBasisTolerance}};
      if (length < std::max(taps, bins) ||
          double(rows * taps) < estimateTransformWork(fitter.basis) ||
          !fitter.fit(fitter.estimateWindow()))
        continue;
      for (const std::vector<double> &known : windows)
        if (BasisFitter other = fitter; other.fit(known))
          return other.basis;
      return fitter.basis;
    }
  }
  return std::nullopt;
}

} // namespace rnnc
