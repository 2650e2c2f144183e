#include "ir/eval/HostArray.h"

#include "ir/dialect/Constant.h"
#include "ir/eval/HostMemory.h"

namespace rnnc {

/// The longest iota that counts as a constant.
constexpr int64_t kMaxConstantIota = 1 << 16;

HostArray HostArray::borrow(DType dtype, const char *data,
                            ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return {dtype, data, SmallVector<int64_t>(shape), strides, 0, nullptr};
}

HostArray HostArray::own(HostTensor tensor) {
  auto owner = std::make_shared<const HostTensor>(std::move(tensor));
  HostArray array = borrow(*owner);
  array.owner = owner;
  return array;
}

HostArray HostArray::borrow(const HostTensor &tensor) {
  return borrow(tensor.dtype, tensor.bytes.data(), tensor.shape);
}

HostArray HostArray::borrow(ElementsAttr constant) {
  HostArray array =
      borrow(getHostType(constant.getElementType()),
             getRawData(constant).data(), constant.getShapedType().getShape());
  if (isa<SplatElementsAttr>(constant))
    llvm::fill(array.strides, 0);
  return array;
}

HostArray HostArray::iota(int64_t count, int64_t first) {
  HostTensor tensor = HostTensor::zeros(DType::Int64, count);
  for (int64_t index = 0; index < count; ++index)
    tensor.setInt(index, first + index);
  return own(std::move(tensor));
}

std::optional<HostArray> HostArray::matchConstant(Value value) {
  const SmallVector<int64_t> shape = llvm::map_to_vector(
      shapeOf(value), [](const Extent &extent) { return extent.staticOr(1); });
  if (std::optional<ConstantView> view = ConstantView::match(value)) {
    HostArray array = borrow(view->storage);
    array.shape = shape;
    array.offset = view->layout.offset.getStatic();
    array.strides = llvm::map_to_vector(
        view->layout.strides, [](const Extent &e) { return e.getStatic(); });
    return array;
  }

  auto view = value.getDefiningOp<ViewOp>();
  auto iotaOp = (view ? view.getSource() : value).getDefiningOp<IotaOp>();
  const int64_t count = iotaOp ? shapeOf(iotaOp)[0].staticOr(-1) : -1;
  if (count < 0 || count > kMaxConstantIota)
    return std::nullopt;
  const Access access = view ? view.getAccess() : Access::identity(1);
  for (auto [axis, extent] : llvm::enumerate(shapeOf(value)))
    if (!extent.isStatic() && !access.isBroadcast(axis))
      return std::nullopt;
  return iota(count).view(access, shape);
}

SmallVector<double> HostArray::getReals() const {
  SmallVector<double> reals;
  forEachOffset(shape, strides, offset,
                [&](int64_t at) { reals.push_back(load(at).real); });
  return reals;
}

std::vector<int64_t> HostArray::getOffsets() const {
  expectRoomFor(getNumElements() * sizeof(int64_t));
  std::vector<int64_t> offsets;
  offsets.reserve(getNumElements());
  forEachOffset(shape, strides, 0, [&](int64_t at) { offsets.push_back(at); });
  return offsets;
}

std::optional<HostArray> HostArray::view(const Access &access,
                                         ArrayRef<int64_t> viewShape) const {
  HostArray result = *this;
  result.shape.assign(viewShape);
  result.strides.assign(viewShape.size(), 0);
  if (llvm::is_contained(viewShape, 0))
    return result;
  for (auto [source, start] : llvm::enumerate(access.start)) {
    if (!start.isStatic())
      return std::nullopt;
    int64_t low = start.getStatic(), high = low;
    result.offset += low * strides[source];
    for (auto [axis, count] : llvm::enumerate(viewShape)) {
      const std::optional<int64_t> step =
          access.steps[axis][source].tryStatic();
      if (!step)
        return std::nullopt;
      (*step < 0 ? low : high) += *step * (count - 1);
      result.strides[axis] += *step * strides[source];
    }
    if (low < 0 || high >= shape[source])
      return std::nullopt;
  }
  return result;
}

HostArray HostArray::operator[](int64_t position) const {
  HostArray result = dropAxes(1);
  result.offset += position * strides[0];
  return result;
}

HostArray HostArray::takeAxes(size_t rank) const {
  HostArray result = *this;
  result.shape.truncate(rank);
  result.strides.truncate(rank);
  return result;
}

HostArray HostArray::dropAxes(size_t rank) const {
  HostArray result = *this;
  result.shape.assign(ArrayRef(shape).drop_front(rank));
  result.strides.assign(ArrayRef(strides).drop_front(rank));
  return result;
}

void HostArray::copyTo(HostTensor &target, int64_t first) const {
  forEachOffset(shape, strides, offset, [&](int64_t at) {
    storeElement(target.dtype, target.bytes.data(), first++, load(at));
  });
}

HostTensor HostArray::copy(DType as) const {
  HostTensor tensor = HostTensor::zeros(as, shape);
  copyTo(tensor, 0);
  return tensor;
}

} // namespace rnnc
