// What rounding ties can do to the outputs of a quantised model.
//
// A value beside a tie rounds up or down as the last bits of a float decide,
// and what depends on it then moves by a step of its scale. To find how far,
// the model is evaluated with all such values rounded down, and then all up.

#ifndef RNNC_TOOLS_RNNC_TIES_H
#define RNNC_TOOLS_RNNC_TIES_H

#include "ir/eval/HostTensor.h"

#include "mlir/IR/OwningOpRef.h"

namespace rnnc {

class Ties {
public:
  /// Copies the model. Gives nothing if it quantises no array.
  static std::optional<Ties> find(func::FuncOp model);

  /// Whether ties can account for the largest and the total error in the
  /// model's result `index`. Arguments beyond the model's own are ignored.
  bool explain(ArrayRef<HostTensor> arguments, unsigned index,
               const HostTensor &actual, const HostTensor &expected,
               double tolerance, uint64_t seed) const;

private:
  OwningOpRef<func::FuncOp> down, up;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_TIES_H
