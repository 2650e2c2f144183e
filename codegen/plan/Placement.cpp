// The backward walk of the planner, which makes copies unnecessary.

#include "codegen/plan/Planner.h"

namespace rnnc {

/// Whether the last axis that has several elements is contiguous.
static bool hasDenseRows(ArrayRef<Extent> shape, const Layout &layout) {
  for (size_t axis = shape.size(); axis-- > 0;)
    if (shape[axis] != 1)
      return layout.strides[axis] == 1;
  return true;
}

bool Planner::place(Value value, const Ref &ref, Block *block,
                    bool onlyReader) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != block)
    return false;
  onlyReader &= value.hasOneUse();

  if (auto view = dyn_cast<ViewOp>(op)) {
    std::optional<Access> inverse = view.getInverse();
    return inverse &&
           place(view.getSource(), ref.view(*inverse), block, onlyReader);
  }
  if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    std::optional<Layout> layout =
        ref.layout.reshape(shapeOf(value), shapeOf(reshape.getSource()));
    return layout &&
           place(reshape.getSource(), {ref.buffer, *layout}, block, onlyReader);
  }
  if (isa<ConstantOp, IotaOp, SeedOp>(op))
    return false;

  // One transposing copy is better than strided reads by every other user.
  if (!onlyReader && !hasDenseRows(shapeOf(value), ref.layout))
    return false;
  // Only a stage can store a result twice, straight from its registers.
  if (!isa<StageOp>(op) && homes.contains(value))
    return false;
  homes[value].push_back(ref);
  return true;
}

void Planner::demand(OpOperand &operand, const Ref &ref) {
  if (!place(operand.get(), ref, operand.getOwner()->getBlock()))
    copies[&operand] = ref;
}

/// A tiny cell with a large batch runs with the batch in the lanes, so that is
/// the axis to keep contiguous.
Ref Planner::allocateForScan(Type element, ArrayRef<Extent> shape) {
  constexpr int64_t kVectorsOfBatch = 4;
  Ref array = plan.allocate(element, shape);
  const size_t rank = shape.size();
  if (target.gpu || rank < 3 ||
      shape.back().staticOr(target.lanes) > target.lanes * 3 / 4 ||
      shape[rank - 2].staticOr(0) < kVectorsOfBatch * target.lanes)
    return array;
  array.layout.strides[rank - 1] = shape[rank - 2];
  array.layout.strides[rank - 2] = 1;
  return array;
}

ArrayRef<Ref> Planner::getHomes(Value value) {
  SmallVector<Ref, 1> &list = homes[value];
  if (list.empty())
    list.push_back(value.getDefiningOp<ScanOp>()
                       ? allocateForScan(elementTypeOf(value), shapeOf(value))
                       : plan.allocate(elementTypeOf(value), shapeOf(value)));
  return list;
}

void Planner::placeOperands(Operation *op) {
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    Ref part = getHome(concat);
    for (OpOperand &operand : op->getOpOperands()) {
      demand(operand, part);
      part = part.advance(concat.getAxis(),
                          shapeOf(operand.get())[concat.getAxis()]);
    }
  }

  // A reshape of a transposed array is free if the array is made that way.
  auto reshape = dyn_cast<ReshapeOp>(op);
  auto view = reshape ? reshape.getSource().getDefiningOp<ViewOp>() : ViewOp();
  if (view && !homes.contains(view.getSource()) &&
      !Layout::rowMajor(shapeOf(view.getSource()))
           .view(view.getAccess())
           .reshape(shapeOf(view), shapeOf(reshape)))
    place(view, plan.allocate(elementTypeOf(view), shapeOf(view)),
          op->getBlock());
}

} // namespace rnnc
