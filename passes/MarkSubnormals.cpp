// Taking a subnormal number for 0 is an error below 1.2e-38, which nobody sees
// unless something magnifies it: a logarithm, a division, a comparison with 0.
// This pass starts at those operations, and walks back to every one that could
// hand them such a number.
//
//   x / (abs(x) + 1e-38)    marks the division, the sum and the abs
//   x / (abs(x) + 1e-5)     marks nothing: the sum is far from 0

#include "passes/Passes.h"
#include "passes/Sources.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/External.h"
#include "ir/dialect/Subnormals.h"
#include "ir/eval/Element.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

namespace rnnc {

#define GEN_PASS_DEF_MARKSUBNORMALS
#include "passes/Passes.h.inc"

/// Beside a number of this size a subnormal one, or even its root, is lost in
/// the rounding.
constexpr double kOrdinary = 0x1p-40;
/// A factor of this size brings a subnormal number into view.
constexpr double kMagnifying = 0x1p100;
/// A power of a subnormal number is negligible from this exponent on.
constexpr double kVanishingPower = 0.2;
/// How many operations back the search from one value goes.
constexpr unsigned kDeepestQuestion = 64;

/// Whether the value is a constant, and `test` holds for each element. The code
/// may not depend on the values of external weights, so they are taken to be
/// ordinary. The import keeps a tiny epsilon out of them.
static bool holdsForConstant(Value value, function_ref<bool(double)> test) {
  if (APFloat scalar(0.0); matchPattern(value, m_ConstantFloat(&scalar)))
    return test(scalar.convertToDouble());
  if (auto argument = dyn_cast<BlockArgument>(value);
      argument && isa<MapOp>(argument.getOwner()->getParentOp()))
    value = getSources(value)[0];
  if (!isa<ArrayType>(value.getType()) || !isa<FloatType>(elementTypeOf(value)))
    return false;
  if (isExternal(value))
    return test(0.1);
  const DType dtype = getHostType(elementTypeOf(value));
  return allElements(value, [&](ArrayRef<char> bytes) {
    return test(loadElement(dtype, bytes.data(), 0).real);
  });
}

static bool isTinyConstant(Value value) {
  return holdsForConstant(
      value, [](double x) { return x != 0 && std::abs(x) < FLT_MIN; });
}

static bool holdsHugeConstant(Value value) {
  return holdsForConstant(value, [](double) { return true; }) &&
         !holdsForConstant(
             value, [](double x) { return !(std::abs(x) >= kMagnifying); });
}

/// Whether `op` adds a subnormal constant, or bounds by one.
static bool isTinyGuard(Operation *op) {
  return isa<arith::AddFOp, arith::MaximumFOp, arith::SelectOp>(op) &&
         llvm::any_of(op->getOperands(), isTinyConstant);
}

static bool isOrdinary(Value value) {
  return holdsForConstant(value,
                          [](double x) { return std::abs(x) >= kOrdinary; });
}

/// Whether the value is `max(x, c)` for an ordinary, positive `c`, or the same
/// as `buildClamp` spells it.
static bool hasOrdinaryFloor(Operation *op) {
  auto isFloor = [](Value value) {
    return holdsForConstant(value, [](double x) { return x >= kOrdinary; });
  };
  if (isa<arith::MaximumFOp>(op))
    return llvm::any_of(op->getOperands(), isFloor);
  auto select = dyn_cast<arith::SelectOp>(op);
  auto below = select ? select.getCondition().getDefiningOp<arith::CmpFOp>()
                      : arith::CmpFOp();
  return below && below.getPredicate() == arith::CmpFPredicate::OLT &&
         below.getLhs() == select.getFalseValue() &&
         below.getRhs() == select.getTrueValue() && isFloor(below.getRhs());
}

/// Whether the value is the result of an operation that passes `test`, or a
/// multiple of one.
static bool hasFactor(Value value, function_ref<bool(Operation *)> test) {
  llvm::SmallSetVector<Value, 16> factors;
  factors.insert(value);
  for (size_t next = 0;
       next < std::min<size_t>(factors.size(), kDeepestQuestion); ++next) {
    Operation *op = factors[next].getDefiningOp();
    if (op && test(op))
      return true;
    factors.insert_range(getSources(factors[next]));
    if (isa_and_nonnull<arith::MulFOp, arith::DivFOp>(op))
      factors.insert_range(op->getOperands());
  }
  return false;
}

/// Whether a product may flush subnormals. Nearly all may: they take most of
/// the time, and often meet decayed weights and states. The exceptions work on
/// numbers that are meant to be tiny: a softmax's results, or a tiny epsilon.
static bool mayFlush(ContractOp product) {
  auto isOftenTiny = [](Value factor) {
    return hasFactor(factor, [](Operation *op) {
      return isa<math::ExpOp>(op) || isTinyGuard(op);
    });
  };
  const Value init = product.getInit();
  if (init && (isOrdinary(init) || isTinyConstant(init)))
    return isOrdinary(init);
  return !isOftenTiny(product.getLhs()) && !isOftenTiny(product.getRhs());
}

/// Whether the result of the comparison jumps when an operand passes 0. That of
/// a ReLU does not: both of its branches are 0 there.
static bool decidesAtZero(arith::CmpFOp compare) {
  return compare.getPredicate() != arith::CmpFPredicate::UNO &&
         llvm::none_of(compare->getOperands(), isOrdinary) &&
         llvm::any_of(compare->getUsers(), [](Operation *user) {
           return !isa<arith::SelectOp>(user) ||
                  llvm::any_of(user->getOperands(), isOrdinary);
         });
}

namespace {
class SubnormalMarker {
public:
  void run(func::FuncOp model);

private:
  bool isSafe(Value value, unsigned depth = 0);
  bool isSafe(ValueRange values, unsigned depth = 0) {
    return llvm::all_of(values, [&](Value v) { return isSafe(v, depth); });
  }
  bool isComputedSafely(Operation *op, unsigned depth);
  bool isMagnifying(arith::MulFOp product);
  ValueRange getMagnified(Operation *op);
  void mark(Operation *op);

  DenseMap<Value, bool> answers;
  /// The values that must be right even if they are subnormal.
  SetVector<Value> exposed;
};
} // namespace

bool SubnormalMarker::isComputedSafely(Operation *op, unsigned depth) {
  auto areSafe = [&] { return isSafe(op->getOperands(), depth + 1); };
  return hasOrdinaryFloor(op) ||
         TypeSwitch<Operation *, bool>(op)
             .Case<arith::SIToFPOp, arith::UIToFPOp, math::FloorOp,
                   math::CeilOp, math::RoundEvenOp, math::LogOp, math::CosOp>(
                 [](Operation *) { return true; })
             .Case<LstmOp, GruOp, SimpleOp, DftOp>(
                 [](Operation *) { return true; })
             .Case(mayFlush)
             .Case<arith::AddFOp, arith::SubFOp>([&](Operation *) {
               return llvm::any_of(op->getOperands(), isOrdinary) || areSafe();
             })
             .Case<arith::MaximumFOp, arith::MinimumFOp, arith::SelectOp,
                   arith::NegFOp, arith::ExtFOp, math::AbsFOp, math::SqrtOp,
                   math::TanhOp, DequantizeOp>(
                 [&](Operation *) { return areSafe(); })
             .Case([&](ReduceOp reduce) {
               return reduce.getCombiner() != Combiner::Mul && areSafe();
             })
             .Default([](Operation *) { return false; });
}

/// Whether no subnormal number can be lost on the way to the value.
bool SubnormalMarker::isSafe(Value value, unsigned depth) {
  const Type element =
      isa<ArrayType>(value.getType()) ? elementTypeOf(value) : value.getType();
  if (!isa<Float32Type, Float64Type>(element))
    return true;
  if (depth == kDeepestQuestion)
    return false;
  // A scan's state depends on itself, so count as unsafe during the search.
  if (auto [known, isNew] = answers.try_emplace(value, false); !isNew)
    return known->second;
  bool safe = holdsForConstant(
      value, [](double x) { return x == 0 || std::abs(x) >= kOrdinary; });
  if (const auto sources = getSources(value); !safe && !sources.empty())
    safe = isSafe(sources, depth + 1);
  else if (Operation *op = value.getDefiningOp(); !safe && op)
    safe = isComputedSafely(op, depth);
  return answers[value] = safe;
}

/// Whether one factor may be huge while the other is subnormal, as in
/// `x * (1 / y)` and `exp(x) * exp(-x)`.
bool SubnormalMarker::isMagnifying(arith::MulFOp product) {
  auto isQuotient = [&](Operation *op) {
    return isa<arith::DivFOp, math::PowFOp>(op) && !isSafe(getMagnified(op));
  };
  auto mayBeHuge = [&](Value factor) {
    return holdsHugeConstant(factor) || hasFactor(factor, isQuotient);
  };
  return llvm::any_of(product->getOperands(), mayBeHuge) ||
         llvm::all_of(product->getOperands(), [](Value factor) {
           return hasFactor(factor, llvm::IsaPred<math::ExpOp>);
         });
}

/// The operands in which `op` would show the loss of a subnormal number.
ValueRange SubnormalMarker::getMagnified(Operation *op) {
  const ValueRange all = op->getOperands();
  auto allIf = [&](bool shows) { return shows ? all : ValueRange(); };
  return TypeSwitch<Operation *, ValueRange>(op)
      .Case<math::LogOp, math::FloorOp, math::CeilOp, SortOp>(
          [&](Operation *) { return all; })
      .Case([&](arith::DivFOp) { return all.take_back(); })
      .Case([&](arith::CmpFOp test) { return allIf(decidesAtZero(test)); })
      .Case([&](math::PowFOp) {
        const bool vanishes = holdsForConstant(
            all[1], [](double y) { return y >= kVanishingPower; });
        return allIf(!vanishes).take_front();
      })
      .Case([&](arith::MulFOp product) { return allIf(isMagnifying(product)); })
      // A subnormal epsilon is deliberate, so keep it even if nothing here
      // would magnify it.
      .Default([&](Operation *) { return allIf(isTinyGuard(op)); });
}

/// Makes `op` keep subnormal numbers, and exposes the operands that it would
/// pass them on from.
void SubnormalMarker::mark(Operation *op) {
  keepSubnormals(isa<MapOp>(op->getParentOp()) ? op->getParentOp() : op);
  if (!isa<math::ExpOp, SigmoidOp>(op))
    exposed.insert_range(op->getOperands());
}

void SubnormalMarker::run(func::FuncOp model) {
  model.walk([&](Operation *op) {
    if (!op->getParentOp()->hasAttr(kIgnoresSubnormalsMark) &&
        !isSafe(getMagnified(op)))
      mark(op);
  });
  // A state comes from the call before.
  DenseMap<Value, Value> fedBack;
  for (const State &state : Interface::read(model).states)
    fedBack[model.getArgument(state.input.index)] =
        model.front().back().getOperand(state.output.index);
  for (size_t next = 0; next < exposed.size(); ++next) {
    const Value value = exposed[next];
    if (isSafe(value))
      continue;
    Operation *op = value.getDefiningOp();
    if (const auto sources = getSources(value); !sources.empty())
      exposed.insert_range(sources);
    else if (const Value before = fedBack.lookup(value))
      exposed.insert(before);
    else if (op && !isa<ConstantOp>(op))
      mark(op);
  }
}

namespace {
struct MarkSubnormals : impl::MarkSubnormalsBase<MarkSubnormals> {
protected:
  void runOnOperation() override { SubnormalMarker().run(getOperation()); }
};
} // namespace

} // namespace rnnc
