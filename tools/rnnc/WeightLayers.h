// Which weights belong to which node, for `--weights LAYER=TYPE`.

#ifndef RNNC_TOOLS_RNNC_WEIGHTLAYERS_H
#define RNNC_TOOLS_RNNC_WEIGHTLAYERS_H

#include "codegen/Compile.h"

namespace rnnc {

/// A node with weights that `--weights` narrows.
struct WeightLayer {
  /// As messages call it, as in `LSTM 'encoder'`.
  std::string node;
  /// Its shortest name for `--weights`: `encoder`, unless another layer shares
  /// that.
  std::string name;
};

/// The layers that are not kept in f32, in the order of the model, which must
/// be as it was imported. Of nodes that share their weights, as the steps of an
/// unrolled cell do, only the first is listed.
std::vector<WeightLayer> findWeightLayers(func::FuncOp model,
                                          const CompileOptions &options);

/// Marks the weights of each of `options.layerWeights`; see
/// `ir/dialect/Trained.h`. Fails if a name is not that of such a layer.
llvm::Error markWideLayers(func::FuncOp model, const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_WEIGHTLAYERS_H
