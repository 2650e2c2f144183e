// The activation functions that are both operators and parts of layers.

#ifndef RNNC_FRONTEND_ONNX_OPS_ACTIVATIONS_H
#define RNNC_FRONTEND_ONNX_OPS_ACTIVATIONS_H

#include "ir/dialect/Ops.h"

namespace rnnc {

struct ActivationInfo {
  StringLiteral name;
  ActivationKind kind;
  /// The default of each parameter that the function takes.
  std::optional<float> alpha, beta;
};

/// Finds a function by its name in any letter case, or gives null.
const ActivationInfo *findActivation(StringRef name);
/// All names, for a message.
std::string listActivations();

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPS_ACTIVATIONS_H
