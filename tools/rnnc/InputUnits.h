// Guesses from a model's weights which features of its inputs are far from 1.

#ifndef RNNC_TOOLS_RNNC_INPUTUNITS_H
#define RNNC_TOOLS_RNNC_INPUTUNITS_H

#include "tools/rnnc/Executable.h"

#include <map>

namespace rnnc {

/// Training gives a feature in large units small weights, and the reverse.
/// Random numbers around 1 would not show what rounding those weights costs.
class InputUnits {
public:
  /// Studies the function, and keeps no reference to it.
  explicit InputUnits(func::FuncOp model);

  bool areOrdinary() const { return units.empty(); }
  /// Multiplies each feature by its unit.
  void applyTo(Tensors &arguments) const;

private:
  /// A unit for each position along an axis, from `start` on.
  struct Features {
    unsigned axis;
    int64_t start;
    ArrayRef<double> units;
  };

  void readWeights(Value operand, unsigned axis, Value weights,
                   unsigned columnAxis);
  void traceToInput(Value array, Features features);

  /// By argument, axis and position.
  std::map<std::tuple<unsigned, unsigned, int64_t>, double> units;
  int stepsLeft = 0;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_INPUTUNITS_H
