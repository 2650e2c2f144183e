// Emits the integer arithmetic of `codegen/schedule/FixedPoint.h`, on 32-bit
// scalars.

#include "codegen/cpu/Tile.h"

#include "codegen/emit/Tables.h"
#include "codegen/schedule/FixedPoint.h"
#include "runtime/rnnc_runtime.h"

#include "mlir/IR/Matchers.h"

namespace rnnc {

constexpr int64_t kFixedOne = 1 << kFractionBits;

/// `x` with its sign changed where `sign` is -1.
static Integer flipSign(Integer x, Integer sign) { return (x ^ sign) - sign; }

/// A real branch, since these cores have no conditional move.
static Integer chooseWord(Emitter &e, Value condition,
                          function_ref<Value()> then,
                          function_ref<Value()> otherwise) {
  return {e, e.choose(condition, e.getI32Type(), then, otherwise)};
}

static void failOutOfRange(Emitter &e, Value condition) {
  e.branch(condition, [&] { e.fail(RNNC_ERROR_RANGE); });
}

static Integer toFixed(Emitter &e, Value vector, int64_t limitBits,
                       bool saturates) {
  const Integer bits = e.toBits(getLane(e, vector));
  const Integer exponent = (bits << 1) >> 24;
  auto shiftDown = [&] {
    const Integer mantissa = (bits << 8) | INT32_MIN;
    const Integer shift = bits.number(127 + 31 - kFractionBits) - exponent;
    return chooseWord(
        e, shift.is(Cmp::ult, 32), [&] { return mantissa >> shift; },
        [&] { return bits.number(0); });
  };
  auto overflow = [&] {
    if (saturates)
      failOutOfRange(e, exponent.is(Cmp::eq, 255));
    else
      e.fail(RNNC_ERROR_RANGE);
    return bits.number(kFixedOne << limitBits);
  };
  const Integer size = chooseWord(e, exponent.is(Cmp::ult, 127 + limitBits),
                                  shiftDown, overflow);
  return flipSign(size, bits.shiftSigned(31));
}

static Value fromFixed(Emitter &e, Integer x) {
  Integer size = flipSign(x, x.shiftSigned(31));
  // The leading bit goes to the top, and from there into the exponent.
  Integer exponent = x.number(127 + 31 - kFractionBits - 1);
  for (int64_t shift : {16, 8, 4, 2, 1}) {
    const Integer isShort = (size >> (32 - shift)).is(Cmp::eq, 0);
    size = isShort.select(size << shift, size);
    exponent = isShort.select(exponent - shift, exponent);
  }
  Integer bits = (exponent << 23) + (size >> 8);
  bits = bits | (x & INT32_MIN);
  return splat(e, e.toFloats(x.is(Cmp::eq, 0).select(x.number(0), bits)));
}

/// `fraction` lies between -1 and 1.
static Integer multiplyFixed(Integer x, Integer fraction) {
  const Integer high = x.shiftSigned(16) * fraction;
  const Integer low = ((x & 0xffff) >> 1) * fraction;
  // Rounding to nearest keeps a state from drifting.
  return high + (low.shiftSigned(14) + 1).shiftSigned(1);
}

static Integer scaleToFixed(Emitter &e, Value integers, Value unitScale,
                            Value rowScale, bool saturates) {
  const Integer unit = e.toBits(getLane(e, unitScale));
  const Integer mantissa = ((unit << 8) | INT32_MIN) >> 16;
  Integer x(e, getLane(e, integers));
  x = x.shiftSigned(16) * mantissa + (((x & 0xffff) * mantissa) >> 16);
  const Integer rowExponent = e.toBits(getLane(e, rowScale)) >> 23;
  const Integer shift =
      x.number(2 * 127 - 1 - kFractionBits) - rowExponent - (unit >> 23);

  // From this shift on, no product can reach the limit. A row that holds a NaN
  // has the largest exponent, and so never gets there.
  constexpr int64_t kSafeShift = 31 - kFractionBits - kTermBits;
  const int64_t limitBits =
      kFractionBits + (saturates ? kInputBits : kTermBits);
  auto saturate = [&] {
    const Integer up = (x.number(0) - shift).max(0).min(limitBits);
    const Integer down = shift.max(0).min(31);
    const Integer limit = x.number(1 << limitBits) >> up;
    const Integer sign = x.shiftSigned(31), size = flipSign(x, sign) >> down;
    const Integer isNan = rowExponent.is(Cmp::eq, 255);
    failOutOfRange(e, saturates ? isNan : isNan | size.is(Cmp::uge, limit));
    return flipSign(size.apply<arith::MinUIOp>(limit) << up, sign);
  };
  return chooseWord(
      e, (shift - kSafeShift).is(Cmp::ult, 32 - kSafeShift),
      [&] { return x.shiftSigned(shift); }, saturate);
}

/// tanh(x / 2^halvings), by a straight line between two entries of the table.
static Integer emitFixedTanh(Emitter &e, Integer x, int64_t halvings) {
  const int64_t between = kFractionBits - kFixedTanhStepBits + halvings;
  const Integer sign = x.shiftSigned(31), size = flipSign(x, sign);
  const Integer index = size >> between;
  auto interpolate = [&] {
    Type entry = e.getI16Type();
    Value at = e.advance(getAddressOf(e, MathTable::FixedTanh), entry, index);
    auto read = [&](int64_t offset) {
      return e.widen(e.loadFrom(e.advance(at, entry, offset), entry),
                     e.getI32Type());
    };
    const Integer below = read(0);
    const Integer rest = (size << (32 - between)) >> (32 - between);
    return below + (((read(1) - below) * rest) >> between);
  };
  return flipSign(chooseWord(e, index.is(Cmp::ult, kFixedTanhEntries - 1),
                             interpolate, [&] { return x.number(kFixedOne); }),
                  sign);
}

/// A sum's signal is its initial value, or after a bias, its first term.
static bool startsWithSignal(const Kernel::Sum &sum) {
  return sum.init && sum.init.buffer->kind != Buffer::Kind::Constant;
}

Value Tile::startFixedSum(const Kernel::Sum &sum, Value init) const {
  const bool isSignal = kernel.saturates[sum.value] && startsWithSignal(sum);
  return toFixed(e, init, isSignal ? kInputBits : kTermBits, isSignal);
}

Value Tile::addToFixedSum(const Kernel::Sum &sum, const Ref &lhs, Value total,
                          Value integers, Value unitScale,
                          Value rowScale) const {
  const bool isSignal = kernel.saturates[sum.value] && !startsWithSignal(sum) &&
                        lhs.buffer == sum.terms[0].lhs.buffer;
  const Integer term = scaleToFixed(e, integers, unitScale, rowScale, isSignal);
  return total ? Integer(e, total) + term : term;
}

void Tile::emitFixedMaps(MutableArrayRef<Value> values) const {
  SmallVector<Value> fixed(values);
  for (const Kernel::Transfer &input : kernel.inputs)
    fixed[input.value] = toFixed(e, values[input.value], kInputBits,
                                 kernel.saturates[input.value]);

  const Fractions fractions = findFractions(kernel);
  auto apply = [&](Operation *op, ArrayRef<Value> operands) {
    if (APFloat value(0.0F); matchPattern(op, m_ConstantFloat(&value)))
      return e.integer(std::lrint(value.convertToFloat() * kFixedOne),
                       e.getI32Type());
    const Integer x(e, operands.front()), y(e, operands.back());
    if (isa<math::TanhOp>(op))
      return emitFixedTanh(e, x, 0);
    if (isa<SigmoidOp>(op))
      return (emitFixedTanh(e, x, 1) + kFixedOne) >> 1;
    if (isa<arith::MulFOp>(op))
      return fractions.at(op) == 1 ? multiplyFixed(x, y) : multiplyFixed(y, x);
    return isa<arith::AddFOp>(op) ? x + y : x - y;
  };
  kernel.evaluateMaps<Value>(fixed, apply);
  for (const Kernel::Transfer &output : kernel.outputs)
    if (Value bits = std::exchange(fixed[output.value], Value()))
      values[output.value] = fromFixed(e, {e, bits});
}

} // namespace rnnc
