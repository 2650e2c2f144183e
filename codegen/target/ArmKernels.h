// The micro-kernels of 32-bit Arm. They hold a little inline assembly, where
// LLVM would otherwise run out of registers.

#ifndef RNNC_CODEGEN_TARGET_ARMKERNELS_H
#define RNNC_CODEGEN_TARGET_ARMKERNELS_H

#include "codegen/target/Architecture.h"

namespace rnnc {

/// Chooses by the core's features, and by the fields that `target` has so far.
std::shared_ptr<MicroKernel> makeArmKernel(const Target &target,
                                           const CpuFeatures &features);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_ARMKERNELS_H
