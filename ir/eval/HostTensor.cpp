#include "ir/eval/HostTensor.h"

#include "ir/eval/Element.h"
#include "ir/eval/HostMemory.h"

namespace rnnc {

HostTensor HostTensor::zeros(DType dtype, ArrayRef<int64_t> shape) {
  const int64_t bytes =
      (product(toShape(shape)) * getBytes(dtype)).staticOr(INT64_MAX);
  expectRoomFor(bytes);
  return {dtype, SmallVector<int64_t>(shape), std::vector<char>(bytes)};
}

double HostTensor::getDouble(int64_t index) const {
  const Element element = loadElement(dtype, bytes.data(), index);
  if (isFloat(dtype))
    return element.real;
  if (dtype == DType::UInt64)
    return static_cast<double>(static_cast<uint64_t>(element.integer));
  return static_cast<double>(element.integer);
}

void HostTensor::setDouble(int64_t index, double value) {
  if (isFloat(dtype))
    storeElement(dtype, bytes.data(), index, Element::fromReal(value));
  else if (dtype == DType::Bool)
    setInt(index, value != 0);
  else
    setInt(index, static_cast<int64_t>(value));
}

int64_t HostTensor::getInt(int64_t index) const {
  return loadElement(dtype, bytes.data(), index).integer;
}

void HostTensor::setInt(int64_t index, int64_t value) {
  storeElement(dtype, bytes.data(), index, Element::fromInteger(value));
}

} // namespace rnnc
