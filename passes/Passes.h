// The passes, and the pipelines that take a model from level to level.

#ifndef RNNC_PASSES_PASSES_H
#define RNNC_PASSES_PASSES_H

#include "ir/dialect/Ops.h"
#include "passes/WeightType.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace rnnc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

/// From layers to optimised scans. `unroll` overrides the cost model. The last
/// argument is `CompileOptions::asFirstRelease`.
void buildScanPipeline(OpPassManager &passes, std::optional<int64_t> unroll,
                       bool merge = true, bool asFirstRelease = false);

/// From scans to scans that advance many streams at once.
void buildBatchPipeline(OpPassManager &passes);

/// From scans to stages, which the code generator takes.
void buildStagePipeline(OpPassManager &passes, bool fuse,
                        WeightType weights = WeightType::F32);

} // namespace rnnc

#endif // RNNC_PASSES_PASSES_H
