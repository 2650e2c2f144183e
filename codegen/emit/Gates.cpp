// Finds the sigmoids that need to be accurate only absolutely.

#include "codegen/emit/VectorMath.h"

#include "llvm/ADT/SetVector.h"

namespace rnnc {

/// How many values one search looks at, since an unrolled state goes on and on.
constexpr size_t kGateHorizon = 256;

/// The value that a use is under another name: in a map's body, or outside the
/// map or the stage that yields it. Null for any other use.
static Value crossRegion(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto map = dyn_cast<MapOp>(user))
    return map.getBody()->getArgument(use.getOperandNumber());
  if (isa<YieldOp>(user) && isa<MapOp, StageOp>(user->getParentOp()))
    return user->getParentOp()->getResult(use.getOperandNumber());
  return {};
}

static bool onlyScales(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<arith::MulFOp>(user))
      return true;
    if (isa<arith::SubFOp>(user))
      return onlyScales(user->getResult(0));
    const Value same = crossRegion(use);
    return same && !same.getDefiningOp<StageOp>() && onlyScales(same);
  });
}

/// Whether a product or a sum of the value reaches a logarithm, a root or a
/// divisor, as the probability of two events or a weight of attention does.
static bool isMagnified(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t at = 0; at < std::min(reached.size(), kGateHorizon); ++at) {
    for (OpOperand &use : reached[at].getUses()) {
      Operation *user = use.getOwner();
      if (isa<math::LogOp, math::SqrtOp, math::RsqrtOp>(user) ||
          (isa<arith::DivFOp>(user) && use.getOperandNumber() == 1))
        return true;
      if (const Value same = crossRegion(use))
        reached.insert(same);
      else if (isa<arith::MulFOp, arith::DivFOp, arith::AddFOp, arith::SelectOp,
                   arith::MaximumFOp, arith::MinimumFOp, ViewOp, ReshapeOp,
                   ConcatOp, ReduceOp>(user))
        reached.insert(user->getResult(0));
    }
  }
  return false;
}

bool isGate(SigmoidOp sigmoid) {
  return onlyScales(sigmoid) && !isMagnified(sigmoid);
}

} // namespace rnnc
