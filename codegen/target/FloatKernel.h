// Instructions that shorten functions such as exp, on machines that have them.

#ifndef RNNC_CODEGEN_TARGET_FLOATKERNEL_H
#define RNNC_CODEGEN_TARGET_FLOATKERNEL_H

#include "mlir/IR/Builders.h"

namespace rnnc {
using namespace mlir;

/// Each method takes and gives vectors of floats.
class FloatKernel {
public:
  virtual ~FloatKernel() = default;

  /// Whether the other methods take vectors of this many lanes.
  virtual bool takes(int64_t lanes) const = 0;
  /// Bounds `x` by `-most` and `most`. A NaN may become either of them.
  virtual Value clampSize(ImplicitLocOpBuilder &b, Value x,
                          Value most) const = 0;
  /// `x * 2^n`, where `n` is a whole number of any size, infinite or NaN.
  virtual Value scale(ImplicitLocOpBuilder &b, Value x, Value n) const = 0;
};

/// It needs the extensions F, VL and DQ.
const FloatKernel &getAvx512FloatKernel();

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_FLOATKERNEL_H
