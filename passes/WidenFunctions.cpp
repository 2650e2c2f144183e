#include "passes/Passes.h"
#include "passes/Rewriting.h"
#include "passes/Sources.h"

#include "ir/dialect/Scalar.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace rnnc {

#define GEN_PASS_DEF_WIDENFUNCTIONS
#include "passes/Passes.h.inc"

/// How many maps may lie between a function and the rounding that follows it.
constexpr unsigned kLongestFormula = 16;

/// Whether the result can jump when the last digit of an operand changes, as
/// that of a floor can. The comparison in a ReLU cannot: its branches meet.
static bool makesSteps(Operation &op) {
  if (!isa<arith::CmpFOp>(op))
    return isa<arith::FPToSIOp, arith::FPToUIOp, math::FloorOp, math::CeilOp,
               math::RoundEvenOp>(op);
  auto isJump = [&](Value choice) {
    return !llvm::is_contained(op.getOperands(), choice) &&
           matchPattern(choice, m_Constant()) &&
           !matchPattern(choice, m_AnyZeroFloat());
  };
  return llvm::any_of(op.getUsers(), [&](Operation *user) {
    return isa<arith::ExtUIOp>(user) ||
           (isa<arith::SelectOp>(user) &&
            llvm::any_of(user->getOperands(), isJump));
  });
}

/// The functions that models use to reach round numbers, as in
/// `floor(log(x) / log(10))` or `sin(pi / 2)`. Activations are left out: they
/// are round only at 0 and at their limits, and are exact there already.
static bool isWorthWidening(Operation &op) {
  return isa<math::AcosOp, math::AsinOp, math::AtanOp, math::CosOp, math::ExpOp,
             math::ExpM1Op, math::LogOp, math::Log1pOp, math::SinOp>(op);
}

/// Whether the map is plain float32 arithmetic, which means the same in
/// float64. A map that is also summed, as in a softmax, must keep the values of
/// that sum.
static bool canWiden(MapOp map) {
  auto isFloat32 = [](Value array) { return elementTypeOf(array).isF32(); };
  auto isPlain = [](Operation &op) {
    return !isa<CastOpInterface, SigmoidOp, math::TanhOp, math::ErfOp>(op) &&
           !makesSteps(op);
  };
  return isFloat32(map) && llvm::all_of(map.getInputs(), isFloat32) &&
         llvm::all_of(map.getBody()->without_terminator(), isPlain) &&
         llvm::none_of(map->getUsers(), llvm::IsaPred<ReduceOp>);
}

/// The body of `map` on float64 scalars.
static Value widenBody(ImplicitLocOpBuilder &b, MapOp map, ValueRange scalars) {
  IRMapping wide;
  wide.map(map.getBody()->getArguments(), scalars);
  for (Operation &op : map.getBody()->without_terminator()) {
    Value result = op.getResult(0);
    if (APFloat number(0.0); matchPattern(result, m_ConstantFloat(&number)))
      wide.map(result, buildFloat(b, scalars[0], number.convertToDouble()));
    else if (Operation *copy = b.clone(op, wide); result.getType().isF32())
      copy->getResult(0).setType(b.getF64Type());
  }
  return wide.lookup(map.getYielded());
}

namespace {
struct WidenFunctions : impl::WidenFunctionsBase<WidenFunctions> {
protected:
  void runOnOperation() override;

private:
  Value widen(Value array, unsigned depth = 0);

  DenseMap<Value, Value> widened;
};
} // namespace

/// Computes the array again in float64, from the functions that it depends on.
/// Gives null if there are none.
Value WidenFunctions::widen(Value array, unsigned depth) {
  auto map = array.getDefiningOp<MapOp>();
  if (!map || depth == kLongestFormula)
    return {};
  if (auto [known, isNew] = widened.try_emplace(array); !isNew)
    return known->second;
  if (!canWiden(map))
    return {};
  SmallVector<Value> inputs = llvm::map_to_vector(
      map.getInputs(), [&](Value input) { return widen(input, depth + 1); });
  if (llvm::none_of(*map.getBody(), isWorthWidening) &&
      llvm::count(inputs, Value()) == map.getNumOperands())
    return {};

  ArrayBuilder b(map.getLoc(), map);
  for (auto [wide, input] : llvm::zip(inputs, map.getInputs()))
    wide = wide ? wide : b.convertFloats(input, b.getF64Type());
  const Value result =
      b.map(inputs, [&](ImplicitLocOpBuilder &body, ValueRange scalars) {
        return widenBody(body, map, scalars);
      });
  return widened[array] = result;
}

///   floor(log(x) / c)   =>   floor(truncf(log(extf(x)) / extf(c)))
void WidenFunctions::runOnOperation() {
  widened.clear();
  SetVector<Value> decisive;
  getOperation().walk([&](MapOp map) {
    if (llvm::any_of(*map.getBody(), makesSteps))
      decisive.insert_range(map.getInputs());
  });
  SmallVector<std::pair<Value, Value>> formulas;
  for (size_t next = 0; next < decisive.size(); ++next) {
    const Value array = decisive[next];
    auto reduce = array.getDefiningOp<ReduceOp>();
    if (reduce && llvm::is_contained({Combiner::Max, Combiner::Min},
                                     reduce.getCombiner()))
      decisive.insert(reduce.getSource());
    else if (!array.getDefiningOp<MapOp>())
      decisive.insert_range(getSources(array));
    else if (const Value wide = widen(array))
      formulas.emplace_back(array, wide);
  }
  for (auto [array, wide] : formulas) {
    ArrayBuilder b(array.getLoc(), array.getDefiningOp());
    array.replaceAllUsesWith(b.convertFloats(wide, b.getF32Type()));
  }
  if (!formulas.empty())
    cleanUp(getOperation());
}

} // namespace rnnc
