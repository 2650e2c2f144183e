// From the device's module to PTX, or to code for the emulator.

#ifndef RNNC_CODEGEN_GPU_KERNELS_H
#define RNNC_CODEGEN_GPU_KERNELS_H

#include "codegen/gpu/LaunchEmitter.h"

#include "llvm/IR/Module.h"

namespace rnnc {

/// Marks the kernels as such, and cleans the code up.
void optimizeKernels(llvm::Module &module, ArrayRef<GpuKernel> kernels,
                     const Gpu &gpu);
std::string emitPtx(const llvm::Module &module, const Gpu &gpu);

/// Adds a copy of optimised kernels to the host's module, with calls of
/// runtime/rnnc_emulator_fibres.c in place of the GPU's own instructions. Each
/// becomes a function of the same name that takes an array of its arguments.
void addEmulatedKernels(const llvm::Module &device, llvm::Module &host);

} // namespace rnnc

#endif // RNNC_CODEGEN_GPU_KERNELS_H
