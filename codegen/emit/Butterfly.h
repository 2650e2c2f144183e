// Vectors of complex numbers in registers, and the small transforms of them.

#ifndef RNNC_CODEGEN_EMIT_BUTTERFLY_H
#define RNNC_CODEGEN_EMIT_BUTTERFLY_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Two vectors that an `Emitter` has made. LLVM folds a negation into the
/// operation that reads it, so conjugates and quarter turns cost nothing.
struct Complex {
  Real re, im;

  Complex operator+(const Complex &y) const { return {re + y.re, im + y.im}; }
  Complex operator-(const Complex &y) const { return {re - y.re, im - y.im}; }
  Complex operator*(const Complex &y) const;
  Complex operator*(Real y) const { return {re * y, im * y}; }
  /// `*this * factor + addend`
  Complex scaleAndAdd(double factor, const Complex &addend) const;

  Complex conjugate() const { return {re, -im}; }
  /// With the parts swapped before and after, a transform is the inverse.
  Complex swapParts() const { return {im, re}; }
  /// The squared magnitude.
  Real getPower() const;
  Complex reverseLanes() const;
};

/// The forward transform of a few points.
SmallVector<Complex> emitButterfly(ArrayRef<Complex> points);

/// `exp(-2 pi i * turns)`, for turns between 0 and 1.
Complex emitRootOfUnity(Real turns);

/// Stores lane `p` of vector `k` at `to + p * vectors.size() + k`. It may write
/// up to three more elements behind those.
void storeTransposed(Emitter &e, const Ref &to, SmallVector<Value> vectors);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_BUTTERFLY_H
