#include "codegen/emit/VectorMath.h"

#include "codegen/emit/Gates.h"
#include "codegen/emit/PreciseMath.h"
#include "codegen/emit/Tables.h"
#include "ir/dialect/Scalar.h"
#include "ir/dialect/Subnormals.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace rnnc {

using arith::CmpFPredicate;
using arith::CmpIPredicate;

/// tanh(x) = x * P(x^2) / Q(x^2) within 4e-7 of its value, and exactly 1 at the
/// limit. Highest power first; tools/fit/tanh.py derives them.
constexpr std::array kTanhP = {0.0177293494F, 25.8491516F, 4249.03223F,
                               160468.375F, 1194661.5F};
constexpr std::array kTanhQ = {1.0F, 404.564423F, 31190.5645F, 558688.812F,
                               1194661.5F};
constexpr float kTanhLimit = 8.04263306F;

namespace {
/// Functions of vectors of one width.
class VectorMath {
public:
  VectorMath(ImplicitLocOpBuilder &b, Type vector)
      : b(b), type(cast<VectorType>(vector)) {}

  Value scaledTanh(Value x, float scale);

  Value reduceAngle(Value x);
  Value fromHalf(Value bits);
  Value toHalf(Value x);

private:
  Value polynomial(Value x, ArrayRef<float> coefficients) {
    return emitPolynomial({b, x}, llvm::to_vector_of<double>(coefficients));
  }

  template <typename Op, typename... Args> Value make(Args... args) {
    return Op::create(b, args...);
  }
  Type of(Type element) { return type.clone(element); }
  Value splat(TypedAttr scalar) {
    return make<arith::ConstantOp>(DenseElementsAttr::get(
        type.clone(scalar.getType()), Attribute(scalar)));
  }
  Value real(double value) {
    return splat(b.getFloatAttr(b.getF32Type(), value));
  }
  Value word(uint32_t value) { return splat(b.getI32IntegerAttr(value)); }
  Value add(Value x, Value y) { return make<arith::AddFOp>(x, y); }
  Value mul(Value x, Value y) { return make<arith::MulFOp>(x, y); }
  Value test(Value x, CmpFPredicate predicate, Value y) {
    return make<arith::CmpFOp>(predicate, x, y);
  }
  Value isBelow(Value x, uint32_t bound) {
    return make<arith::CmpIOp>(CmpIPredicate::ult, x, word(bound));
  }
  Value select(Value condition, Value then, Value otherwise) {
    return make<arith::SelectOp>(condition, then, otherwise);
  }
  Value toBits(Value x) {
    return make<arith::BitcastOp>(of(b.getI32Type()), x);
  }

  ImplicitLocOpBuilder &b;
  VectorType type;
};
} // namespace

/// tanh(x / scale) / scale, for a power of two, which the coefficients absorb
/// without rounding.
Value VectorMath::scaledTanh(Value x, float scale) {
  auto p = kTanhP, q = kTanhQ;
  float factor = 1;
  for (size_t index = 0; index < p.size(); ++index, factor *= scale * scale) {
    p[index] *= factor / (scale * scale);
    q[index] *= factor;
  }
  Value low = real(-kTanhLimit * scale);
  x = buildClamp(b, x, low, real(kTanhLimit * scale));
  Value square = mul(x, x);
  Value above = mul(x, polynomial(square, p));
  return make<arith::DivFOp>(above, polynomial(square, q));
}

/// Takes whole turns off in double precision, which the polynomials do not.
Value VectorMath::reduceAngle(Value x) {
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
  auto wide = [&](double value) { return splat(b.getF64FloatAttr(value)); };

  Value size = make<math::AbsFOp>(x);
  Value high = wide(kRanges[0].high), low = wide(kRanges[0].low);
  for (const Range &range : ArrayRef(kRanges).drop_front()) {
    Value isReached = test(size, CmpFPredicate::OGE, real(range.from));
    high = select(isReached, wide(range.high), high);
    low = select(isReached, wide(range.low), low);
  }
  Value angle = make<arith::ExtFOp>(of(b.getF64Type()), x);
  high = mul(angle, high);
  low = mul(angle, low);
  Value turns = add(add(high, low), wide(kRounder));
  turns = add(turns, wide(-kRounder));
  Value rest = add(make<arith::SubFOp>(high, turns), low);
  return make<arith::TruncFOp>(Type(type),
                               mul(rest, wide(2 * llvm::numbers::pi)));
}

Value VectorMath::fromHalf(Value bits) {
  bits = make<arith::ExtUIOp>(of(b.getI32Type()), bits);
  Value size = make<arith::AndIOp>(bits, word(0x7fff));
  Value sign = make<arith::XOrIOp>(bits, size);
  Value normalBias = word(112U << 23), specialBias = word(224U << 23);
  Value bias = select(isBelow(size, 0x7c00), normalBias, specialBias);
  Value normal = make<arith::AddIOp>(make<arith::ShLIOp>(size, word(13)), bias);
  Value tiny = make<arith::SIToFPOp>(of(b.getF32Type()), size);
  tiny = toBits(mul(tiny, real(0x1p-24)));
  Value result = select(isBelow(size, 0x400), tiny, normal);
  result = make<arith::OrIOp>(result, make<arith::ShLIOp>(sign, word(16)));
  return make<arith::BitcastOp>(of(b.getF32Type()), result);
}

Value VectorMath::toHalf(Value x) {
  Value magnitude = make<math::AbsFOp>(x), size = toBits(magnitude);
  Value sign = make<arith::XOrIOp>(toBits(x), size);

  // Change the exponent's bias, and round the 13 spare bits to even.
  Value odd = make<arith::ShRUIOp>(size, word(13));
  odd = make<arith::AndIOp>(odd, word(1));
  Value normal = make<arith::AddIOp>(size, word(0xfff - (112U << 23)));
  normal = make<arith::AddIOp>(normal, odd);
  normal = make<arith::ShRUIOp>(normal, word(13));
  // Beside 0.5, the last bit of a float is that of a subnormal half.
  Value tiny = toBits(add(magnitude, real(0.5)));
  tiny = make<arith::SubIOp>(tiny, word(126U << 23));

  Value infinity = word(0x7c00), nan = word(0x7e00);
  Value special = select(isBelow(size, 0x7f800001), infinity, nan);
  Value result = select(isBelow(size, 113U << 23), tiny, normal);
  result = select(isBelow(size, 143U << 23), result, special);
  result = make<arith::OrIOp>(result, make<arith::ShRUIOp>(sign, word(16)));
  return make<arith::TruncIOp>(of(b.getIntegerType(16)), result);
}

Value widenHalves(Emitter &e, Value bits) {
  auto type = cast<VectorType>(bits.getType());
  if (!e.target.convertsHalves)
    return VectorMath(e, type).fromHalf(bits);
  Value halves = arith::BitcastOp::create(e, type.clone(e.getF16Type()), bits);
  return arith::ExtFOp::create(e, Type(type.clone(e.getF32Type())), halves);
}

/// Accurate relative to its value, however small.
static Real emitSigmoid(Real x, bool keepsSubnormals) {
  const Real one = x.number(1);
  if (!keepsSubnormals)
    return one / ((-x).apply<math::ExpOp>() + one);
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

static Value emitScalarOp(Emitter &e, Operation *op, IRMapping &vectors,
                          int64_t width) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return e.broadcast(constant.getValue(), width);
  Value x = vectors.lookup(op->getOperand(0));
  if (isa<math::PowFOp>(op))
    return emitPow({e, x}, {e, vectors.lookup(op->getOperand(1))});
  if (op->getResult(0).getType().isF64())
    if (Value result = emitDoubleFunction(op, {e, x}))
      return result;
  const bool isExposed = keepsSubnormals(op->getParentOp());
  if (isa<math::ExpOp>(op) && isExposed)
    return emitExp({e, x});
  if (isa<math::LogOp>(op))
    return emitFloatLog({e, x});

  VectorMath math(e, x.getType());
  auto scaledTanh = [&](float scale) {
    return e.target.isMicrocontroller ? emitTanhFromTable(e, x, scale)
                                      : math.scaledTanh(x, scale);
  };
  if (isa<math::TanhOp>(op))
    return scaledTanh(1);
  if (auto sigmoid = dyn_cast<SigmoidOp>(op);
      sigmoid && (isExposed || !isGate(sigmoid)))
    return emitSigmoid({e, x}, isExposed);
  // This is accurate only absolutely, which is all that a gate needs.
  if (isa<SigmoidOp>(op)) {
    Value centred = scaledTanh(2);
    return arith::AddFOp::create(e, centred,
                                 e.broadcast(e.getF32FloatAttr(0.5), width));
  }
  if (isa<arith::ExtFOp>(op) && op->getOperand(0).getType().isF16())
    return widenHalves(e, x);
  if (isa<arith::TruncFOp>(op) && op->getResult(0).getType().isF16())
    return math.toHalf(x);

  if (isa<math::SinOp, math::CosOp>(op))
    x = math.reduceAngle(x);
  Operation *vector = e.clone(*op, vectors);
  vector->setLoc(e.getLoc());
  vector->setOperand(0, x);
  Value result = vector->getResult(0);
  result.setType(VectorType::get(width, e.getRegisterType(result.getType())));
  // Out of range these give any value, but must not give LLVM's poison.
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return LLVM::FreezeOp::create(e, result);
  return result;
}

Value emitMap(Emitter &e, MapOp map, ArrayRef<Value> operands,
              function_ref<Value(Operation *, Value)> own) {
  const int64_t width =
      cast<VectorType>(operands[0].getType()).getNumElements();
  IRMapping vectors;
  vectors.map(map.getBody()->getArguments(), operands);
  for (Operation &op : map.getBody()->without_terminator()) {
    Value result = own && op.getNumOperands() == 1 && !keepsSubnormals(map)
                       ? own(&op, vectors.lookup(op.getOperand(0)))
                       : Value();
    if (!result)
      result = emitScalarOp(e, &op, vectors, width);
    vectors.map(op.getResult(0), result);
  }
  return vectors.lookup(map.getYielded());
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
