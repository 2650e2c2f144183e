// How often a model chooses the same class as its reference.

#ifndef RNNC_TOOLS_RNNC_TOPCLASSES_H
#define RNNC_TOOLS_RNNC_TOPCLASSES_H

#include "ir/eval/HostTensor.h"

namespace rnnc {

/// Counts decisions for each output that can hold classes. A model does not say
/// which those are, so they are told by how they are computed.
class TopClasses {
public:
  enum class Kind : uint8_t {
    /// A score for each class, of which the largest wins.
    Scores,
    /// One probability, which decides by being above a half or not.
    Probability,
    /// Integers or booleans, such as those of an ArgMax.
    Labels,
  };
  struct Count {
    std::string output;
    Kind kind;
    /// For scores: their axis in the model's output, and its extent.
    unsigned axis = 0;
    int64_t classes = 0;
    int64_t agreeing = 0, total = 0;
  };

  /// Counts nothing.
  TopClasses() = default;
  /// The model must be as it was imported, and need not outlive this.
  explicit TopClasses(func::FuncOp model);

  /// Takes a result of one call, or of several with an axis in front. The
  /// tensors have one shape.
  void add(const Port &port, const HostTensor &given, const HostTensor &right);

  /// Those outputs for which something was counted, in the model's order.
  std::vector<Count> getCounts() const;

private:
  struct Output {
    Port port;
    /// What the model's operations say of it, if anything.
    std::optional<Kind> kind = std::nullopt;
    unsigned axis = 0;
    /// The first values settle what it is, since they can show a softmax.
    bool isSettled = false;
    int64_t agreeing = 0, total = 0;
  };

  std::vector<Output> outputs;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_TOPCLASSES_H
