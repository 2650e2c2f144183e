#include "ir/dialect/Scalar.h"

#include "ir/dialect/Real.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"

namespace rnnc {

using arith::CmpFPredicate;

static Value buildLike(ImplicitLocOpBuilder &b, Value like, TypedAttr scalar) {
  if (auto vector = dyn_cast<VectorType>(like.getType()))
    scalar = DenseElementsAttr::get(vector, Attribute(scalar));
  return arith::ConstantOp::create(b, scalar);
}

Value buildFloat(ImplicitLocOpBuilder &b, Value like, double value) {
  return buildLike(b, like, b.getFloatAttr(getElementTypeOrSelf(like), value));
}

Value buildInteger(ImplicitLocOpBuilder &b, Value like, int64_t value) {
  const Type type = getElementTypeOrSelf(like);
  const APInt bits(type.getIntOrFloatBitWidth(), value, /*isSigned=*/true,
                   /*implicitTrunc=*/true);
  return buildLike(b, like, b.getIntegerAttr(type, bits));
}

Value buildFloatCast(ImplicitLocOpBuilder &b, Value x, Type to) {
  return convertScalarToDtype(b, b.getLoc(), x, to, /*isUnsignedCast=*/false);
}

/// `x predicate y ? then : otherwise`
static Value choose(ImplicitLocOpBuilder &b, Value x, CmpFPredicate predicate,
                    Value y, Value then, Value otherwise) {
  return arith::SelectOp::create(b, arith::CmpFOp::create(b, predicate, x, y),
                                 then, otherwise);
}

Value buildClamp(ImplicitLocOpBuilder &b, Value x, Value low, Value high) {
  // In this form each bound is one instruction on x86, unlike arith.maximumf.
  if (low)
    x = choose(b, x, CmpFPredicate::OLT, low, low, x);
  if (high)
    x = choose(b, x, CmpFPredicate::OGT, high, high, x);
  return x;
}

Value buildActivation(ImplicitLocOpBuilder &b, ActivationAttr activation,
                      Value x) {
  const Real v(b, x);
  const double alpha = activation.getAlpha(), beta = activation.getBeta();
  auto belowZero = [&](Real then) { return then.when(v < 0, v); };
  switch (activation.getKind()) {
  case ActivationKind::Sigmoid:
    if (x.getType().isF64()) {
      const Real sum = (v * -1).apply<math::ExpOp>() + 1;
      return v.number(1) / sum;
    }
    return v.apply<SigmoidOp>();
  case ActivationKind::Tanh:
    return v.apply<math::TanhOp>();
  case ActivationKind::Relu:
    return buildClamp(b, x, v.number(0), {});
  case ActivationKind::Affine:
    return v * alpha + beta;
  case ActivationKind::LeakyRelu:
    return belowZero(v * alpha);
  case ActivationKind::ThresholdedRelu: {
    const Value zero = v.number(0);
    return choose(b, x, CmpFPredicate::OLE, v.number(alpha), zero, x);
  }
  case ActivationKind::ScaledTanh:
    return (v * beta).apply<math::TanhOp>() * alpha;
  case ActivationKind::HardSigmoid: {
    const Value line = v * alpha + beta, zero = v.number(0);
    return buildClamp(b, line, zero, v.number(1));
  }
  case ActivationKind::Elu:
    return belowZero(v.apply<math::ExpM1Op>() * alpha);
  case ActivationKind::Softsign:
    return v / (v.apply<math::AbsFOp>() + 1);
  case ActivationKind::Softplus: {
    // max(x, 0) + log(1 + exp(-|x|)) cannot overflow.
    const Real tail = (v.apply<math::AbsFOp>() * -1)
                          .apply<math::ExpOp>()
                          .apply<math::Log1pOp>();
    return Real(b, buildClamp(b, x, v.number(0), {})) + tail;
  }
  }
  llvm_unreachable("unknown activation");
}

static arith::AtomicRMWKind toArithKind(Combiner combiner, Type type) {
  using Kind = arith::AtomicRMWKind;
  const bool isFloat = isa<FloatType>(getElementTypeOrSelf(type));
  switch (combiner) {
  case Combiner::Add:
    return isFloat ? Kind::addf : Kind::addi;
  case Combiner::Mul:
    return isFloat ? Kind::mulf : Kind::muli;
  case Combiner::Max:
    return isFloat ? Kind::maximumf : Kind::maxs;
  case Combiner::Min:
    return isFloat ? Kind::minimumf : Kind::mins;
  }
  llvm_unreachable("unknown combiner");
}

Value buildCombiner(ImplicitLocOpBuilder &b, Combiner combiner, Value x,
                    Value y) {
  return arith::getReductionOp(toArithKind(combiner, x.getType()), b,
                               b.getLoc(), x, y);
}

TypedAttr getNeutralElement(Combiner combiner, Type type) {
  OpBuilder b(type.getContext());
  return arith::getIdentityValueAttr(toArithKind(combiner, type), type, b,
                                     b.getUnknownLoc());
}

} // namespace rnnc
