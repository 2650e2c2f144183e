// Emits the integer arithmetic of `codegen/schedule/FixedPoint.h`.

#ifndef RNNC_CODEGEN_CPU_FIXEDKERNEL_H
#define RNNC_CODEGEN_CPU_FIXEDKERNEL_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

class FixedKernel {
public:
  explicit FixedKernel(const Kernel &kernel) : kernel(&kernel) {}

  Value startSum(Emitter &e, unsigned sum, Value init) const;

  /// `total + integers * unitScale * rowScale`, for a term that reads `lhs`.
  /// The total may be null, and the row's scale is a power of two.
  Value addToSum(Emitter &e, unsigned sum, const Ref &lhs, Value total,
                 Value integers, Value unitScale, Value rowScale) const;

  /// Takes the kernel's inputs as floats and its sums in fixed point, and
  /// leaves its outputs as floats.
  void emitMaps(Emitter &e, MutableArrayRef<Value> values) const;

private:
  const Kernel *kernel;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_FIXEDKERNEL_H
