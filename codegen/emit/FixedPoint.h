// Runs an int8 cell in integers, for cores without a float unit.
//
// Values have 16 bits before the point and 16 after. Each addend of a sum must
// stay below 4,096, and anything else that is loaded, such as an LSTM's cell
// state, below 16,384. Otherwise the call fails, as it does for a NaN.
//
// A signal, such as the input product, may instead saturate at 16,384, if all
// that is added to it could not bring it back into its activation's range.

#ifndef RNNC_CODEGEN_EMIT_FIXEDPOINT_H
#define RNNC_CODEGEN_EMIT_FIXEDPOINT_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Marks each kernel whose terms are all int8, in which every sum and every
/// input but the state ends in tanh or a sigmoid, and no operation can
/// overflow.
void chooseFixedPoint(Plan &plan, const Target &target);

/// The integer arithmetic of one such kernel.
class FixedKernel {
public:
  explicit FixedKernel(const Kernel &kernel);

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
  /// For each input and sum among the values, whether its signal may saturate.
  SmallVector<bool> saturates;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_FIXEDPOINT_H
