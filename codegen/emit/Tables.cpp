#include "codegen/emit/Tables.h"

#include "ir/dialect/Scalar.h"

#include <cmath>

namespace rnnc {

/// In the order of the enum.
constexpr StringLiteral kMathTableNames[] = {"fixed_tanh", "tanh_table",
                                             "half_tanh_table"};

constexpr int kTanhEntries = 256;
constexpr float kTanhStep = 1.0F / 16;
/// From here on the entries are exactly 1.
constexpr float kTanhTableLimit = (kTanhEntries / 2.0F - 1) * kTanhStep;

static DenseElementsAttr computeTable(Builder &b, MathTable table) {
  if (table != MathTable::FixedTanh) {
    SmallVector<float> entries;
    for (int index = -kTanhEntries / 2; index < kTanhEntries / 2; ++index) {
      const double x = index * kTanhStep;
      entries.push_back(std::abs(x) < kTanhTableLimit ? std::tanh(x)
                                                      : std::copysign(1, x));
      entries.back() /= table == MathTable::HalfTanh ? 2 : 1;
    }
    return DenseElementsAttr::get(
        RankedTensorType::get(kTanhEntries, b.getF32Type()), ArrayRef(entries));
  }
  SmallVector<uint16_t> entries;
  for (int index = 0; index < kFixedTanhEntries; ++index)
    entries.push_back(std::min<int64_t>(
        std::lrint(std::tanh(std::ldexp(index, -kFixedTanhStepBits)) * 0x1p16),
        UINT16_MAX));
  return DenseElementsAttr::get(
      RankedTensorType::get(kFixedTanhEntries, b.getI16Type()),
      ArrayRef(entries));
}

Value getAddressOf(Emitter &e, MathTable table) {
  return LLVM::AddressOfOp::create(
      e, e.getPointerType(), kMathTableNames[static_cast<unsigned>(table)]);
}

namespace {
/// Takes the nearest entry `t` and the distance `d` to it, and sums the series
///
///   t + (1 - t^2) * d * (1 - t * d + (t^2 - 1/3) * d^2)
class TableTanh {
public:
  TableTanh(Emitter &e, Value x, float scale)
      : e(e), type(cast<VectorType>(x.getType())), scale(scale),
        rounder((0x1.8p23F + kTanhEntries / 2.0F) * kTanhStep * scale) {}

  Value emitForVector(Value x);
  Value emitForScalar(Value x);

private:
  Value real(float value) {
    return e.broadcast(e.getF32FloatAttr(value), type.getNumElements());
  }
  Value minus(Value a, Value b) { return arith::SubFOp::create(e, a, b); }
  Value times(Value a, Value b) { return arith::MulFOp::create(e, a, b); }
  Value expand(Value x, Value shifted, Value t);
  Value getTable() {
    return getAddressOf(e, scale == 1 ? MathTable::Tanh : MathTable::HalfTanh);
  }

  Emitter &e;
  VectorType type;
  const float scale;
  /// Adding this leaves the index of the nearest entry in the low bits.
  const float rounder;
};
} // namespace

Value TableTanh::expand(Value x, Value shifted, Value t) {
  Value d = minus(x, minus(shifted, real(rounder)));

  Value square = times(t, t);
  Value slope = times(minus(square, real(1 / (scale * scale))), d);
  Value bend = times(minus(square, real(1 / (3 * scale * scale))), d);
  bend = times(minus(t, bend), d);
  return e.multiplyAdd(slope, bend, minus(t, slope));
}

Value TableTanh::emitForVector(Value x) {
  const int64_t width = type.getNumElements();
  Value low = real(-kTanhTableLimit * scale);
  x = buildClamp(e, x, low, real(kTanhTableLimit * scale));
  Value shifted = arith::AddFOp::create(e, x, real(rounder));
  // The mask also keeps a NaN inside the table.
  Value index =
      arith::BitcastOp::create(e, type.clone(e.getI32Type()), shifted);
  index = arith::AndIOp::create(
      e, index, e.broadcast(e.getI32IntegerAttr(kTanhEntries - 1), width));
  Value addresses =
      LLVM::GEPOp::create(e, VectorType::get(width, e.getPointerType()),
                          e.getF32Type(), getTable(), index);
  Value all = e.broadcast(e.getIntegerAttr(e.getI1Type(), 1), width);
  return expand(x, shifted,
                LLVM::masked_gather::create(e, type, addresses, all,
                                            ValueRange(), /*alignment=*/4));
}

/// One branch costs less than the two comparisons of a clamp.
Value TableTanh::emitForScalar(Value x) {
  Type word = e.getI32Type();
  Value shifted = arith::AddFOp::create(e, x, real(rounder));
  Value index = arith::BitcastOp::create(
      e, word, vector::ExtractOp::create(e, shifted, 0).getResult());
  index = arith::SubIOp::create(
      e, index,
      e.integer(llvm::bit_cast<int32_t>(rounder) - kTanhEntries / 2, word));
  auto lookUp = [&] {
    Value entry =
        e.loadFrom(e.advance(getTable(), e.getF32Type(), index), type);
    return expand(x, shifted, entry);
  };
  auto saturate = [&] {
    Value low = real(-1 / scale);
    return buildClamp(e, x, low, real(1 / scale));
  };
  return e.choose(e.compare(arith::CmpIPredicate::ult, index,
                            e.integer(kTanhEntries, word)),
                  type, lookUp, saturate);
}

Value emitTanhFromTable(Emitter &e, Value x, float scale) {
  TableTanh tanh(e, x, scale);
  return cast<VectorType>(x.getType()).getNumElements() == 1
             ? tanh.emitForScalar(x)
             : tanh.emitForVector(x);
}

void defineMathTables(ModuleOp module) {
  llvm::StringSet<> wanted;
  module.walk([&](LLVM::AddressOfOp op) { wanted.insert(op.getGlobalName()); });
  auto b = OpBuilder::atBlockBegin(module.getBody());
  for (auto [index, name] : llvm::enumerate(kMathTableNames)) {
    if (!wanted.contains(name))
      continue;
    DenseElementsAttr entries = computeTable(b, static_cast<MathTable>(index));
    LLVM::GlobalOp::create(
        b, module.getLoc(),
        LLVM::LLVMArrayType::get(entries.getElementType(), entries.size()),
        /*isConstant=*/true, LLVM::Linkage::Internal, name, entries,
        /*alignment=*/4);
  }
}

} // namespace rnnc
