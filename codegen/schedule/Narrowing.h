// Gives the products of a plan f16 or int8 weights.

#ifndef RNNC_CODEGEN_SCHEDULE_NARROWING_H
#define RNNC_CODEGEN_SCHEDULE_NARROWING_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

namespace rnnc {

/// Finds `CompileOptions::wideBuffers` in a plan that was just made of
/// `stages`.
DenseMap<const Buffer *, WeightType> findWideBuffers(ModuleOp stages,
                                                     const Plan &plan);

/// The type that the buffer is to get if a product reads it as its weights.
WeightType getNarrowedType(const Buffer &buffer, const CompileOptions &options);

/// Halves are widened as they are loaded, and so are the bytes of a convolution
/// with few units. Other bytes meet a rounded operand; see `Dots.h`.
///
/// Uneven columns are balanced first; see `passes/Balancing.h`. Fails if
/// external weights need that, and their blob cannot hold it.
LogicalResult narrowWeights(Plan &plan, const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_NARROWING_H
