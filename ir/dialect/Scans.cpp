#include "ir/dialect/Scans.h"

namespace rnnc {

SmallVector<Type> getScanResultTypes(ValueRange yielded, size_t numCarries,
                                     const Extent &steps) {
  SmallVector<Type> types(yielded.getTypes());
  for (auto [index, type] : llvm::enumerate(types))
    if (index >= numCarries && isa<ArrayType>(type))
      type = getStackedType(type, steps);
  return types;
}

ScanOp rebuildScan(OpBuilder &b, ScanOp scan, ValueRange inits,
                   ValueRange sliced) {
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(scan);
  const SmallVector<Type> types = getScanResultTypes(
      scan.getBody()->back().getOperands(), inits.size(), scan.getSteps());
  auto copy =
      ScanOp::create(b, scan.getLoc(), types, inits, sliced, scan.getLengths(),
                     scan.getSteps(), scan.getReverse(), scan.getGuarded());
  copy.getRegion().takeBody(scan.getRegion());
  return copy;
}

bool hasConditionalRequirements(Block &body, const Extent &steps,
                                bool guarded) {
  return !body.getOps<RequireOp>().empty() &&
         (guarded || !provablyAtMost(1, steps));
}

} // namespace rnnc
