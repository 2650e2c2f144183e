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

bool hasConditionalRequirements(Block &body, const Extent &steps,
                                bool guarded) {
  return !body.getOps<RequireOp>().empty() &&
         (guarded || !provablyAtMost(1, steps));
}

} // namespace rnnc
