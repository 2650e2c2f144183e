// The functions of <math.h> that take one float.

#include "frontend/Elementwise.h"
#include "frontend/Operators.h"

namespace rnnc {

static Real reciprocal(Real x) { return x.number(1) / x; }

static Real tan(Real x) {
  const Real sine = x.apply<math::SinOp>();
  return sine / x.apply<math::CosOp>();
}

// Both start from half of x, since e^x overflows before they do.

static Real sinh(Real x) {
  const Real excess = (x.apply<math::AbsFOp>() * 0.5).apply<math::ExpM1Op>();
  const Real root = excess + 1, inverse = reciprocal(root);
  const Real half = excess * (inverse + 1) * 0.5;
  return (half * (root + inverse)).apply<math::CopySignOp>(x);
}

static Real cosh(Real x) {
  const Real root = (x.apply<math::AbsFOp>() * 0.5).apply<math::ExpOp>();
  const Real half = root * 0.5 * root;
  return half + reciprocal(half) * 0.25;
}

/// `small` where x^2 cannot overflow, and log(2x) elsewhere.
static Real unlessHuge(Real x, Real small) {
  const Real huge = x.apply<math::LogOp>() + llvm::numbers::ln2;
  return huge.when(x > 1e9, small);
}

static Real asinh(Real x) {
  const Real size = x.apply<math::AbsFOp>(), square = size * size;
  const Real excess = size + square / ((square + 1).apply<math::SqrtOp>() + 1);
  return unlessHuge(size, excess.apply<math::Log1pOp>())
      .apply<math::CopySignOp>(x);
}

static Real acosh(Real x) {
  const Real above = x - 1, root = above.apply<math::SqrtOp>();
  return unlessHuge(
      x, (above + root * (x + 1).apply<math::SqrtOp>()).apply<math::Log1pOp>());
}

static Real atanh(Real x) {
  const Real upper = x.apply<math::Log1pOp>();
  return (upper - (-x).apply<math::Log1pOp>()) * 0.5;
}

OperatorFamily getMathOperators() {
  static constexpr Operator kOperators[] = {
      {"Acos", 1, 1, importUnary<math::AcosOp>},
      {"Acosh", 1, 1, importFormula<acosh>},
      {"Asin", 1, 1, importUnary<math::AsinOp>},
      {"Asinh", 1, 1, importFormula<asinh>},
      {"Atan", 1, 1, importUnary<math::AtanOp>},
      {"Atanh", 1, 1, importFormula<atanh>},
      {"Ceil", 1, 1, importUnary<math::CeilOp>},
      {"Cos", 1, 1, importUnary<math::CosOp>},
      {"Cosh", 1, 1, importFormula<cosh>},
      {"Erf", 1, 1, importUnary<math::ErfOp>},
      {"Exp", 1, 1, importUnary<math::ExpOp>},
      {"Expm1", 1, 1, importUnary<math::ExpM1Op>},
      {"Floor", 1, 1, importUnary<math::FloorOp>},
      {"Log", 1, 1, importUnary<math::LogOp>},
      {"Log1p", 1, 1, importUnary<math::Log1pOp>},
      {"Reciprocal", 1, 1, importFormula<reciprocal>},
      {"Round", 1, 1, importUnary<math::RoundEvenOp>},
      {"Sin", 1, 1, importUnary<math::SinOp>},
      {"Sinh", 1, 1, importFormula<sinh>},
      {"Sqrt", 1, 1, importUnary<math::SqrtOp>},
      {"Tan", 1, 1, importFormula<tan>},
  };
  return {"Functions", kOperators};
}

} // namespace rnnc
