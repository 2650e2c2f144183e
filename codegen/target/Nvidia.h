// NVIDIA's GPUs as targets. The code that launches is for one of the CPUs.

#ifndef RNNC_CODEGEN_TARGET_NVIDIA_H
#define RNNC_CODEGEN_TARGET_NVIDIA_H

#include "codegen/target/Architecture.h"

namespace rnnc {

ArrayRef<Architecture::Name> getGpuNames();

/// Takes one of those names, and the options that followed it.
llvm::Error describeGpu(Target &target, StringRef name,
                        ArrayRef<StringRef> options);

StringRef getName(Tier tier);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_NVIDIA_H
