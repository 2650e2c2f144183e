// Floats of the IR with C++'s operators, so that formulas read as formulas.

#ifndef RNNC_IR_DIALECT_REAL_H
#define RNNC_IR_DIALECT_REAL_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// An `f32` or an `f64`: a scalar in the body of a map, or a vector in a
/// kernel.
class Real {
public:
  Real(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}
  operator Value() const { return value; }

  ImplicitLocOpBuilder &getBuilder() const { return *builder; }
  const llvm::fltSemantics &getFormat() const;
  /// The significant bits of its type: 24 or 53.
  int getPrecision() const;
  /// The largest finite number of its type, and the smallest normal one.
  double getLargest() const;
  double getSmallest() const;

  /// A constant of the same type.
  Real number(double constant) const;
  /// As in `x.apply<math::ExpOp>()`.
  template <typename Op, typename... Others>
  Real apply(Others... others) const {
    return {*builder, Op::create(*builder, value, Value(others)...)};
  }
  /// `condition ? *this : otherwise`
  Real when(Value condition, Real otherwise) const;

  /// Its bits as an integer, and the float of its type that has the given ones.
  Value getBits() const;
  Real withBits(Value bits) const;
  /// The number with the low half of its significand cleared. The product of
  /// two such numbers is exact.
  Real getHead() const;

  Real operator-() const { return apply<arith::NegFOp>(); }
  Real operator+(Real y) const { return apply<arith::AddFOp>(y); }
  Real operator-(Real y) const { return apply<arith::SubFOp>(y); }
  Real operator*(Real y) const { return apply<arith::MulFOp>(y); }
  Real operator/(Real y) const { return apply<arith::DivFOp>(y); }
  Real operator+(double y) const { return *this + number(y); }
  Real operator-(double y) const { return *this - number(y); }
  Real operator*(double y) const { return *this * number(y); }
  Real operator/(double y) const { return *this / number(y); }
  /// These give an `i1`, which is false if either side is NaN.
  Value operator<(Real y) const;
  Value operator<(double y) const { return *this < number(y); }
  Value operator>(double y) const { return number(y) < *this; }
  Value equals(Real y) const;
  Value equals(double y) const { return equals(number(y)); }

private:
  ImplicitLocOpBuilder *builder;
  Value value;
};

} // namespace rnnc

#endif // RNNC_IR_DIALECT_REAL_H
