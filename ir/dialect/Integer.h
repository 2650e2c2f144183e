// Integers of the IR with C++'s operators, as Real.h has for floats.

#ifndef RNNC_IR_DIALECT_INTEGER_H
#define RNNC_IR_DIALECT_INTEGER_H

#include "ir/dialect/Scalar.h"

namespace rnnc {

using Cmp = arith::CmpIPredicate;

/// An integer: a scalar in the body of a map, or a vector in a kernel.
class Integer {
public:
  /// A value of the same type, or if that is null, a constant.
  struct Operand {
    Operand(Value value) : value(value) {}
    Operand(const Integer &integer) : value(integer.value) {}
    Operand(int64_t constant) : constant(constant) {}
    Value value;
    int64_t constant = 0;
  };

  Integer(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}
  operator Value() const { return value; }

  /// A constant of the same type.
  Integer number(int64_t constant) const {
    return {*builder, buildInteger(*builder, value, constant)};
  }

  /// As in `x.apply<arith::DivSIOp>(2)`.
  template <typename Op> Integer apply(Operand y) const {
    return {*builder, Op::create(*builder, value, toValue(y))};
  }
  Integer operator+(Operand y) const { return apply<arith::AddIOp>(y); }
  Integer operator-(Operand y) const { return apply<arith::SubIOp>(y); }
  Integer operator*(Operand y) const { return apply<arith::MulIOp>(y); }
  Integer operator&(Operand y) const { return apply<arith::AndIOp>(y); }
  Integer operator|(Operand y) const { return apply<arith::OrIOp>(y); }
  Integer operator^(Operand y) const { return apply<arith::XOrIOp>(y); }
  Integer operator<<(Operand y) const { return apply<arith::ShLIOp>(y); }
  /// `>>` shifts zeros in. The three after it take the integers to be signed.
  Integer operator>>(Operand y) const { return apply<arith::ShRUIOp>(y); }
  Integer shiftSigned(Operand y) const { return apply<arith::ShRSIOp>(y); }
  Integer min(Operand y) const { return apply<arith::MinSIOp>(y); }
  Integer max(Operand y) const { return apply<arith::MaxSIOp>(y); }

  /// A comparison, which gives an `i1`.
  Integer is(Cmp predicate, Operand y) const {
    return {*builder,
            arith::CmpIOp::create(*builder, predicate, value, toValue(y))};
  }
  /// For an `i1`: `*this ? then : otherwise`.
  Integer select(Value then, Value otherwise) const {
    return {*builder,
            arith::SelectOp::create(*builder, value, then, otherwise)};
  }

private:
  Value toValue(Operand y) const {
    return y.value ? y.value : number(y.constant).value;
  }

  ImplicitLocOpBuilder *builder;
  Value value;
};

} // namespace rnnc

#endif // RNNC_IR_DIALECT_INTEGER_H
