// Imports a model as a structure, and weights that another model may replace.

#ifndef RNNC_FRONTEND_ONNX_WEIGHTS_EXTERNALWEIGHTS_H
#define RNNC_FRONTEND_ONNX_WEIGHTS_EXTERNALWEIGHTS_H

#include "frontend/Import.h"

namespace rnnc {

/// All that a model is, but for its names and the values of its weights. Stored
/// blobs hold `digest`, so no release may compute it in another way.
struct ModelStructure {
  struct Weight {
    std::string name;
    /// As in `float32[1, 64, 16]`.
    std::string type;
  };
  /// In the order of their first use.
  std::vector<Weight> weights;
  /// Of the operators, their attributes and their connections.
  uint64_t graphDigest = 0;
  /// Of those, the types of the weights, and the values of other constants.
  uint64_t digest = 0;
};

enum class WeightValues : uint8_t {
  /// Those of the file.
  Trained,
  /// Fixed pseudo-random numbers, which depend only on the structure. Where
  /// they end up shows how a compilation lays weights out.
  Probe,
};

/// As `importModel`, but each weight becomes an external constant.
ImportResult importWithExternalWeights(SourceModel model,
                                       const ImportOptions &options,
                                       MLIRContext &context,
                                       WeightValues values,
                                       ModelStructure &structure);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_WEIGHTS_EXTERNALWEIGHTS_H
