// One element of a tensor, as the evaluator and the folder compute on it.

#ifndef RNNC_IR_EVAL_ELEMENT_H
#define RNNC_IR_EVAL_ELEMENT_H

#include "ir/dialect/Interface.h"

#include <cstring>

namespace rnnc {

/// The IR's type says which member is meant. An integer is extended to 64 bits
/// by its sign, so an `i1` that is true is -1.
union Element {
  int64_t integer;
  double real;

  static Element fromInteger(int64_t value) { return {value}; }
  static Element fromReal(double value) {
    Element element{};
    element.real = value;
    return element;
  }
};

/// How floats are rounded: all to float64, or each to its type in the IR.
enum class Precision : uint8_t { Double, Native };

/// What holds elements of an IR type. Integers are taken as signed.
DType getHostType(Type element, Precision precision = Precision::Native);

double decodeHalf(uint16_t bits);
uint16_t encodeHalf(double value);

inline Element loadElement(DType dtype, const char *data, int64_t index) {
  auto read = [&](auto value) {
    std::memcpy(&value, data + index * int64_t{sizeof(value)}, sizeof(value));
    return value;
  };
  switch (dtype) {
  case DType::Float16:
    return Element::fromReal(decodeHalf(read(uint16_t{})));
  case DType::Float32:
    return Element::fromReal(read(float{}));
  case DType::Float64:
    return Element::fromReal(read(double{}));
  case DType::Int8:
    return Element::fromInteger(read(int8_t{}));
  case DType::Int16:
    return Element::fromInteger(read(int16_t{}));
  case DType::Int32:
    return Element::fromInteger(read(int32_t{}));
  case DType::Bool:
  case DType::UInt8:
    return Element::fromInteger(read(uint8_t{}));
  case DType::UInt16:
    return Element::fromInteger(read(uint16_t{}));
  case DType::UInt32:
    return Element::fromInteger(read(uint32_t{}));
  case DType::Int64:
  case DType::UInt64:
    return Element::fromInteger(read(int64_t{}));
  }
  llvm_unreachable("unknown element type");
}

/// Rounds a float, and wraps an integer around.
void storeElement(DType dtype, char *data, int64_t index, Element element);

} // namespace rnnc

#endif // RNNC_IR_EVAL_ELEMENT_H
