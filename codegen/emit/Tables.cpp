// A microcontroller divides slowly, so it computes tanh and gates from a table
// of 1 kB. tanh is then within 1.3e-6 of the true value relatively, and a gate
// within 3e-7 absolutely.

#include "codegen/emit/Tables.h"

#include "codegen/emit/PreciseMath.h"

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

/// Takes the nearest entry `t` and the distance `d` to it, and sums the series
///
///   t + (1 - t^2) * d * (1 - t * d + (t^2 - 1/3) * d^2)
Real emitTanhFromTable(Emitter &e, Real x, float scale) {
  const auto type = cast<VectorType>(Value(x).getType());
  const int64_t width = type.getNumElements();
  Value table =
      getAddressOf(e, scale == 1 ? MathTable::Tanh : MathTable::HalfTanh);
  if (width > 1)
    x = clampSize(x, kTanhTableLimit * scale);
  // Adding this leaves the index of the nearest entry in the low bits.
  const float rounder = (0x1.8p23F + kTanhEntries / 2.0F) * kTanhStep * scale;
  const Real shifted = x + rounder;
  auto expand = [&](Value entry) {
    const Real t(e, entry), d = x - (shifted - rounder), square = t * t;
    const Real slope = (square - 1 / (scale * scale)) * d;
    const Real bend = (t - (square - 1 / (3 * scale * scale)) * d) * d;
    return e.multiplyAdd(slope, bend, t - slope);
  };

  if (width > 1) {
    // The mask also keeps a NaN inside the table.
    Value index = e.toBits(shifted) & (kTanhEntries - 1);
    Value addresses =
        LLVM::GEPOp::create(e, VectorType::get(width, e.getPointerType()),
                            e.getF32Type(), table, index);
    Value all = e.broadcast(e.getIntegerAttr(e.getI1Type(), 1), width);
    return {e, expand(LLVM::masked_gather::create(
                   e, type, addresses, all, ValueRange(), /*alignment=*/4))};
  }
  // For one lane, a branch costs less than the two comparisons of a clamp.
  const Integer index = e.toBits(getLane(e, shifted)) -
                        (llvm::bit_cast<int32_t>(rounder) - kTanhEntries / 2);
  auto lookUp = [&] {
    return expand(e.loadFrom(e.advance(table, e.getF32Type(), index), type));
  };
  // The usual case then takes no branch.
  Value isInside = LLVM::ExpectOp::create(e, index.is(Cmp::ult, kTanhEntries),
                                          e.integer(1, e.getI1Type()));
  return {e, e.choose(isInside, type, lookUp,
                      [&] { return clampSize(x, 1 / scale); })};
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
