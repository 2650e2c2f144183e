// Turns a row of floats or bytes into the integers that int8 weights multiply.

#include "codegen/cpu/CpuEmitter.h"

#include "passes/Rounding.h"

#include <cmath>

namespace rnnc {

/// A row whose largest magnitude is below 2^-100 is scaled as if it were that,
/// so that its scale and the inverse are both normal numbers.
constexpr int64_t kLeastMagnitudeBits = (127 - 100) << 23;

/// A row gets low bytes if its largest magnitude is more than this many times
/// its root mean square. Up to there, rounding it to 8 bits costs about as much
/// as rounding a row of trained weights does.
constexpr double kMostCrest = 5;

/// Beside this, the low bits of a float are the nearest integer.
constexpr double kRounder = 0x1.8p23;

/// A loop's body handles this many vectors.
constexpr int64_t kVectorsPerTurn = 4;

namespace {
struct RowQuantizer {
  using Visitor =
      function_ref<void(const Extent &at, int64_t count, Value &carried)>;
  void forEachVector(Value &carried, Visitor visit);
  Real load(const Extent &at, int64_t count);
  Value words(int64_t value) {
    return e.broadcast(e.getI32IntegerAttr(value), width);
  }
  Value findLargestBits();
  void pad(int64_t part);
  void store(int64_t part, const Extent &at, int64_t count, Value integers);
  void storeRow(function_ref<Integer(Real)> round);
  void storeBothBytes(Real factor);
  void storeBytesIfUneven(Real factor, Real scale);
  void copyBytes();
  void storePairs(function_ref<Integer(Real)> round);
  void scaleByFloat(Real largest);
  void scaleByShift(Value largest);

  Emitter &e;
  const Quantize &row;
  const int64_t width = e.target.lanes;
  const DotShape &dot = row.dot;
  const int64_t elements = llvm::divideCeilSigned(row.count, dot.depth);
  const Type operand = e.getIntegerType(dot.operandBits);
};
} // namespace

void RowQuantizer::forEachVector(Value &carried, Visitor visit) {
  const int64_t turn = width * kVectorsPerTurn;
  const int64_t whole = row.count / turn * turn;
  e.loop(0, whole, turn, carried,
         [&](const Extent &start, MutableArrayRef<Value> values) {
           for (int64_t at = 0; at < turn; at += width)
             visit(start + at, width, values[0]);
         });
  for (int64_t at = whole; at < row.count; at += width)
    visit(at, std::min(width, row.count - at), carried);
}

/// Some floats of the row, each halved as often as its column was doubled.
Real RowQuantizer::load(const Extent &at, int64_t count) {
  auto read = [&](const Ref &ref) {
    return e.load(ref.at(at), {width, count, ref.layout.strides[0]});
  };
  const Real x(e, read(row.source));
  if (!row.shifts)
    return x;
  const Integer shift = e.widen(read(row.shifts), e.getI32Type()) << 23;
  if (e.target.hasFloatUnit)
    return x * e.toFloats(shift.number(kVoidShift << 23) - shift);

  // The exponent falls by the shift, but not below 0, and a NaN keeps its own.
  const Integer bits = e.toBits(x), exponent = bits & (255 << 23);
  const Integer lowered = bits - shift.apply<arith::MinUIOp>(exponent);
  return e.toFloats(exponent.is(Cmp::eq, 255 << 23).select(bits, lowered));
}

/// Magnitudes order as their bits do, and a NaN comes out on top, so that it
/// reaches every sum through the scale.
Value RowQuantizer::findLargestBits() {
  Value largest = words(kLeastMagnitudeBits);
  forEachVector(largest, [&](const Extent &at, int64_t count, Value &most) {
    most = Integer(e, most).max(e.toBits(load(at, count)) & INT32_MAX);
  });
  return vector::ReductionOp::create(e, vector::CombiningKind::MAXSI, largest);
}

/// Part 0 is the row itself, and part 1 its low bytes.
void RowQuantizer::pad(int64_t part) {
  if (row.count % dot.depth)
    e.storeScalar(row.target.at((part + 1) * elements - 1),
                  e.integer(0, row.target.buffer->element));
}

void RowQuantizer::store(int64_t part, const Extent &at, int64_t count,
                         Value integers) {
  integers = e.resize(integers, operand);
  if (count != width)
    integers = takeLanes(e, integers, 0, count);
  Value first = e.getAddress(row.target.at(part * elements));
  const int64_t fixed = at.getConstantTerm();
  e.storeTo(
      e.advance(e.advance(first, operand, e.emit(at - fixed)), operand, fixed),
      integers);
}

void RowQuantizer::storeRow(function_ref<Integer(Real)> round) {
  pad(0);
  Value unused = words(0);
  forEachVector(unused, [&](const Extent &at, int64_t count, Value &) {
    store(0, at, count, round(load(at, count)));
  });
}

void RowQuantizer::storeBothBytes(Real factor) {
  const Real fine = factor * 256;
  Value unused = words(0);
  forEachVector(unused, [&](const Extent &at, int64_t count, Value &) {
    const Integer both = e.toBits(load(at, count) * fine + kRounder);
    // A signed low byte takes its half of a unit back.
    store(0, at, count,
          (both + (dot.hasUnsignedOperands ? 128 << 8 : 128)) >> 8);
    store(1, at, count, both);
  });
}

/// The products can start on the first guess, which is seldom taken back.
void RowQuantizer::storeBytesIfUneven(Real factor, Real scale) {
  const int64_t zero = dot.hasUnsignedOperands ? 128 : 0;
  Value squares = factor.number(0);
  forEachVector(squares, [&](const Extent &at, int64_t count, Value &sum) {
    Real x = load(at, count) * factor;
    store(0, at, count, e.toBits(x + (kRounder + zero)));
    store(1, at, count, words(0));
    // A lone float is loaded into every lane.
    if (count == 1)
      x = x * std::sqrt(1.0 / width);
    sum = e.multiplyAdd(x, x, sum);
  });
  e.storeScalar(row.scale, scale);

  const Real energy(
      e, vector::ReductionOp::create(e, vector::CombiningKind::ADD, squares,
                                     arith::FastMathFlags::reassoc));
  const double least = row.limit / kMostCrest;
  const Integer isUneven(e, energy < row.count * least * least);
  e.branch(isUneven & (energy > 0), [&] {
    e.storeScalar(row.scale, -scale);
    storeBothBytes(-factor);
  });
}

void RowQuantizer::copyBytes() {
  pad(0);
  Value unused = words(0);
  forEachVector(unused, [&](const Extent &at, int64_t count, Value &) {
    const Integer bytes(e,
                        e.load(row.source.at(at),
                               {width, count, row.source.layout.strides[0]}));
    store(0, at, count, dot.hasUnsignedOperands ? bytes ^ INT8_MIN : bytes);
  });
}

/// See `DotShape::pairsWeights`. Of four weights, the first and third are one
/// pair, and the second and fourth the other.
void RowQuantizer::storePairs(function_ref<Integer(Real)> round) {
  auto storeFour = [&](const Extent &at, int64_t count) {
    SmallVector<Integer, 4> x(4, {e, words(0)});
    for (int64_t index = 0; index < count; ++index)
      x[index] = round(load(at * 4 + index, 1));
    Value first = e.getAddress(row.target.at(at));
    for (int64_t index = 0; index < 4; ++index) {
      Value value = index < 2 ? (x[index] << 8) - x[index + 2] : x[index];
      Value address = e.advance(first, operand, index);
      e.storeTo(address, e.resize(value, operand));
    }
  };
  e.loop(0, row.count / 4, 1, [&](const Extent &at) { storeFour(at, 4); });
  if (row.count % 4)
    storeFour(row.count / 4, row.count % 4);
}

void RowQuantizer::scaleByFloat(Real largest) {
  const Real scale =
      largest * ((dot.pairsWeights ? 1.0 / 256 : 1.0) / row.limit);
  const Real factor(e, splat(e, largest.number(row.limit) / largest, width));
  if (row.lowBytes != LowBytes::Never) {
    pad(0);
    pad(1);
  }
  if (row.lowBytes == LowBytes::IfUneven)
    return storeBytesIfUneven(factor, scale);
  e.storeScalar(row.scale, scale);
  if (row.lowBytes == LowBytes::Always)
    return storeBothBytes(factor);
  auto round = [&](Real x) { return e.toBits(x * factor + kRounder); };
  dot.pairsWeights ? storePairs(round) : storeRow(round);
}

/// Without a float unit the scale is a power of two, and mantissas are shifted.
void RowQuantizer::scaleByShift(Value largest) {
  // The largest magnitude becomes at most 2^bits.
  const int64_t bits = llvm::Log2_64(row.limit);
  const Integer top = Integer(e, splat(e, largest, width)) >> 23;
  Value scale = (top - (bits - 1)) << 23, nan = words(0x7fc00000);
  e.store(row.scale, {}, top.is(Cmp::eq, 255).select(nan, scale));

  const Integer lastShift = top + (31 - bits);
  storeRow([&](Real real) {
    const Integer x = e.toBits(real), exponent = (x << 1) >> 24;
    const Integer mantissa = (x << 8) | INT32_MIN;
    const Integer shift = (lastShift - exponent).apply<arith::MinUIOp>(31);
    const Integer halves = mantissa >> shift;
    // A mantissa shifted by 31 leaves the 1 that would round a zero up.
    const Integer size = (halves + ((shift - 31) >> 31)) >> 1;
    const Integer sign = x.shiftSigned(31);
    return (size ^ sign) - sign;
  });
}

void emitQuantize(Emitter &e, const Quantize &row) {
  RowQuantizer quantizer{e, row};
  if (!row.scale)
    return quantizer.copyBytes();
  Value largest = quantizer.findLargestBits();
  if (e.target.hasFloatUnit)
    quantizer.scaleByFloat(e.toFloats(largest));
  else
    quantizer.scaleByShift(largest);
}

} // namespace rnnc
