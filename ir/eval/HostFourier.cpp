#include "ir/eval/HostFourier.h"

#include <complex>

namespace rnnc {

using HostComplex = std::complex<double>;
using HostSignal = std::vector<HostComplex>;

/// Up to this length, a transform is the sum that defines it.
constexpr size_t kLongestPlainSum = 32;

/// `exp(-2 pi i * turn / length)`, which is exact for quarter turns.
static HostComplex getHostRoot(uint64_t turn, uint64_t length) {
  turn %= length;
  const HostComplex root =
      std::polar(1.0, -2 * llvm::numbers::pi * double(turn) / double(length));
  if (4 * turn % length)
    return root;
  return {std::round(root.real()), std::round(root.imag())};
}

namespace {
/// The forward transform of one length.
class HostTransform {
public:
  explicit HostTransform(size_t length);
  HostSignal operator()(HostSignal x) const;

private:
  HostSignal runPlainSum(const HostSignal &x) const;
  /// For as many points as there are roots, which are a power of two.
  HostSignal runByHalves(HostSignal x) const;

  HostSignal roots;
  /// For any other length, the transform is a convolution with this chirp.
  HostSignal chirp, filter;
};
} // namespace

HostTransform::HostTransform(size_t length) {
  const bool isDirect =
      length <= kLongestPlainSum || llvm::isPowerOf2_64(length);
  const size_t size = isDirect ? length : llvm::PowerOf2Ceil(2 * length);
  for (size_t turn = 0; turn < size; ++turn)
    roots.push_back(getHostRoot(turn, size));
  if (isDirect)
    return;
  filter.resize(size);
  for (uint64_t at = 0; at < length; ++at) {
    chirp.push_back(getHostRoot(at * at, 2 * length));
    filter[at] = filter[(size - at) % size] = conj(chirp.back()) / double(size);
  }
  filter = runByHalves(std::move(filter));
}

HostSignal HostTransform::runPlainSum(const HostSignal &x) const {
  HostSignal y(x.size());
  for (size_t bin = 0; bin < x.size(); ++bin)
    for (size_t at = 0; at < x.size(); ++at)
      y[bin] += x[at] * roots[bin * at % x.size()];
  return y;
}

HostSignal HostTransform::runByHalves(HostSignal x) const {
  const size_t size = x.size();
  for (size_t half = size / 2; half > 0; half /= 2)
    for (size_t first = 0; first < size; first += 2 * half)
      for (size_t at = 0; at < half; ++at) {
        HostComplex &low = x[first + at], &high = x[first + at + half];
        const HostComplex difference = low - high;
        low += high;
        high = difference * roots[at * (size / 2 / half)];
      }
  const unsigned unused = 64 - llvm::Log2_64(size);
  for (uint64_t at = 0; at < size; ++at)
    if (const uint64_t twin = llvm::reverseBits(at) >> unused; at < twin)
      std::swap(x[at], x[twin]);
  return x;
}

HostSignal HostTransform::operator()(HostSignal x) const {
  if (chirp.empty())
    return x.size() <= kLongestPlainSum ? runPlainSum(x)
                                        : runByHalves(std::move(x));
  for (auto [point, factor] : llvm::zip(x, chirp))
    point *= factor;
  x.resize(roots.size());
  x = runByHalves(std::move(x));
  for (auto [point, factor] : llvm::zip(x, filter))
    point = conj(point * factor);
  x = runByHalves(std::move(x));
  x.resize(chirp.size());
  for (auto [point, factor] : llvm::zip(x, chirp))
    point = conj(point) * factor;
  return x;
}

HostTensor runDft(DftOp op, ArrayRef<HostArray> operands, DType dtype) {
  const bool isInverse = op.getInverse(), isReal = op.isReal();
  SmallVector<int64_t> shape = operands[0].shape;
  const int64_t given = shape[shape.size() - 2];
  const int64_t length = isInverse && isReal ? 2 * (given - 1) : given;
  const int64_t wanted = isReal && !isInverse ? length / 2 + 1 : length;
  shape[shape.size() - 2] = wanted;
  shape.back() = shapeOf(op).back().getStatic();
  HostTensor result = HostTensor::zeros(dtype, shape);

  const HostTransform transform(length);
  Cursor source(operands[0]), window(operands.back());
  auto weigh = [&](double x) {
    return op.getWindow() ? x * window.next().real : x;
  };
  // The inverse is the conjugate of the transform of the conjugate.
  const double sign = isInverse ? -1 : 1;
  const double scale = isInverse ? 1 / double(length) : 1;
  for (int64_t next = 0; next < result.getNumElements();) {
    HostSignal x(length);
    for (int64_t at = 0; at < given; ++at) {
      const double real = source.next().real;
      x[at] = isReal && !isInverse
                  ? HostComplex(weigh(real))
                  : HostComplex(real, sign * source.next().real);
    }
    for (int64_t at = given; at < length; ++at)
      x[at] = conj(x[length - at]);
    x = transform(std::move(x));
    for (int64_t at = 0; at < wanted; ++at) {
      const HostComplex y = x[at] * scale;
      if (op.getPower()) {
        result.setDouble(next++, norm(y));
      } else if (isReal && isInverse) {
        result.setDouble(next++, weigh(y.real()));
      } else {
        const bool isRealBin = isReal && 2 * at % length == 0;
        result.setDouble(next++, y.real());
        result.setDouble(next++, isRealBin ? 0 : sign * y.imag());
      }
    }
  }
  return result;
}

} // namespace rnnc
