#include "ir/dialect/Scalar.h"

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
  if (x.getType() == to)
    return x;
  if (x.getType().getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, to, x);
  return arith::TruncFOp::create(b, to, x);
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
  auto scale = [&](Value v, double factor) -> Value {
    return arith::MulFOp::create(b, v, buildFloat(b, x, factor));
  };
  auto shift = [&](Value v, double amount) -> Value {
    return arith::AddFOp::create(b, v, buildFloat(b, x, amount));
  };
  auto belowZero = [&](Value then) {
    return choose(b, x, CmpFPredicate::OLT, buildFloat(b, x, 0), then, x);
  };
  const double alpha = activation.getAlpha(), beta = activation.getBeta();
  switch (activation.getKind()) {
  case ActivationKind::Sigmoid:
    if (x.getType().isF64()) {
      const Value sum = shift(math::ExpOp::create(b, scale(x, -1)), 1);
      return arith::DivFOp::create(b, buildFloat(b, x, 1), sum);
    }
    return SigmoidOp::create(b, x);
  case ActivationKind::Tanh:
    return math::TanhOp::create(b, x);
  case ActivationKind::Relu:
    return buildClamp(b, x, buildFloat(b, x, 0), {});
  case ActivationKind::Affine:
    return shift(scale(x, alpha), beta);
  case ActivationKind::LeakyRelu:
    return belowZero(scale(x, alpha));
  case ActivationKind::ThresholdedRelu: {
    Value zero = buildFloat(b, x, 0);
    return choose(b, x, CmpFPredicate::OLE, buildFloat(b, x, alpha), zero, x);
  }
  case ActivationKind::ScaledTanh:
    return scale(math::TanhOp::create(b, scale(x, beta)), alpha);
  case ActivationKind::HardSigmoid: {
    Value line = shift(scale(x, alpha), beta), zero = buildFloat(b, x, 0);
    return buildClamp(b, line, zero, buildFloat(b, x, 1));
  }
  case ActivationKind::Elu:
    return belowZero(scale(math::ExpM1Op::create(b, x), alpha));
  case ActivationKind::Softsign:
    return arith::DivFOp::create(b, x, shift(math::AbsFOp::create(b, x), 1));
  case ActivationKind::Softplus: {
    // max(x, 0) + log(1 + exp(-|x|)) cannot overflow.
    Value tail = math::Log1pOp::create(
        b, math::ExpOp::create(b, scale(math::AbsFOp::create(b, x), -1)));
    return arith::AddFOp::create(b, buildClamp(b, x, buildFloat(b, x, 0), {}),
                                 tail);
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
