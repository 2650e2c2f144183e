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

bool Planner::place(Value value, const Ref &wanted, Block *block,
                    bool onlyReader) {
  Ref ref = wanted;
  Operation *op = nullptr;
  for (;; value = op->getOperand(0)) {
    op = value.getDefiningOp();
    if (!op || op->getBlock() != block)
      return false;
    onlyReader &= value.hasOneUse();
    std::optional<Layout> layout;
    if (isa<ReshapeOp>(op))
      layout = ref.layout.reshape(shapeOf(value), shapeOf(op->getOperand(0)));
    else if (!isa<ViewOp>(op))
      break;
    else if (std::optional<Access> inverse = cast<ViewOp>(op).getInverse())
      layout = ref.layout.view(*inverse);
    if (!layout)
      return false;
    ref.layout = *layout;
  }
  if (isa<ConstantOp, IotaOp, SeedOp>(op))
    return false;

  // One transposing copy is better than strided reads by every other user.
  if (!onlyReader && !hasDenseRows(shapeOf(value), ref.layout))
    return false;
  // Only a stage can store a result twice, straight from its registers.
  constexpr size_t kMostStores = 8;
  SmallVector<Ref, 1> &list = homes[value];
  if (list.size() >= (isa<StageOp>(op) ? kMostStores : 1))
    return false;
  list.push_back(ref);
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
