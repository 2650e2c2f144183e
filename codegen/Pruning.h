// What `rnnc inspect` says about pruned weights.

#ifndef RNNC_CODEGEN_PRUNING_H
#define RNNC_CODEGEN_PRUNING_H

#include "codegen/Compile.h"

namespace rnnc {

struct Plan;

/// A block of a matrix: the weights between some outputs and some inputs.
struct BlockSize {
  int64_t units, inputs;
};

/// A product whose code skips blocks of zeros.
struct PrunedProduct {
  /// As in `LSTM 'encoder'`; empty if it is not known.
  std::string node;
  BlockSize block;
  /// The share of its weights that is stored.
  double share;
};
std::vector<PrunedProduct> listPrunedProducts(Plan &plan);
/// Plans the module to find out, and consumes its contents.
FailureOr<std::vector<PrunedProduct>>
findPrunedProducts(ModuleOp module, const CompileOptions &options);

struct PruningGain {
  BlockSize block;
  double speedUp;
};
/// The usual shapes of block that pay on the target, by the cost model: for the
/// products of one step of 256 units, with a third of the blocks kept.
std::vector<PruningGain> estimatePruningGains(MLIRContext &context,
                                              const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_CODEGEN_PRUNING_H
