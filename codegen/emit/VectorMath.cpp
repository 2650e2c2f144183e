#include "codegen/emit/VectorMath.h"

#include "codegen/emit/FastMath.h"
#include "codegen/emit/PreciseMath.h"
#include "codegen/emit/Tables.h"
#include "ir/dialect/Subnormals.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace rnnc {

/// Takes whole turns off in double precision, which the polynomials do not.
static Value reduceAngle(Emitter &e, Real x) {
  // The turns in a radian, 1 / (2 pi). Floats from 2^(k + 23) on are multiples
  // of 2^k, so the first k bits of its fraction only add whole turns, and each
  // range of 27 binades skips them. `high` has the next 29, which multiply
  // exactly.
  struct Range {
    double from, high, low;
  };
  static constexpr Range kRanges[] = {
      {0, 0x1.45f306cp-3, 0x1.c9c882a53f84fp-31},
      {0x1p50, 0x1.b939105p-28, 0x1.29fc2757d1f53p-58},
      {0x1p77, 0x1.4a7f09cp-56, 0x1.5f47d4d377037p-84},
      {0x1p104, 0x1.57d1f53p-82, 0x1.377036d8a5665p-112}};
  constexpr double kRounder = 0x1.8p52;
  auto wide = [&](double value) {
    return Real(e, e.broadcast(e.getF64FloatAttr(value), countLanes(x)));
  };

  const Real size = x.apply<math::AbsFOp>();
  Real high = wide(kRanges[0].high), low = wide(kRanges[0].low);
  for (const Range &range : ArrayRef(kRanges).drop_front()) {
    Value isReached = arith::CmpFOp::create(e, arith::CmpFPredicate::OGE, size,
                                            x.number(range.from));
    high = wide(range.high).when(isReached, high);
    low = wide(range.low).when(isReached, low);
  }
  const Real angle(e, e.convert<arith::ExtFOp>(x, e.getF64Type()));
  high = angle * high;
  low = angle * low;
  const Real rest = high - (high + low + kRounder - kRounder) + low;
  return e.convert<arith::TruncFOp>(rest * (2 * llvm::numbers::pi),
                                    e.getF32Type());
}

static Value roundToHalves(Emitter &e, Real x) {
  const Real magnitude = x.apply<math::AbsFOp>();
  const Integer size = e.toBits(magnitude), sign = e.toBits(x) ^ size;

  // Change the exponent's bias, and round the 13 spare bits to even.
  const Integer odd = (size >> 13) & 1;
  Value normal = (size + (0xfff - (112 << 23)) + odd) >> 13;
  // Beside 0.5, the last bit of a float is that of a subnormal half.
  Value tiny = e.toBits(magnitude + 0.5) - (126 << 23);

  Value infinity = size.number(0x7c00), nan = size.number(0x7e00);
  Value special = size.is(Cmp::ult, 0x7f800001).select(infinity, nan);
  Integer result = size.is(Cmp::ult, 113 << 23).select(tiny, normal);
  result = size.is(Cmp::ult, 143 << 23).select(result, special);
  return e.resize(result | (sign >> 16), e.getI16Type());
}

Value widenHalves(Emitter &e, Value halves) {
  if (e.target.convertsHalves)
    return e.convert<arith::ExtFOp>(
        e.convert<arith::BitcastOp>(halves, e.getF16Type()), e.getF32Type());
  const Integer bits = e.widen(halves, e.getI32Type());
  const Integer size = bits & 0x7fff, sign = bits ^ size;
  Value normalBias = bits.number(112 << 23),
        specialBias = bits.number(224 << 23);
  Value bias = size.is(Cmp::ult, 0x7c00).select(normalBias, specialBias);
  Value normal = (size << 13) + bias;
  const Real whole(e, e.convert<arith::SIToFPOp>(size, e.getF32Type()));
  Value tiny = e.toBits(whole * 0x1p-24);
  const Integer result = size.is(Cmp::ult, 0x400).select(tiny, normal);
  return e.toFloats(result | (sign << 16));
}

/// Accurate relative to its value, however small.
static Real emitSigmoid(Emitter &e, Real x, bool keepsSubnormals) {
  const Real one = x.number(1);
  if (!keepsSubnormals)
    return one / (emitFastExp(e, -x) + one);
  // e^-x overflows before the result reaches 0.
  const Real small = emitExp(-x.apply<math::AbsFOp>());
  const Real above = small.when(x < 0, one);
  return above / (small + one);
}

/// MLIR's logarithm takes a subnormal number for the smallest normal one.
static Real emitFloatLog(Real x) {
  constexpr int kShift = 24;
  const Value isSubnormal = x < x.getSmallest();
  const Real log =
      (x * (1 << kShift)).when(isSubnormal, x).apply<math::LogOp>();
  return (log - kShift * llvm::numbers::ln2).when(isSubnormal, log);
}

/// Whether the value is e^-|x|, as in a softplus, and so at most 1.
static bool isExpOfNegative(Value value) {
  auto exp = value.getDefiningOp<math::ExpOp>();
  auto product =
      exp ? exp.getOperand().getDefiningOp<arith::MulFOp>() : nullptr;
  APFloat factor(0.0F);
  return product && product.getLhs().getDefiningOp<math::AbsFOp>() &&
         matchPattern(product.getRhs(), m_ConstantFloat(&factor)) &&
         factor.isNegative();
}

namespace {
/// Emits the operations of one vector's maps, in their order.
class FormulaEmitter {
public:
  FormulaEmitter(Emitter &e, int64_t width) : e(e), width(width) {}
  Value emit(Operation *op, ArrayRef<Value> operands);

private:
  Value emitFloatFunction(Operation *op, Real x);
  Value emitProduct(Real x, Real y);
  Value emitSum(Real x, Real y);

  Emitter &e;
  const int64_t width;
  /// The results of the functions of FastMath.h so far.
  DenseMap<Value, Quotient> gates, tanhs;
  DenseSet<Value> approximate;
  /// The products that have one of those as a factor.
  DenseSet<Value> scaled;
};
} // namespace

/// Gives null for a function that `expandMathFunctions` is left to expand.
Value FormulaEmitter::emitFloatFunction(Operation *op, Real x) {
  auto note = [&](Value result) { return *approximate.insert(result).first; };
  auto divide = [&](const Quotient &quotient, auto &known) {
    return note(known.try_emplace(quotient.divide(), quotient).first->first);
  };
  const bool isExposed = keepsSubnormals(op->getParentOp());
  const bool usesTables = e.target.isMicrocontroller;
  if (isa<math::ExpOp>(op))
    return isExposed ? emitExp(x) : note(emitFastExp(e, x));
  if (isa<math::LogOp>(op))
    return emitFloatLog(x);
  if (isa<math::Log1pOp>(op) && isExpOfNegative(op->getOperand(0)))
    return emitLog1pOfFraction(e, x);
  if (isa<math::TanhOp>(op))
    return usesTables ? emitTanhFromTable(e, x, 1)
                      : divide(emitFastTanh(e, x), tanhs);
  auto sigmoid = dyn_cast<SigmoidOp>(op);
  if (!sigmoid)
    return {};
  if (isExposed || !isGate(sigmoid))
    return emitSigmoid(e, x, isExposed);
  // These are accurate only absolutely, which is all that a gate needs.
  return usesTables ? emitTanhFromTable(e, x, 2) + 0.5
                    : divide(emitGate(e, x), gates);
}

/// A gate and a tanh share one division. LLVM drops their own two, unless
/// something else uses them.
Value FormulaEmitter::emitProduct(Real x, Real y) {
  for (auto [gate, tanh] : {std::pair(x, y), std::pair(y, x)})
    if (gates.contains(gate) && tanhs.contains(tanh))
      return multiplyQuotients(gates.at(gate), tanhs.at(tanh));
  const Value product = x * y;
  if (approximate.contains(x) || approximate.contains(y))
    scaled.insert(product);
  return product;
}

/// A model may depend on how a product is rounded, but not if a factor is
/// approximate anyway, so only such a product is fused with its sum.
Value FormulaEmitter::emitSum(Real x, Real y) {
  for (auto [term, rest] : {std::pair<Value, Value>(y, x), {x, y}})
    if (scaled.contains(term)) {
      auto product = term.getDefiningOp<arith::MulFOp>();
      return e.multiplyAdd(product.getLhs(), product.getRhs(), rest);
    }
  return x + y;
}

Value FormulaEmitter::emit(Operation *op, ArrayRef<Value> operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return e.broadcast(constant.getValue(), width);
  const Real x(e, operands[0]);
  if (isa<arith::MulFOp>(op))
    return emitProduct(x, {e, operands[1]});
  if (isa<arith::AddFOp>(op))
    return emitSum(x, {e, operands[1]});
  if (isa<math::PowFOp>(op))
    return emitPow(x, {e, operands[1]});
  if (Value result = op->getResult(0).getType().isF64()
                         ? emitDoubleFunction(op, x)
                         : emitFloatFunction(op, x))
    return result;
  if (isa<arith::ExtFOp>(op) && op->getOperand(0).getType().isF16())
    return widenHalves(e, x);
  if (isa<arith::TruncFOp>(op) && op->getResult(0).getType().isF16())
    return roundToHalves(e, x);

  Value first = isa<math::SinOp, math::CosOp>(op) ? reduceAngle(e, x) : x;
  Operation *vector = e.clone(*op);
  vector->setLoc(e.getLoc());
  vector->setOperands(operands);
  vector->setOperand(0, first);
  Value result = vector->getResult(0);
  result.setType(VectorType::get(width, e.getRegisterType(result.getType())));
  // Out of range these give any value, but must not give LLVM's poison.
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return LLVM::FreezeOp::create(e, result);
  return result;
}

void emitMaps(Emitter &e, const Kernel &kernel, MutableArrayRef<Value> values,
              int64_t width, function_ref<Value(Operation *, Value)> own) {
  FormulaEmitter maps(e, width);
  kernel.evaluateMaps(values, [&](Operation *op, ArrayRef<Value> operands) {
    if (own && operands.size() == 1 && !keepsSubnormals(op->getParentOp()))
      if (Value result = own(op, operands[0]))
        return result;
    return maps.emit(op, operands);
  });
}

static Real emitRoundEven(Real x) {
  // From here on floats are whole, so adding it rounds.
  const Real big = x.number(std::ldexp(1, x.getPrecision() - 1));
  const Real size = x.apply<math::AbsFOp>();
  const Real rounded = (size + big - big).apply<math::CopySignOp>(x);
  return rounded.when(size < big, x);
}

static Real emitFloor(Real x) {
  const Real nearest = emitRoundEven(x), lower = nearest - 1;
  return lower.when(x < nearest, nearest);
}

static Real emitCeil(Real x) { return -emitFloor(-x); }

/// Not every target has an instruction for these, and LLVM would call libm.
template <typename Op, Real (*Function)(Real)>
static LogicalResult expandRounding(Op op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, Value(Function({b, op.getOperand()})));
  return success();
}

static LogicalResult relaxFma(math::FmaOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<vector::FMAOp>(op, op.getA(), op.getB(),
                                             op.getC());
  return success();
}

LogicalResult expandMathFunctions(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateMathPolynomialApproximationPatterns(patterns,
                                              [](StringRef) { return true; });
  patterns.add(expandRounding<math::RoundEvenOp, emitRoundEven>);
  patterns.add(expandRounding<math::FloorOp, emitFloor>);
  patterns.add(expandRounding<math::CeilOp, emitCeil>);
  patterns.add(relaxFma);

  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_nonnull<math::MathDialect>(op->getDialect()))
      ops.push_back(op);
  });
  return applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
          .enableFolding(false));
}

} // namespace rnnc
