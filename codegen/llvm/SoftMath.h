// Keeps the back end from calling libm.

#ifndef RNNC_CODEGEN_LLVM_SOFTMATH_H
#define RNNC_CODEGEN_LLVM_SOFTMATH_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace rnnc {

/// Writes out each square root, minimum, maximum and fused multiply-add that
/// the machine has no instruction for.
void expandMissingMath(llvm::Module &module,
                       const llvm::TargetMachine &machine);

} // namespace rnnc

#endif // RNNC_CODEGEN_LLVM_SOFTMATH_H
