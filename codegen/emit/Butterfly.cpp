#include "codegen/emit/Butterfly.h"

#include "codegen/schedule/FourierTables.h"

#include <numeric>

namespace rnnc {

/// A core with a fused multiply-add for floats may lack one for doubles.
static Real fuseProduct(Real a, Real b, Real c) {
  auto &e = static_cast<Emitter &>(a.getBuilder());
  return a.getPrecision() > 24 ? a * b + c : Real(e, e.multiplyAdd(a, b, c));
}

Complex Complex::operator*(const Complex &y) const {
  return {fuseProduct(re, y.re, -(im * y.im)),
          fuseProduct(re, y.im, im * y.re)};
}

Complex Complex::scaleAndAdd(double factor, const Complex &addend) const {
  const Real scale = re.number(factor);
  return {fuseProduct(re, scale, addend.re), fuseProduct(im, scale, addend.im)};
}

Real Complex::getPower() const { return fuseProduct(re, re, im * im); }

Complex Complex::reverseLanes() const {
  const int64_t lanes = countLanes(re);
  if (lanes == 1)
    return *this;
  ImplicitLocOpBuilder &b = re.getBuilder();
  return {{b, takeLanes(b, re, lanes - 1, lanes, -1)},
          {b, takeLanes(b, im, lanes - 1, lanes, -1)}};
}

/// Multiplies by `exp(-2 pi i * turn / length)`.
static Complex rotateComplex(Complex x, int64_t turn, int64_t length) {
  int64_t quarters = 4 * turn;
  for (; quarters >= length; quarters -= length)
    x = {x.im, -x.re};
  if (quarters == 0)
    return x;
  const std::complex<double> root = getRootOfUnity(quarters, 4 * length);
  if (2 * quarters == length)
    return Complex{x.re + x.im, x.im - x.re} * x.re.number(root.real());
  return x * Complex{x.re.number(root.real()), x.re.number(root.imag())};
}

/// Bins k and -k share their sums over the pairs of points j and -j.
static SmallVector<Complex> emitOddButterfly(ArrayRef<Complex> x) {
  const auto radix = static_cast<int64_t>(x.size());
  SmallVector<Complex> y(radix, x[0]), sums, differences;
  for (int64_t j = 1; j <= radix / 2; ++j) {
    sums.push_back(x[j] + x[radix - j]);
    differences.push_back(x[j] - x[radix - j]);
    y[0] = y[0] + sums.back();
  }
  for (int64_t k = 1; k <= radix / 2; ++k) {
    Complex even = x[0], odd = x[0];
    for (int64_t j = 1; j <= radix / 2; ++j) {
      const std::complex<double> root = getRootOfUnity(j * k, radix);
      even = sums[j - 1].scaleAndAdd(root.real(), even);
      odd = j == 1 ? differences[0] * odd.re.number(root.imag())
                   : differences[j - 1].scaleAndAdd(root.imag(), odd);
    }
    y[k] = {even.re - odd.im, even.im + odd.re};
    y[radix - k] = {even.re + odd.im, even.im - odd.re};
  }
  return y;
}

SmallVector<Complex> emitButterfly(ArrayRef<Complex> x) {
  const auto radix = static_cast<int64_t>(x.size());
  if (radix == 2)
    return {x[0] + x[1], x[0] - x[1]};
  const auto [a, b] = splitRadix(radix);
  if (a == 1)
    return emitOddButterfly(x);

  // Factors with no common divisor need no twiddles, in another order.
  const bool areCoprime = std::gcd(a, b) == 1;
  SmallVector<SmallVector<Complex>, 4> rows(a);
  for (int64_t column = 0; column < b; ++column) {
    SmallVector<Complex> points;
    for (int64_t j = 0; j < a; ++j)
      points.push_back(x[(b * j + column * (areCoprime ? a : 1)) % radix]);
    for (auto [k, bin] : llvm::enumerate(emitButterfly(points)))
      rows[k].push_back(
          areCoprime ? bin : rotateComplex(bin, int64_t(k) * column, radix));
  }
  for (SmallVector<Complex> &row : rows)
    row = emitButterfly(row);
  SmallVector<Complex> y;
  for (int64_t k = 0; k < radix; ++k)
    y.push_back(rows[k % a][areCoprime ? k % b : k / a]);
  return y;
}

Complex emitRootOfUnity(Real turns) {
  // The series are for half of an angle that is half a turn less.
  const Real x = (turns - 0.5) * llvm::numbers::pi, square = x * x;
  Real sine = x.number(1), cosine = sine;
  for (int order = x.getPrecision() > 24 ? 22 : 12; order > 0; order -= 2) {
    sine = sine * square * (-1.0 / (order * (order + 1))) + 1;
    cosine = cosine * square * (-1.0 / (order * (order - 1))) + 1;
  }
  sine = sine * x;
  return {(sine - cosine) * (sine + cosine), sine * cosine * 2};
}

/// Transposes a square whose elements are `grain` lanes each. Wider vectors
/// hold several such squares side by side.
static void transposeSquares(Emitter &e, MutableArrayRef<Value> rows,
                             int64_t grain) {
  const auto count = static_cast<int64_t>(rows.size());
  const int64_t width = countLanes(rows[0]), span = count * grain;
  // Each round takes the even, and then the odd, elements of two rows.
  for (int64_t round = 1; round < count; round *= 2) {
    const SmallVector<Value> before(rows);
    for (int64_t row = 0; row < count; ++row) {
      SmallVector<int64_t> mask;
      for (int64_t lane = 0; lane < width; ++lane) {
        const int64_t element = 2 * (lane % span / grain) + 2 * row / count;
        mask.push_back(element / count * width + lane / span * span +
                       element % count * grain + lane % grain);
      }
      const int64_t first = 2 * row % count;
      rows[row] =
          vector::ShuffleOp::create(e, before[first], before[first + 1], mask);
    }
  }
}

void storeTransposed(Emitter &e, const Ref &to, SmallVector<Value> vectors) {
  const auto count = static_cast<int64_t>(vectors.size());
  const int64_t width = countLanes(vectors[0]);
  auto store = [&](int64_t at, Value piece) {
    const int64_t lanes = countLanes(piece);
    e.store({to.buffer, {to.layout.offset + at, {}}}, {lanes, lanes, 1}, piece);
  };
  // Shuffles are cheapest within blocks of 16 bytes. A microcontroller has
  // none, but stores any lane directly.
  const int64_t block =
      e.target.isMicrocontroller
          ? 1
          : std::min<int64_t>(width, 16 / to.buffer->getElementBytes());
  const int64_t blocks = width / block;
  const int64_t groups = llvm::divideCeilSigned(count, block);
  vectors.resize(groups * block, vectors.back());
  for (int64_t group = 0; group < groups; ++group)
    transposeSquares(e, MutableArrayRef(vectors).slice(group * block, block),
                     1);
  // Each block now holds neighbours. This lists them as they lie in memory.
  SmallVector<Value> ordered;
  for (int64_t lane = 0; lane < block; ++lane)
    for (int64_t group = 0; group < groups; ++group)
      ordered.push_back(vectors[group * block + lane]);

  if (block > 1 && count % block == 0 && count % blocks == 0) {
    for (int64_t first = 0; first < count; first += blocks) {
      const auto square = MutableArrayRef(ordered).slice(first, blocks);
      transposeSquares(e, square, block);
      for (int64_t row = 0; row < blocks; ++row)
        store((row * count + first) * block, square[row]);
    }
    return;
  }
  // Each store overwrites the spare lanes of the one before it.
  for (int64_t lane = 0; lane < width; ++lane)
    for (int64_t group = 0; group < groups; ++group)
      store(lane * count + group * block,
            takeLanes(e, ordered[lane % block * groups + group],
                      lane - lane % block, block));
}

} // namespace rnnc
