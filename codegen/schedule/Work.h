// What each layer of a finished plan must compute and read, from which
// `rnnc bench` tells the least time that it could take.

#ifndef RNNC_CODEGEN_SCHEDULE_WORK_H
#define RNNC_CODEGEN_SCHEDULE_WORK_H

#include "codegen/target/DotShape.h"
#include "ir/extent/Extent.h"

namespace rnnc {

struct Plan;

/// In the profile of a microcontroller, a layer's functions are named with this
/// and then the layer's number, so that a trace can tell where each begins.
constexpr llvm::StringLiteral kLayerPrefix = "layer.";

/// A loop of the plan, or the whole call, which has one turn.
struct WorkLoop {
  Extent count = 1, stride = 1;
  /// The packed weights that one turn reads.
  int64_t weightBytes = 0;
  std::shared_ptr<WorkLoop> outer = nullptr;
};

/// One run of a step, in the first turn of every loop around it. No extent
/// mentions the symbols of steps.
struct StepWork {
  std::shared_ptr<const WorkLoop> loop;

  struct Products {
    /// One for each lane of a multiply-add, or of a dot product.
    Extent count;
    std::optional<DotShape> dot = {};
    /// The part of them that is left where zeros are not stored.
    double density = 1;
  };
  llvm::SmallVector<Products, 2> products = {};
  /// How often it takes a function such as tanh or exp.
  Extent functions = 0;
  /// The bytes of packed weights that it loads, and those of all other arrays.
  int64_t weightBytes = 0;
  Extent dataBytes = 0;
  /// Whether an earlier step reads the same weights, as in an unrolled scan.
  bool rereadsWeights = false;
  /// Whether it reads them backwards in every other turn.
  bool alternates = false;
};

struct LayerWork {
  std::vector<StepWork> steps;
};

/// Gives one entry for each of `Plan::timedLayers`. The plan must be for a CPU,
/// with its scans lowered. A loop that data can end early counts in full, and
/// a branch within a layer not at all.
std::vector<LayerWork> countWork(Plan &plan);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_WORK_H
