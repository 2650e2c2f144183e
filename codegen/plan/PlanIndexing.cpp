// Plans gathers, scatters and sorts, as loops around a step on one slice.

#include "codegen/plan/Planner.h"

#include "runtime/rnnc_runtime.h"

namespace rnnc {

namespace {
/// A nest of steps, built from the outside in.
class Nest {
public:
  Nest(Plan &plan, bool isIndependent)
      : plan(plan), isIndependent(isIndependent) {}

  /// Loops over `shape`, and moves each array to its slice at that position.
  void loopOver(ArrayRef<Extent> shape, ArrayRef<Ref *> arrays) {
    for (const Extent &extent : shape) {
      Extent position = 0;
      if (extent != 1)
        enter(Loop{position = plan.newSymbol(), extent, 1, {}, isIndependent});
      for (Ref *array : arrays)
        *array = array->at(position);
    }
  }

  /// Reads the indices, and gives the slice of the table that they select.
  Ref select(Ref table, ArrayRef<Extent> shape, ArrayRef<Ref> indices) {
    for (auto [index, extent] : llvm::zip(indices, shape)) {
      const Extent position = plan.newSymbol();
      enter(
          Read{position, index, -extent, extent - 1, extent, RNNC_ERROR_INDEX});
      table = table.at(position);
    }
    return table;
  }

  void add(Step step) { innermost->push_back(std::move(step)); }
  Step finish() { return std::move(outermost); }

private:
  template <typename Kind> void enter(Kind step) {
    innermost = &std::get<Kind>(innermost->emplace_back(std::move(step))).body;
  }

  Plan &plan;
  const bool isIndependent;
  Group outermost;
  Steps *innermost = &outermost.body;
};
} // namespace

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
  return nest.select(table, shapeOf(op.getTable()), indices);
}

Step Planner::planGather(GatherOp op) {
  Nest nest(plan, /*isIndependent=*/true);
  Ref result = getHome(op);
  const Ref row = enterSlices(nest, op, refs, refs.at(op.getTable()), result);
  nest.add(Kernel::copy(
      shapeOf(op.getTable()).drop_front(op.getIndices().size()), row, result));
  return nest.finish();
}

Step Planner::planScatter(ScatterOp op) {
  // Indices may repeat.
  Nest nest(plan, /*isIndependent=*/false);
  const Ref result = getHome(op);
  nest.add(Kernel::copy(shapeOf(op), refs.at(op.getTable()), result));
  Ref update = refs.at(op.getUpdates());
  const Ref row = enterSlices(nest, op, refs, result, update);

  Kernel kernel =
      Kernel::copy(shapeOf(op).drop_front(op.getIndices().size()), update, row);
  if (std::optional<Combiner> combiner = op.getCombiner()) {
    kernel.inputs.clear();
    kernel.sums.push_back({0, *combiner, row, {{{}, update, {}}}});
  }
  nest.add(std::move(kernel));
  return nest.finish();
}

Step Planner::planSort(SortOp op) {
  Nest nest(plan, /*isIndependent=*/true);
  Ref keys = refs.at(op.getKeys()), order = getHome(op);
  nest.loopOver(shapeOf(op).drop_back(), {&keys, &order});
  nest.add(Sort{shapeOf(op).back(), keys, order, op.getDescending()});
  return nest.finish();
}

} // namespace rnnc
