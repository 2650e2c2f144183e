#include "tools/rnnc/Comparison.h"

#include <cmath>

namespace rnnc {

double getDistance(const HostTensor &actual, const HostTensor &expected,
                   int64_t index) {
  const double a = actual.getDouble(index), b = expected.getDouble(index);
  if (!isFloat(actual.dtype))
    return a == b && (isFloat(expected.dtype) ||
                      actual.getInt(index) == expected.getInt(index))
               ? 0
               : INFINITY;
  if (a == b || (std::isnan(a) && std::isnan(b)))
    return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : INFINITY;
}

double getErrorScale(const HostTensor &expected) {
  double scale = 1;
  for (int64_t i = 0; i < expected.getNumElements(); ++i)
    if (const double value = expected.getDouble(i); std::isfinite(value))
      scale = std::max(scale, std::abs(value));
  return scale;
}

Comparison compare(const HostTensor &actual, const HostTensor &expected,
                   double tolerance) {
  const int64_t count = expected.getNumElements();
  Comparison result;
  if (count == 0)
    return result;

  const double scale = getErrorScale(expected);
  int64_t worst = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double error = getDistance(actual, expected, i) / scale;
    result.wrong += error > tolerance;
    if (error > result.error) {
      result.error = error;
      worst = i;
    }
  }
  result.actual = actual.getDouble(worst);
  result.expected = expected.getDouble(worst);
  for (const int64_t extent : llvm::reverse(expected.shape)) {
    result.position.insert(result.position.begin(), worst % extent);
    worst /= extent;
  }
  return result;
}

HostTensor toReals(const HostTensor &tensor, const Port &port) {
  if (!port.quantization)
    return tensor;
  const auto [scale, zeroPoint] = *port.quantization;
  HostTensor reals = HostTensor::zeros(DType::Float64, tensor.shape);
  for (const int64_t at : llvm::seq(tensor.getNumElements()))
    reals.setDouble(at, (tensor.getDouble(at) - zeroPoint) * scale);
  return reals;
}

llvm::json::Value toJsonNumber(double value) {
  return std::isfinite(value) ? llvm::json::Value(value) : nullptr;
}

} // namespace rnnc
