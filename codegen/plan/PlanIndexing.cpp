// Plans gathers, scatters and sorts, as loops around a step on one slice.

#include "codegen/plan/Nest.h"
#include "codegen/plan/Planner.h"
#include "ir/dialect/Subnormals.h"

namespace rnnc {

/// Enters the loops of a gather or a scatter. Leaves `slices` at one of its
/// slices, and returns the matching one of the table.
template <typename Op>
static Ref enterSlices(Nest &nest, Op op, const DenseMap<Value, Ref> &refs,
                       const Ref &table, Ref &slices) {
  SmallVector<Ref> indices = llvm::map_to_vector(
      op.getIndices(), [&](Value index) { return refs.at(index); });
  SmallVector<Ref *> arrays(llvm::make_pointer_range(indices));
  arrays.push_back(&slices);
  nest.loopOver(shapeOf(op.getIndices()[0]), arrays);
  return nest.select(table, shapeOf(op.getTable()), indices, op.getInRange());
}

Step Planner::planGather(GatherOp op) {
  Group group;
  Nest nest(plan, group.body, /*isIndependent=*/true);
  Ref result = getHome(op);
  const Ref row = enterSlices(nest, op, refs, refs.at(op.getTable()), result);
  nest.add(Kernel::copy(
      shapeOf(op.getTable()).drop_front(op.getIndices().size()), row, result));
  return group;
}

Step Planner::planScatter(ScatterOp op) {
  Group group;
  // Indices may repeat.
  Nest nest(plan, group.body, /*isIndependent=*/false);
  const Ref result = getHome(op);
  nest.add(Kernel::copy(shapeOf(op), refs.at(op.getTable()), result));
  Ref update = refs.at(op.getUpdates());
  const Ref row = enterSlices(nest, op, refs, result, update);

  Kernel kernel =
      Kernel::copy(shapeOf(op).drop_front(op.getIndices().size()), update, row);
  if (std::optional<Combiner> combiner = op.getCombiner()) {
    kernel.inputs.clear();
    kernel.keepsSubnormals = keepsSubnormals(op);
    kernel.sums.push_back({0, *combiner, row, {{{}, update, {}}}});
  }
  nest.add(std::move(kernel));
  return group;
}

Step Planner::planSort(SortOp op) {
  Group group;
  Nest nest(plan, group.body, /*isIndependent=*/true);
  Ref keys = refs.at(op.getKeys()), order = getHome(op);
  nest.loopOver(shapeOf(op).drop_back(), {&keys, &order});
  nest.add(Sort{shapeOf(op).back(), keys, order, op.getDescending(),
                keepsSubnormals(op)});
  return group;
}

} // namespace rnnc
