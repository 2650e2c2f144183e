#include "codegen/plan/Nest.h"

#include "runtime/rnnc_runtime.h"

namespace rnnc {

void Nest::loopOver(ArrayRef<Extent> shape, ArrayRef<Ref *> arrays) {
  for (const Extent &extent : shape) {
    Extent position = 0;
    if (extent != 1)
      enter(Loop{position = plan.newSymbol(), extent, 1, {}, isIndependent});
    for (Ref *array : arrays)
      *array = array->at(position);
  }
}

Ref Nest::select(Ref table, ArrayRef<Extent> shape, ArrayRef<Ref> indices,
                 bool inRange) {
  for (auto [index, extent] : llvm::zip(indices, shape)) {
    const Extent position = plan.newSymbol();
    enter(inRange ? Read{position, index, 0, extent - 1, 0, RNNC_OK}
                  : Read{position, index, -extent, extent - 1, extent,
                         RNNC_ERROR_INDEX});
    table = table.at(position);
  }
  return table;
}

} // namespace rnnc
