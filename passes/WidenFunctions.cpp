#include "passes/Passes.h"
#include "passes/Sources.h"

#include "ir/Scalar.h"

#include "llvm/ADT/SetVector.h"

namespace rnnc {

#define GEN_PASS_DEF_WIDENFUNCTIONS
#include "passes/Passes.h.inc"

/// Whether the last digit of an operand can change the result by a whole step.
/// A comparison that only chooses a branch of a formula, as in a ReLU, cannot.
static bool makesSteps(Operation *op) {
  if (isa<arith::CmpFOp>(op))
    return llvm::any_of(op->getUsers(), llvm::IsaPred<arith::ExtUIOp>);
  return isa<arith::FPToSIOp, arith::FPToUIOp, math::FloorOp, math::CeilOp,
             math::RoundEvenOp>(op);
}

/// The functions that models use to reach round numbers, as in
/// `floor(log(x) / log(2))` or `sin(pi / 2)`. Activations are left out: they
/// are round only at 0 and at their limits, and are exact there already.
static bool isWorthWidening(Operation *op) {
  return isa<math::AcosOp, math::AsinOp, math::AtanOp, math::CosOp, math::ExpOp,
             math::ExpM1Op, math::LogOp, math::Log1pOp, math::SinOp>(op);
}

/// Whether exact operands may give an exact result. The rounding of a sum
/// depends on its order anyway.
static bool passesDigitsOn(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return llvm::is_contained({Combiner::Max, Combiner::Min},
                              reduce.getCombiner());
  return isa<MapOp>(op->getParentOp()) &&
         !isa<SigmoidOp, math::TanhOp, math::ErfOp>(op);
}

///   log(x)   =>   truncf(log(extf(x)))
static void widen(Operation *function) {
  ImplicitLocOpBuilder b(function->getLoc(), function);
  function->setOperand(
      0, buildFloatCast(b, function->getOperand(0), b.getF64Type()));
  Value wide = function->getResult(0);
  wide.setType(b.getF64Type());
  b.setInsertionPointAfter(function);
  const Value narrow = buildFloatCast(b, wide, b.getF32Type());
  wide.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
}

namespace {
struct WidenFunctions : impl::WidenFunctionsBase<WidenFunctions> {
protected:
  void runOnOperation() override {
    SetVector<Value> decisive;
    getOperation().walk([&](Operation *op) {
      if (makesSteps(op))
        decisive.insert_range(op->getOperands());
    });
    for (size_t next = 0; next < decisive.size(); ++next) {
      const Value value = decisive[next];
      decisive.insert_range(getSources(value));
      if (Operation *op = value.getDefiningOp();
          op && !value.getType().isInteger() && passesDigitsOn(op))
        decisive.insert_range(op->getOperands());
    }
    for (const Value value : decisive)
      if (Operation *op = value.getDefiningOp();
          op && value.getType().isF32() && isWorthWidening(op))
        widen(op);
  }
};
} // namespace

} // namespace rnnc
