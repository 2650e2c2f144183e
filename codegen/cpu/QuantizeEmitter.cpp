#include "codegen/cpu/QuantizeEmitter.h"

#include "codegen/target/MicroKernel.h"
#include "passes/Rounding.h"

namespace rnnc {

/// A row whose largest magnitude is below 2^-100 is scaled as if it were that,
/// so that its scale and the inverse are both normal numbers.
constexpr int64_t kLeastMagnitudeBits = (127 - 100) << 23;

/// A loop's body handles this many vectors.
constexpr int64_t kVectorsPerTurn = 4;

namespace {
class RowQuantizer {
public:
  RowQuantizer(Emitter &e, const Quantize &row)
      : e(e), row(row), width(e.target.lanes),
        operand(e.getIntegerType(getDotShape(e.target).operandBits)) {}

  void emit();

private:
  using Visitor =
      function_ref<void(const Extent &at, int64_t count, Value &carried)>;
  void forEachVector(Value &carried, Visitor visit);
  Value load(const Extent &at, int64_t count);
  Value words(int64_t value) {
    return e.broadcast(e.getI32IntegerAttr(value), width);
  }
  Value toBits(Value floats) {
    return arith::BitcastOp::create(e, VectorType::get(width, e.getI32Type()),
                                    floats);
  }
  Value findLargestBits();
  void storeRow(function_ref<Value(Value)> round);
  void storePairs(function_ref<Value(Value)> round);
  void scaleByFloat(Value largest);
  void scaleByShift(Value largest);

  Emitter &e;
  const Quantize &row;
  const int64_t width;
  Type operand;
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
Value RowQuantizer::load(const Extent &at, int64_t count) {
  using arith::CmpIPredicate;
  auto read = [&](const Ref &ref) {
    return e.load(ref.at(at), {width, count, ref.layout.strides[0]});
  };
  Value x = read(row.source);
  if (!row.shifts)
    return x;
  Value shift = arith::ExtUIOp::create(e, words(0).getType(), read(row.shifts));
  shift = arith::ShLIOp::create(e, shift, words(23));
  auto toFloats = [&](Value bits) {
    return arith::BitcastOp::create(e, x.getType(), bits);
  };
  if (e.target.hasFloatUnit)
    return arith::MulFOp::create(
        e, x,
        toFloats(arith::SubIOp::create(e, words(kVoidShift << 23), shift)));

  // The exponent falls by the shift, but not below 0, and a NaN keeps its own.
  Value bits = toBits(x), full = words(255 << 23);
  Value exponent = arith::AndIOp::create(e, bits, full);
  Value lowered = arith::SubIOp::create(
      e, bits, arith::MinUIOp::create(e, shift, exponent));
  return toFloats(arith::SelectOp::create(
      e, e.compare(CmpIPredicate::eq, exponent, full), bits, lowered));
}

/// Magnitudes order as their bits do, and a NaN comes out on top, so that it
/// reaches every sum through the scale.
Value RowQuantizer::findLargestBits() {
  Value largest = words(kLeastMagnitudeBits);
  forEachVector(largest, [&](const Extent &at, int64_t count, Value &most) {
    most = arith::MaxSIOp::create(
        e, most,
        arith::AndIOp::create(e, toBits(load(at, count)), words(INT32_MAX)));
  });
  return vector::ReductionOp::create(e, vector::CombiningKind::MAXSI, largest);
}

void RowQuantizer::storeRow(function_ref<Value(Value)> round) {
  const int64_t depth = getDotShape(e.target).depth;
  const int64_t padded = llvm::alignTo(row.count, depth);
  if (padded != row.count)
    e.storeScalar(row.target.at(row.count / depth),
                  e.integer(0, row.target.buffer->element));
  Value first = e.getAddress(row.target.at(0)), unused = words(0);
  forEachVector(unused, [&](const Extent &at, int64_t count, Value &) {
    Value integers = round(load(at, count));
    if (!operand.isInteger(32))
      integers =
          arith::TruncIOp::create(e, VectorType::get(width, operand), integers);
    if (count != width)
      integers = vector::ShuffleOp::create(e, integers, integers,
                                           llvm::to_vector(llvm::seq(count)));
    const int64_t fixed = at.getConstantTerm();
    e.storeTo(e.advance(e.advance(first, operand, e.emit(at - fixed)), operand,
                        fixed),
              integers);
  });
}

/// See `DotShape::pairsWeights`. Of four weights, the first and third are one
/// pair, and the second and fourth the other.
void RowQuantizer::storePairs(function_ref<Value(Value)> round) {
  auto storeFour = [&](const Extent &at, int64_t count) {
    std::array<Value, 4> x;
    for (auto [index, value] : llvm::enumerate(x))
      value = static_cast<int64_t>(index) < count
                  ? round(load(at * 4 + index, 1))
                  : words(0);
    Value first = e.getAddress(row.target.at(at));
    for (size_t index = 0; index < x.size(); ++index) {
      Value value = x[index];
      if (index < 2)
        value = arith::SubIOp::create(
            e, arith::ShLIOp::create(e, value, words(8)), x[index + 2]);
      e.storeTo(e.advance(first, operand, index),
                arith::TruncIOp::create(e, VectorType::get(1, operand), value));
    }
  };
  e.loop(0, row.count / 4, 1, [&](const Extent &at) { storeFour(at, 4); });
  if (row.count % 4)
    storeFour(row.count / 4, row.count % 4);
}

void RowQuantizer::scaleByFloat(Value largest) {
  auto real = [&](double value) -> Value {
    return arith::ConstantOp::create(e, e.getF32FloatAttr(value));
  };
  const bool inPairs = getDotShape(e.target).pairsWeights;
  largest = arith::BitcastOp::create(e, e.getF32Type(), largest);
  e.storeScalar(row.scale,
                arith::MulFOp::create(
                    e, largest, real((inPairs ? 1.0 / 256 : 1.0) / row.limit)));
  Value factor = vector::BroadcastOp::create(
      e, VectorType::get(width, e.getF32Type()),
      arith::DivFOp::create(e, real(row.limit), largest));
  // Beside 1.5 * 2^23, the low bits of a float are the nearest integer.
  Value rounder = e.broadcast(e.getF32FloatAttr(0x1.8p23), width);
  auto round = [&](Value x) {
    return toBits(
        arith::AddFOp::create(e, arith::MulFOp::create(e, x, factor), rounder));
  };
  if (inPairs)
    storePairs(round);
  else
    storeRow(round);
}

/// Without a float unit the scale is a power of two, and mantissas are shifted.
void RowQuantizer::scaleByShift(Value largest) {
  auto apply = [&](auto op, Value a, Value b) -> Value {
    return decltype(op)::create(e, a, b);
  };
  // The largest magnitude becomes at most 2^bits.
  const int64_t bits = llvm::Log2_64(row.limit);
  Value top = apply(arith::ShRUIOp(),
                    vector::BroadcastOp::create(e, words(0).getType(), largest),
                    words(23));
  Value scale = apply(arith::ShLIOp(),
                      apply(arith::SubIOp(), top, words(bits - 1)), words(23));
  scale = arith::SelectOp::create(
      e, e.compare(arith::CmpIPredicate::eq, top, words(255)),
      words(0x7fc00000), scale);
  e.store(row.scale, {}, scale);

  Value lastShift = apply(arith::AddIOp(), top, words(31 - bits));
  storeRow([&](Value x) {
    x = toBits(x);
    Value exponent =
        apply(arith::ShRUIOp(), apply(arith::ShLIOp(), x, words(1)), words(24));
    Value mantissa = apply(arith::OrIOp(), apply(arith::ShLIOp(), x, words(8)),
                           words(INT32_MIN));
    Value shift = apply(arith::MinUIOp(),
                        apply(arith::SubIOp(), lastShift, exponent), words(31));
    // A mantissa shifted by 31 leaves the 1 that would round a zero up.
    Value halves = apply(arith::ShRUIOp(), mantissa, shift);
    Value size =
        apply(arith::ShRUIOp(),
              apply(arith::AddIOp(), halves,
                    apply(arith::ShRUIOp(),
                          apply(arith::SubIOp(), shift, words(31)), words(31))),
              words(1));
    Value sign = apply(arith::ShRSIOp(), x, words(31));
    return apply(arith::SubIOp(), apply(arith::XOrIOp(), size, sign), sign);
  });
}

void RowQuantizer::emit() {
  Value largest = findLargestBits();
  if (e.target.hasFloatUnit)
    scaleByFloat(largest);
  else
    scaleByShift(largest);
}

void emitQuantize(Emitter &e, const Quantize &row) {
  RowQuantizer(e, row).emit();
}

} // namespace rnnc
