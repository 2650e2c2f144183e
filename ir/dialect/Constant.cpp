#include "ir/dialect/Constant.h"

#include "ir/dialect/External.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/SetVector.h"

namespace rnnc {

ArrayRef<char> getRawData(ElementsAttr attr) {
  if (auto dense = dyn_cast<DenseElementsAttr>(attr))
    return dense.getRawData();
  return cast<DenseResourceElementsAttr>(attr).getData();
}

/// Views compose as they are built, so a chain must alternate views and
/// reshapes. A longer one than this is not recognised as a constant.
constexpr unsigned kLongestViewChain = 32;

static std::optional<ConstantView> matchViewChain(Value array, unsigned depth) {
  if (auto constant = array.getDefiningOp<ConstantOp>()) {
    Layout layout = Layout::rowMajor(shapeOf(array));
    if (isa<SplatElementsAttr>(constant.getValue()))
      layout.strides.assign(rankOf(array), 0);
    return ConstantView{constant.getValue(), layout};
  }
  Operation *op = array.getDefiningOp();
  if (!isa_and_nonnull<ViewOp, ReshapeOp>(op) || depth == kLongestViewChain)
    return std::nullopt;
  std::optional<ConstantView> source =
      matchViewChain(op->getOperand(0), depth + 1);
  if (!source)
    return std::nullopt;
  std::optional<Layout> layout =
      isa<ViewOp>(op)
          ? source->layout.view(cast<ViewOp>(op).getAccess())
          : source->layout.reshape(shapeOf(op->getOperand(0)), shapeOf(array));
  if (!layout || !layout->offset.isStatic())
    return std::nullopt;
  for (auto [extent, stride] : llvm::zip(shapeOf(array), layout->strides)) {
    if (extent == 1)
      stride = 0;
    if (stride != 0 && !(extent.isStatic() && stride.isStatic()))
      return std::nullopt;
  }
  return ConstantView{source->storage, *layout};
}

std::optional<ConstantView> ConstantView::match(Value array) {
  return matchViewChain(array, 0);
}

void forEachOffset(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                   int64_t offset, function_ref<void(int64_t)> visit) {
  if (shape.empty())
    return visit(offset);
  if (llvm::is_contained(shape, 0))
    return;
  for (int64_t index = 0; index < shape[0]; ++index, offset += strides[0])
    if (shape.size() == 1)
      visit(offset);
    else
      forEachOffset(shape.drop_front(), strides.drop_front(), offset, visit);
}

bool allElements(Value array, function_ref<bool(ArrayRef<char>)> test) {
  std::optional<ConstantView> view = ConstantView::match(array);
  if (!view)
    return false;
  if (typeOf(array).getNumElements() == 0)
    return true;
  SmallVector<int64_t> shape, strides;
  for (auto [extent, stride] :
       llvm::zip(shapeOf(array), view->layout.strides)) {
    shape.push_back(stride == 0 ? 1 : extent.getStatic());
    strides.push_back(stride.getStatic());
  }
  const ArrayRef<char> data = getRawData(view->storage);
  const unsigned bytes = typeOf(array).getElementBytes();
  auto holdsAt = [&](int64_t at) {
    return test(data.slice(at * bytes, bytes));
  };
  // Most questions about weights are settled by the first element.
  bool holds = holdsAt(view->layout.offset.getStatic());
  if (holds)
    forEachOffset(shape, strides, view->layout.offset.getStatic(),
                  [&](int64_t at) { holds = holds && holdsAt(at); });
  return holds;
}

bool isZero(Value array) {
  auto zero = [](ArrayRef<char> bytes) {
    return llvm::all_of(bytes, [](char byte) { return byte == 0; });
  };
  llvm::SmallSetVector<Value, 4> parts;
  parts.insert(array);
  for (size_t next = 0; next < parts.size(); ++next) {
    const Value part = parts[next];
    if (!isExternal(part) && allElements(part, zero))
      continue;
    Operation *op = part.getDefiningOp();
    if (!isa_and_nonnull<ViewOp, ReshapeOp, ConcatOp>(op))
      return false;
    parts.insert_range(op->getOperands());
  }
  return true;
}

TypedAttr matchSplat(Value array) {
  std::optional<ConstantView> view = ConstantView::match(array);
  if (!view || getExternalOrigin(view->storage) ||
      typeOf(array).getNumElements() == 0)
    return {};
  for (auto [extent, stride] : llvm::zip(shapeOf(array), view->layout.strides))
    if (extent != 1 && stride != 0)
      return {};
  const unsigned bytes = typeOf(array).getElementBytes();
  auto scalar = DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get({}, elementTypeOf(array)),
      getRawData(view->storage)
          .slice(view->layout.offset.getStatic() * bytes, bytes));
  return scalar.getSplatValue<TypedAttr>();
}

} // namespace rnnc
