// The micro-kernel of x86.

#ifndef RNNC_CODEGEN_TARGET_X86KERNEL_H
#define RNNC_CODEGEN_TARGET_X86KERNEL_H

#include "codegen/target/Architecture.h"

namespace rnnc {

std::shared_ptr<MicroKernel> makeX86Kernel(const CpuFeatures &features);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_X86KERNEL_H
