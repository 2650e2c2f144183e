// Arguments that a model is likely to accept, made from a seed.

#ifndef RNNC_TOOLS_RNNC_RANDOMINPUTS_H
#define RNNC_TOOLS_RNNC_RANDOMINPUTS_H

#include "tools/rnnc/Executable.h"

#include <random>

namespace rnnc {

class RandomInputs {
public:
  /// Studies the function, and keeps no reference to it.
  RandomInputs(func::FuncOp model, uint64_t seed);

  /// A value for each dim that meets the model's requirements: `wanted` if that
  /// does, and otherwise the result of a search.
  SmallVector<int64_t> chooseExtents(ArrayRef<int64_t> wanted);

  /// Floats, states included, lie between -1 and 1. Integers fit the tables
  /// that they index and the sequences that they measure. With `integers`, all
  /// integers have that value instead.
  Expected<Tensors> generate(ArrayRef<int64_t> extents,
                             std::optional<int64_t> integers = std::nullopt);

private:
  /// What the model does with an integer argument.
  struct Uses {
    /// The values must lie below each of these.
    Shape limits;
    bool isLength = false;
  };
  struct Requirement {
    /// It must be 0, or at most 0.
    Extent excess;
    bool atMost;
  };

  static Uses findUses(Value argument);
  std::optional<int64_t> evaluate(const Extent &extent,
                                  ArrayRef<int64_t> extents) const;
  bool isAllowed(ArrayRef<int64_t> extents) const;
  int64_t draw(int64_t low, int64_t high);

  Interface interface;
  std::vector<Uses> uses;
  std::vector<Requirement> requirements;
  // Unlike the distributions, the engine is the same in every C++ library.
  std::mt19937_64 engine;
};

/// As in `time=5, batch=2`.
std::string formatExtents(ArrayRef<Dim> dims, ArrayRef<int64_t> extents);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_RANDOMINPUTS_H
