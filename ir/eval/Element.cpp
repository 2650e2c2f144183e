#include "ir/eval/Element.h"

namespace rnnc {

DType getHostType(Type element, Precision precision) {
  const unsigned bits = element.getIntOrFloatBitWidth();
  if (isa<FloatType>(element)) {
    if (precision == Precision::Double || bits == 64)
      return DType::Float64;
    return bits == 32 ? DType::Float32 : DType::Float16;
  }
  if (bits <= 16)
    return bits == 16 ? DType::Int16 : DType::Int8;
  return bits == 32 ? DType::Int32 : DType::Int64;
}

double decodeHalf(uint16_t bits) {
  // APFloat is too slow to be asked for each of millions of weights.
  static const std::vector<float> kTable = [] {
    std::vector<float> table;
    for (unsigned code = 0; code <= UINT16_MAX; ++code)
      table.push_back(
          APFloat(APFloat::IEEEhalf(), APInt(16, code)).convertToFloat());
    return table;
  }();
  return kTable[bits];
}

uint16_t encodeHalf(double value) {
  APFloat half(value);
  bool losesInfo = false;
  half.convert(APFloat::IEEEhalf(), APFloat::rmNearestTiesToEven, &losesInfo);
  return half.bitcastToAPInt().getZExtValue();
}

void storeElement(DType dtype, char *data, int64_t index, Element element) {
  auto write = [&](auto value) {
    std::memcpy(data + index * int64_t{sizeof(value)}, &value, sizeof(value));
  };
  switch (dtype) {
  case DType::Float16:
    return write(encodeHalf(element.real));
  case DType::Float32:
    return write(static_cast<float>(element.real));
  case DType::Float64:
    return write(element.real);
  case DType::Bool:
    return write(static_cast<uint8_t>(element.integer != 0));
  case DType::Int8:
  case DType::UInt8:
    return write(static_cast<uint8_t>(element.integer));
  case DType::Int16:
  case DType::UInt16:
    return write(static_cast<uint16_t>(element.integer));
  case DType::Int32:
  case DType::UInt32:
    return write(static_cast<uint32_t>(element.integer));
  case DType::Int64:
  case DType::UInt64:
    return write(element.integer);
  }
}

} // namespace rnnc
