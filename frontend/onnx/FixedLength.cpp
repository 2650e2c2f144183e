#include "frontend/onnx/FixedLength.h"

#include "frontend/onnx/Importer.h"
#include "ir/dialect/Constant.h"
#include "ir/eval/Fold.h"

namespace rnnc {

void FixedLength::addInput(Value array, int64_t axis) {
  inputs.push_back(array);
  // A wrong axis is reported after the import.
  if (const int64_t rank = rankOf(array); axis >= -rank && axis < rank)
    length = shapeOf(array)[llvm::mod(axis, rank)].staticOr(length);
}

Value FixedLength::mark(ArrayBuilder &b, Value array,
                        const AxisMark &mark) const {
  if (!length || shapeOf(array)[mark.axis].staticOr(0) < 2)
    return array;
  // Leave other inputs and known integers unmarked: importers may need their
  // values, and cannot see through a mark.
  const Value base = getUnderlyingArray(array);
  const auto argument = dyn_cast<BlockArgument>(base);
  if ((argument && isa<func::FuncOp>(argument.getOwner()->getParentOp()) &&
       !llvm::is_contained(inputs, base)) ||
      (elementTypeOf(array).isInteger() && getKnownExtents(array)))
    return array;
  return mark.addTo(b, array);
}

Value FixedLength::markCut(ArrayBuilder &b, Value array, unsigned axis,
                           const Extent &count) const {
  if (count != 1)
    return mark(b, array, {AxisMark::Kind::Cut, axis, count.staticOr(0)});
  // The stream pass takes a read of one frame as the last frame, or refuses it.
  // That needs no mark, except that `x[::2][-1]` must not be composed into a
  // view that looks like `x[-1]`.
  auto view = array.getDefiningOp<ViewOp>();
  if (!length || !view ||
      llvm::all_of(view.getAccess().steps[axis],
                   [](const Extent &step) { return step.staticOr(0) <= 1; }))
    return array;
  return mark(b, array, {AxisMark::Kind::Boundary, axis});
}

Value FixedLength::markStride(ArrayBuilder &b, Value array,
                              unsigned axis) const {
  auto view = array.getDefiningOp<ViewOp>();
  if (!length || !view)
    return array;
  const Access access = view.getAccess();
  const unsigned along =
      llvm::find(access.steps[axis], 1) - access.steps[axis].begin();
  if (along == access.getSourceRank())
    return array;
  const Extent highest = access.getReach(shapeOf(view), along).second;
  const int64_t dropped =
      (shapeOf(view.getSource())[along] - 1 - highest).staticOr(0);
  if (dropped < 1)
    return array;
  return b.view(
      mark(b, view.getSource(), {AxisMark::Kind::Drops, along, dropped}),
      access, shapeOf(view));
}

Value FixedLength::markPieces(ArrayBuilder &b, Value array,
                              ArrayRef<Extent> shape, unsigned inferred) const {
  // Only the axis that the reshape splits just before its -1 needs a mark.
  Extent pieces = product(shape.take_front(inferred));
  for (auto [axis, extent] : llvm::enumerate(shapeOf(array))) {
    if (pieces.staticOr(0) > 1 && pieces.getStatic() < extent.staticOr(0))
      return mark(b, array,
                  {AxisMark::Kind::Pieces, static_cast<unsigned>(axis),
                   pieces.getStatic(), shape[inferred].staticOr(0)});
    pieces = pieces.exactDiv(extent).value_or(0);
  }
  return array;
}

LogicalResult FixedLength::followMeasures(Node &node,
                                          MutableArrayRef<Edge> outputs) const {
  if (!length)
    return success();
  const StringRef type = node.getOpType();
  Measure measure = Measure::None;
  for (const unsigned index : llvm::seq(node.getNumInputs()))
    measure = std::max(measure, node.edge(index).measure);

  for (Edge &output : outputs) {
    const Value array = output.tensor.value;
    if (!array || (measure == Measure::None && type != "Shape"))
      continue;
    const bool isKnown = ConstantView::match(array) || getKnownExtents(array);
    if (type == "Shape" ||
        (isKnown && llvm::is_contained({"Gather", "Slice", "Split"}, type))) {
      const bool mayBeLength = type == "Shape"
                                   ? !ConstantView::match(node.input(0).value)
                                   : node.edge(0).measure == Measure::Length;
      // If two extents equal the length, nothing tells which is which.
      const Shape extents = getKnownExtents(array).value_or(Shape());
      const bool isLength = mayBeLength && llvm::count(extents, length) == 1;
      output.measure = isLength ? Measure::Length : Measure::Extent;
    } else if (isKnown) {
      // These read a shape from one operand, but their elements come from
      // another, so a length in the shape does not pass into the result.
      if (!llvm::is_contained({"ConstantOfShape", "Expand", "Reshape", "Tile"},
                              type) ||
          (type != "ConstantOfShape" && node.edge(0).measure != Measure::None))
        output.measure = measure;
    } else if (llvm::is_contained({"Expand", "Tile"}, type)) {
      const ArrayRef<Extent> shape = shapeOf(array);
      const unsigned axis = llvm::find(shape, length) - shape.begin();
      if (node.edge(1).measure == Measure::Length && axis < shape.size())
        output.tensor.value = mark(node.getImporter().builder, array,
                                   {AxisMark::Kind::Repeats, axis});
    } else if (measure == Measure::Length && isFloat(output.tensor.dtype) &&
               llvm::is_contained({"Add", "Sub", "Mul", "Div", "Pow"}, type)) {
      InFlightDiagnostic error =
          node.error("cannot be streamed: it computes on the length of the "
                     "whole sequence, which lies in the future");
      error.attachNote() << "if " << length << " is the extent of another axis "
                         << "here, free the time axis with --shape";
      return error;
    }
  }
  return success();
}

} // namespace rnnc
