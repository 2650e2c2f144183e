#include "codegen/cpu/FixedKernel.h"

#include "codegen/emit/Tables.h"
#include "codegen/schedule/FixedPoint.h"
#include "runtime/rnnc_runtime.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace rnnc {

using arith::CmpIPredicate;

constexpr int64_t kFixedOne = 1 << kFractionBits;

namespace {
/// Arithmetic on 32-bit scalars.
class FixedMath {
public:
  explicit FixedMath(Emitter &e) : e(e) {}

  Value fromFloat(Value vector, int64_t limitBits, bool saturates);
  Value toFloat(Value x);
  Value scale(Value integers, Value unitScale, Value rowScale, bool saturates);
  /// `fraction` lies between -1 and 1.
  Value multiply(Value x, Value fraction);
  Value tanh(Value x, int64_t halvings);
  Value apply(Operation *op, ArrayRef<Value> operands, ArrayRef<double> sizes);

  Value unwrap(Value vector) { return vector::ExtractOp::create(e, vector, 0); }
  Value wrap(Value x) {
    return vector::BroadcastOp::create(e, VectorType::get(1, x.getType()), x);
  }

private:
  Value word(int64_t value) { return e.integer(value, e.getI32Type()); }
  template <typename Op> Value with(Value a, Value b) {
    return Op::create(e, a, b);
  }
  template <typename Op> Value with(Value a, int64_t b) {
    return with<Op>(a, word(b));
  }
  Value getBits(Value vector) {
    return arith::BitcastOp::create(e, e.getI32Type(), unwrap(vector));
  }
  /// `x` with its sign changed where `sign` is -1.
  Value flip(Value x, Value sign) {
    return with<arith::SubIOp>(with<arith::XOrIOp>(x, sign), sign);
  }
  /// A real branch, since these cores have no conditional move.
  Value choose(Value condition, function_ref<Value()> then,
               function_ref<Value()> otherwise) {
    return e.choose(condition, e.getI32Type(), then, otherwise);
  }
  void failIf(Value condition) {
    e.branch(condition, [&] { e.fail(RNNC_ERROR_RANGE); });
  }

  Emitter &e;
};
} // namespace

using arith::AddIOp, arith::AndIOp, arith::MulIOp, arith::ShLIOp,
    arith::ShRSIOp, arith::ShRUIOp, arith::SubIOp;

Value FixedMath::fromFloat(Value vector, int64_t limitBits, bool saturates) {
  Value bits = getBits(vector);
  Value exponent = with<ShRUIOp>(with<ShLIOp>(bits, 1), 24);
  Value size = choose(
      e.compare(CmpIPredicate::ult, exponent, word(127 + limitBits)),
      [&] {
        Value mantissa = with<arith::OrIOp>(with<ShLIOp>(bits, 8), INT32_MIN);
        Value shift = with<SubIOp>(word(127 + 31 - kFractionBits), exponent);
        return choose(
            e.compare(CmpIPredicate::ult, shift, word(32)),
            [&] { return with<ShRUIOp>(mantissa, shift); },
            [&] { return word(0); });
      },
      [&] {
        if (saturates)
          failIf(e.compare(CmpIPredicate::eq, exponent, word(255)));
        else
          e.fail(RNNC_ERROR_RANGE);
        return word(kFixedOne << limitBits);
      });
  return flip(size, with<ShRSIOp>(bits, 31));
}

Value FixedMath::toFloat(Value x) {
  Value size = flip(x, with<ShRSIOp>(x, 31));
  // The leading bit goes to the top, and from there into the exponent.
  Value exponent = word(127 + 31 - kFractionBits - 1);
  for (int64_t shift : {16, 8, 4, 2, 1}) {
    Value isShort =
        e.compare(CmpIPredicate::eq, with<ShRUIOp>(size, 32 - shift), word(0));
    size = arith::SelectOp::create(e, isShort, with<ShLIOp>(size, shift), size);
    exponent = arith::SelectOp::create(e, isShort,
                                       with<SubIOp>(exponent, shift), exponent);
  }
  Value bits = with<AddIOp>(with<ShLIOp>(exponent, 23), with<ShRUIOp>(size, 8));
  bits = with<arith::OrIOp>(bits, with<AndIOp>(x, INT32_MIN));
  bits = arith::SelectOp::create(e, e.compare(CmpIPredicate::eq, x, word(0)),
                                 word(0), bits);
  return wrap(arith::BitcastOp::create(e, e.getF32Type(), bits));
}

Value FixedMath::multiply(Value x, Value fraction) {
  Value high = with<MulIOp>(with<ShRSIOp>(x, 16), fraction);
  Value low = with<MulIOp>(with<ShRUIOp>(with<AndIOp>(x, 0xffff), 1), fraction);
  // Rounding to nearest keeps a state from drifting.
  return with<AddIOp>(
      high, with<ShRSIOp>(with<AddIOp>(with<ShRSIOp>(low, 14), 1), 1));
}

Value FixedMath::scale(Value integers, Value unitScale, Value rowScale,
                       bool saturates) {
  Value unit = getBits(unitScale);
  Value mantissa =
      with<ShRUIOp>(with<arith::OrIOp>(with<ShLIOp>(unit, 8), INT32_MIN), 16);
  Value x = unwrap(integers);
  x = with<AddIOp>(
      with<MulIOp>(with<ShRSIOp>(x, 16), mantissa),
      with<ShRUIOp>(with<MulIOp>(with<AndIOp>(x, 0xffff), mantissa), 16));
  Value rowExponent = with<ShRUIOp>(getBits(rowScale), 23);
  Value shift =
      with<SubIOp>(with<SubIOp>(word(2 * 127 - 1 - kFractionBits), rowExponent),
                   with<ShRUIOp>(unit, 23));

  // From this shift on, no product can reach the limit. A row that holds a NaN
  // has the largest exponent, and so never gets there.
  constexpr int64_t kSafeShift = 31 - kFractionBits - kTermBits;
  const int64_t limitBits =
      kFractionBits + (saturates ? kInputBits : kTermBits);
  auto saturate = [&] {
    Value up = with<arith::MinSIOp>(
        with<arith::MaxSIOp>(with<SubIOp>(word(0), shift), 0), limitBits);
    Value down = with<arith::MinSIOp>(with<arith::MaxSIOp>(shift, 0), 31);
    Value limit = with<ShRUIOp>(word(1 << limitBits), up);
    Value sign = with<ShRSIOp>(x, 31);
    Value size = with<ShRUIOp>(flip(x, sign), down);
    Value isBad = e.compare(CmpIPredicate::eq, rowExponent, word(255));
    if (!saturates)
      isBad =
          with<arith::OrIOp>(isBad, e.compare(CmpIPredicate::uge, size, limit));
    failIf(isBad);
    return flip(with<ShLIOp>(with<arith::MinUIOp>(size, limit), up), sign);
  };
  return choose(
      e.compare(CmpIPredicate::ult, with<SubIOp>(shift, kSafeShift),
                word(32 - kSafeShift)),
      [&] { return with<ShRSIOp>(x, shift); }, saturate);
}

/// tanh(x / 2^halvings), by a straight line between two entries of the table.
Value FixedMath::tanh(Value x, int64_t halvings) {
  const int64_t between = kFractionBits - kFixedTanhStepBits + halvings;
  Value sign = with<ShRSIOp>(x, 31), size = flip(x, sign);
  Value index = with<ShRUIOp>(size, between);
  auto interpolate = [&] {
    Type entry = e.getI16Type();
    Value at = e.advance(getAddressOf(e, MathTable::FixedTanh), entry, index);
    auto read = [&](int64_t offset) -> Value {
      return arith::ExtUIOp::create(
          e, e.getI32Type(), e.loadFrom(e.advance(at, entry, offset), entry));
    };
    Value below = read(0);
    Value rest = with<ShRUIOp>(with<ShLIOp>(size, 32 - between), 32 - between);
    return with<AddIOp>(
        below, with<ShRUIOp>(with<MulIOp>(with<SubIOp>(read(1), below), rest),
                             between));
  };
  return flip(
      choose(e.compare(CmpIPredicate::ult, index, word(kFixedTanhEntries - 1)),
             interpolate, [&] { return word(kFixedOne); }),
      sign);
}

Value FixedMath::apply(Operation *op, ArrayRef<Value> operands,
                       ArrayRef<double> sizes) {
  if (APFloat value(0.0F); matchPattern(op, m_ConstantFloat(&value)))
    return word(std::lrint(value.convertToFloat() * kFixedOne));
  Value x = operands[0];
  if (isa<math::TanhOp>(op))
    return tanh(x, 0);
  if (isa<SigmoidOp>(op))
    return with<ShRUIOp>(with<AddIOp>(tanh(x, 1), kFixedOne), 1);
  Value y = operands[1];
  if (isa<arith::AddFOp>(op))
    return with<AddIOp>(x, y);
  if (isa<arith::SubFOp>(op))
    return with<SubIOp>(x, y);
  return sizes[1] <= 1 ? multiply(x, y) : multiply(y, x);
}

/// A sum's signal is its initial value, or after a bias, its first term.
static bool startsWithSignal(const Kernel::Sum &sum) {
  return sum.init && sum.init.buffer->kind != Buffer::Kind::Constant;
}

Value FixedKernel::startSum(Emitter &e, unsigned sum, Value init) const {
  const Kernel::Sum &whole = kernel->sums[sum];
  const bool isSignal =
      kernel->saturates[whole.value] && startsWithSignal(whole);
  return FixedMath(e).fromFloat(init, isSignal ? kInputBits : kTermBits,
                                isSignal);
}

Value FixedKernel::addToSum(Emitter &e, unsigned sum, const Ref &lhs,
                            Value total, Value integers, Value unitScale,
                            Value rowScale) const {
  const Kernel::Sum &whole = kernel->sums[sum];
  const bool isSignal = kernel->saturates[whole.value] &&
                        !startsWithSignal(whole) &&
                        lhs.buffer == whole.terms[0].lhs.buffer;
  Value term = FixedMath(e).scale(integers, unitScale, rowScale, isSignal);
  return total ? arith::AddIOp::create(e, total, term) : term;
}

void FixedKernel::emitMaps(Emitter &e, MutableArrayRef<Value> values) const {
  FixedMath math(e);
  SmallVector<Value> fixed(values);
  for (const Kernel::Transfer &input : kernel->inputs)
    fixed[input.value] = math.fromFloat(values[input.value], kInputBits,
                                        kernel->saturates[input.value]);

  DenseMap<Operation *, SmallVector<double>> sizes;
  forEachFixedOperation(*kernel, [&](Operation *op, ArrayRef<double> own) {
    sizes[op].assign(own);
  });
  for (Kernel::Map map : kernel->maps) {
    IRMapping scalars;
    for (auto [argument, operand] :
         llvm::zip(map.op.getBody()->getArguments(), map.operands))
      scalars.map(argument, fixed[operand]);
    for (Operation &op : map.op.getBody()->without_terminator()) {
      const auto operands =
          llvm::map_to_vector(op.getOperands(), [&](Value operand) {
            return scalars.lookup(operand);
          });
      scalars.map(op.getResult(0), math.apply(&op, operands, sizes.at(&op)));
    }
    fixed[map.value] = scalars.lookup(map.op.getYielded());
  }
  for (const Kernel::Transfer &output : kernel->outputs)
    if (Value bits = std::exchange(fixed[output.value], Value()))
      values[output.value] = math.toFloat(bits);
}

} // namespace rnnc
