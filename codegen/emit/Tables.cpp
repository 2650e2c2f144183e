#include "codegen/emit/Tables.h"

#include <cmath>

namespace rnnc {

/// In the order of the enum.
constexpr StringLiteral kMathTableNames[] = {"fixed_tanh"};

static DenseElementsAttr computeTable(Builder &b, MathTable table) {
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
