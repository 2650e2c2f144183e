#include "ir/eval/SymbolicScalar.h"

#include "ir/eval/HostScalar.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

namespace rnnc {

using Number = SymbolicScalar;

/// A float counts as known only if it is a small multiple of 1/256.
constexpr int64_t kFinestFraction = 256;
/// A formula that overflows even for axes this short does not compute a shape.
constexpr double kSmallAxis = 64;

static Number fraction(const Extent &numerator, const Extent &denominator) {
  if (std::optional<Extent> whole = numerator.exactDiv(denominator))
    return {*whole};
  return {numerator, denominator};
}

Number SymbolicScalar::fromElement(Element element, Type type) {
  if (isa<IntegerType>(type))
    return {element.integer};
  const double scaled = element.real * kFinestFraction;
  if (scaled != std::floor(scaled) || std::abs(element.real) > (1 << 24) ||
      (scaled == 0 && std::signbit(scaled)))
    return unknown();
  return fraction(static_cast<int64_t>(scaled), kFinestFraction);
}

/// Whether a float holds the number without rounding.
static bool isExact(const Number &x) {
  return x.isKnown() && llvm::isPowerOf2_64(x.denominator.staticOr(0));
}

/// Whether a float is so large that a sum with it would be rounded.
static bool swamps(const Number &x) {
  return std::abs(x.numerator.staticOr(0)) / x.denominator.staticOr(1) >
         1 << 20;
}

/// A bound on the size of an extent in which no symbol exceeds `most`.
static double boundSize(const Extent &x, double most) {
  double sum = std::abs(static_cast<double>(x.getConstantTerm()));
  for (const Extent::Term &term : x.getTerms()) {
    double size = std::abs(static_cast<double>(term.coefficient));
    for (const auto &atom : term.factors)
      size *= atom->kind == Extent::Atom::Kind::Symbol
                  ? most
                  : std::max(boundSize(atom->lhs, most),
                             boundSize(atom->rhs, most));
    sum += size;
  }
  return sum;
}

/// Whether an extent is of the kind that shapes are made of, which models keep
/// in an int32, and not, say, a hash of one.
static bool isShapeLike(const Extent &x) {
  return boundSize(x, kSmallAxis) < INT32_MAX;
}

static bool isInt32Limit(double x) { return x == INT32_MAX || x == 0x1p31; }

/// Whether the size of a symbolic extent stays below `limit`. Exporters write
/// the limits of int32 and int64 for "no bound".
static bool staysBelow(const Extent &x, double limit) {
  return limit >= 0x1p62 || (isInt32Limit(limit) && isShapeLike(x)) ||
         boundSize(x, kMaxExtent) < limit;
}

/// Like `provablyAtMost`, and knows how large a symbolic value can be.
static bool isLess(const Extent &x, const Extent &y) {
  if (x.isInvalid() || y.isInvalid())
    return false;
  if (x.isStatic() && y.isStatic())
    return x.getStatic() < y.getStatic();
  return staysBelow(y, -static_cast<double>(x.staticOr(0))) ||
         staysBelow(x, static_cast<double>(y.staticOr(0))) ||
         provablyAtMost(x + 1, y);
}

static std::optional<bool> compare(arith::CmpIPredicate predicate,
                                   const Extent &x, const Extent &y) {
  using Predicate = arith::CmpIPredicate;
  auto holdsAt = [&](int64_t difference) {
    return arith::applyCmpPredicate(predicate, APInt(64, 1 + difference),
                                    APInt(64, 1));
  };
  if (predicate >= Predicate::ult &&
      !(provablyAtMost(0, x) && provablyAtMost(0, y)))
    return std::nullopt;
  if (x == y)
    return holdsAt(0);
  if (isLess(x, y) || (provablyAtMost(x, y) && holdsAt(-1) == holdsAt(0)))
    return holdsAt(-1);
  if (isLess(y, x) || (provablyAtMost(y, x) && holdsAt(1) == holdsAt(0)))
    return holdsAt(1);
  return std::nullopt;
}

/// The signed integer predicate that means the same where there is no NaN.
static std::optional<arith::CmpIPredicate> getPredicate(Operation *op) {
  if (auto integers = dyn_cast<arith::CmpIOp>(op))
    return integers.getPredicate();
  const StringRef name =
      stringifyEnum(cast<arith::CmpFOp>(op).getPredicate()).drop_front();
  if (std::optional<arith::CmpIPredicate> equality =
          arith::symbolizeCmpIPredicate(name))
    return equality;
  return arith::symbolizeCmpIPredicate(("s" + name).str());
}

static Extent combine(Combiner combiner, const Extent &x, const Extent &y) {
  if (combiner == Combiner::Add)
    return x + y;
  if (combiner == Combiner::Mul)
    return x * y;
  if (isLess(x, y) || isLess(y, x))
    return isLess(x, y) == (combiner == Combiner::Min) ? x : y;
  return combiner == Combiner::Min ? Extent::min(x, y) : Extent::max(x, y);
}

/// Division by a positive divisor that rounds towards zero.
static Extent truncate(const Extent &x, const Extent &divisor) {
  if (std::optional<Extent> exact = x.exactDiv(divisor))
    return *exact;
  return Extent::max(x, 0).floorDiv(divisor) -
         Extent::max(-x, 0).floorDiv(divisor);
}

static Number runUnary(Operation *op, const Number &x) {
  const auto &[top, bottom] = x;
  // Narrower types could wrap around or round.
  if (op->getResult(0).getType().getIntOrFloatBitWidth() < 32)
    return Number::unknown();
  if (isa<arith::ExtSIOp, arith::TruncIOp, arith::SIToFPOp, arith::ExtFOp,
          arith::TruncFOp>(op) ||
      (isa<arith::ExtUIOp, arith::UIToFPOp>(op) && provablyAtMost(0, top)))
    return x;
  if (isa<arith::NegFOp>(op))
    return {-top, bottom};
  if (isa<math::AbsIOp, math::AbsFOp>(op))
    return {Extent::max(top, -top), bottom};
  if (isa<math::FloorOp>(op))
    return {top.floorDiv(bottom)};
  if (isa<math::CeilOp>(op))
    return {top.ceilDiv(bottom)};
  if (isa<arith::FPToSIOp>(op))
    return {truncate(top, bottom)};
  return Number::unknown();
}

static Number runDivision(Operation *op, const Extent &x, const Extent &y) {
  if (isa<arith::DivUIOp>(op) &&
      !(provablyAtMost(0, x) && provablyAtMost(0, y)))
    return Number::unknown();
  const int64_t sign = provablyAtMost(1, y) ? 1 : -1;
  const Extent top = x * sign, bottom = y * sign;
  if (!provablyAtMost(1, bottom))
    return Number::unknown();
  if (isa<arith::DivFOp>(op))
    return fraction(top, bottom);
  if (isa<arith::DivSIOp, arith::DivUIOp>(op))
    return {truncate(top, bottom)};
  if (isa<arith::FloorDivSIOp>(op))
    return {top.floorDiv(bottom)};
  return Number::unknown();
}

static Number runBinary(Operation *op, const Number &x, const Number &y) {
  // Both over one denominator.
  const Extent a = x.numerator * y.denominator, b = y.numerator * x.denominator;
  const Extent bottom = x.denominator * y.denominator;
  // A rounded quotient may still be shifted by an integer before its floor.
  const bool exact = isExact(x) && isExact(y);
  if (isa<arith::AddFOp, arith::SubFOp>(op) && (swamps(x) || swamps(y)))
    return Number::unknown();
  if (isa<arith::AddIOp, arith::AddFOp, arith::SubIOp, arith::SubFOp>(op) &&
      (exact || x.isInteger() || y.isInteger()))
    return fraction(isa<arith::AddIOp, arith::AddFOp>(op) ? a + b : a - b,
                    bottom);
  if (!exact)
    return Number::unknown();
  if (isa<arith::MulIOp, arith::MulFOp>(op))
    return fraction(x.numerator * y.numerator, bottom);
  if (isa<arith::MaxSIOp, arith::MaximumFOp>(op))
    return fraction(combine(Combiner::Max, a, b), bottom);
  if (isa<arith::MinSIOp, arith::MinimumFOp>(op))
    return fraction(combine(Combiner::Min, a, b), bottom);
  if (!isa<arith::CmpIOp, arith::CmpFOp>(op))
    return runDivision(op, a, b);
  const std::optional<arith::CmpIPredicate> predicate = getPredicate(op);
  const std::optional<bool> holds =
      predicate ? compare(*predicate, a, b) : std::nullopt;
  return holds ? Number{*holds ? -1 : 0} : Number::unknown();
}

/// Runs an operation as the compiled code would, if its operands are static.
static std::optional<Number> runStatic(Operation *op,
                                       ArrayRef<Number> operands) {
  std::array<Element, 3> elements{};
  for (auto [element, number, type] :
       llvm::zip(elements, operands, op->getOperandTypes())) {
    if (!isExact(number) || !number.numerator.isStatic())
      return std::nullopt;
    element = Element::fromInteger(number.numerator.getStatic());
    if (isa<FloatType>(type))
      element = Element::fromReal(
          static_cast<double>(element.integer) /
          static_cast<double>(number.denominator.getStatic()));
  }
  const ScalarFunction function = getScalarFunction(op, Precision::Native);
  if (!function)
    return Number::unknown();
  return Number::fromElement(function(elements[0], elements[1], elements[2]),
                             op->getResult(0).getType());
}

/// Whether this is the range check of a cast to an integer, `x < 2^31` or the
/// like, and provably passes. Its limit is too large to be held as a fraction.
static bool passesRangeCheck(Operation *op, ArrayRef<Number> operands) {
  auto compare = dyn_cast<arith::CmpFOp>(op);
  APFloat limit(0.0F);
  return compare && compare.getPredicate() == arith::CmpFPredicate::OLT &&
         operands[0].isKnown() &&
         matchPattern(compare.getRhs(), m_ConstantFloat(&limit)) &&
         limit.convertToDouble() > kMaxExtent &&
         staysBelow(operands[0].numerator, limit.convertToDouble());
}

static Number runScalar(Operation *op, ArrayRef<Number> operands) {
  if (passesRangeCheck(op, operands))
    return {-1};
  if (isa<arith::SelectOp>(op)) {
    if (operands[0].isStaticInteger())
      return operands[operands[0].numerator != 0 ? 1 : 2];
    return operands[1].isInteger() && operands[2].isInteger() &&
                   operands[1].numerator == operands[2].numerator
               ? operands[1]
               : Number::unknown();
  }
  if (std::optional<Number> result = runStatic(op, operands))
    return *result;
  // One side may settle a conjunction or a disjunction.
  if (isa<arith::AndIOp, arith::OrIOp>(op))
    for (const Number &operand : operands)
      if (operand.isInteger() &&
          operand.numerator == (isa<arith::AndIOp>(op) ? 0 : -1))
        return operand;
  if (!llvm::all_of(operands, std::mem_fn(&Number::isKnown)))
    return Number::unknown();
  if (operands.size() == 2)
    return runBinary(op, operands[0], operands[1]);
  return runUnary(op, operands[0]);
}

static Number storeInInt32(const Number &x, Shape *unwrapped) {
  if (boundSize(x.numerator, kMaxExtent) < INT32_MAX)
    return x;
  if (!unwrapped || !isShapeLike(x.numerator))
    return Number::unknown();
  unwrapped->push_back(x.numerator);
  return x;
}

Number storeSymbolic(const Number &number, Type type, Shape *unwrapped) {
  const Extent &top = number.numerator;
  if (!number.isKnown())
    return number;
  if (isa<FloatType>(type))
    return unwrapped || (top.isStatic() && number.denominator.isStatic())
               ? number
               : Number::unknown();
  if (top.isStatic())
    return {llvm::SignExtend64(top.getStatic(), type.getIntOrFloatBitWidth())};
  if (type.isInteger(32))
    return storeInInt32(number, unwrapped);
  const double size = unwrapped
                          ? boundSize(top - top.getConstantTerm(), kSmallAxis)
                          : boundSize(top, kMaxExtent);
  return type.isInteger(64) && size < 0x1p63 ? number : Number::unknown();
}

/// `staysBelow` assumes that an extent is below INT32_MAX, even in an int64. So
/// where numbers are compared with that limit, this treats them as int32s,
/// which records the assumption or makes them unknown.
static void checkAgainstInt32Limits(MutableArrayRef<Number> numbers,
                                    Shape *unwrapped) {
  if (llvm::none_of(numbers, [](const Number &x) {
        return isInt32Limit(
            std::abs(static_cast<double>(x.numerator.staticOr(0))));
      }))
    return;
  for (Number &number : numbers)
    if (!number.numerator.isStatic())
      number = storeInInt32(number, unwrapped);
}

Number runSymbolic(MapOp map, ArrayRef<Number> arguments, Shape *unwrapped) {
  llvm::SmallDenseMap<Value, Number, 16> numbers;
  for (auto [argument, number] :
       llvm::zip(map.getBody()->getArguments(), arguments))
    numbers[argument] = number;
  for (Operation &op : map.getBody()->without_terminator()) {
    SmallVector<Number, 3> operands = llvm::map_to_vector<3>(
        op.getOperands(), [&](Value value) { return numbers[value]; });
    if (isa<arith::CmpIOp, arith::MinSIOp, arith::MaxSIOp>(op))
      checkAgainstInt32Limits(operands, unwrapped);
    const Value result = op.getResult(0);
    numbers[result] =
        storeSymbolic(runScalar(&op, operands), result.getType(), unwrapped);
  }
  return numbers[map.getYielded()];
}

Number combineSymbolic(ReduceOp reduce, ArrayRef<Number> numbers,
                       Shape *unwrapped) {
  SmallVector<Number> terms(numbers);
  checkAgainstInt32Limits(terms, unwrapped);
  if (terms.empty() || !llvm::all_of(terms, std::mem_fn(&Number::isInteger)))
    return Number::unknown();
  Extent total = terms[0].numerator;
  for (const Number &number : llvm::drop_begin(terms))
    total = combine(reduce.getCombiner(), total, number.numerator);
  return storeSymbolic({total}, elementTypeOf(reduce), unwrapped);
}

} // namespace rnnc
