// Keeps a call away from instructions that its processor lacks.

#ifndef RNNC_CODEGEN_LLVM_DISPATCH_H
#define RNNC_CODEGEN_LLVM_DISPATCH_H

#include "codegen/target/Target.h"

#include "llvm/IR/Module.h"

namespace rnnc {

/// 1 for `x86-64`, 2 for `x86-64-v2` and so on; 0 for any other CPU.
unsigned getX86Level(const Target &target);

struct LevelCode {
  const Target &target;
  std::unique_ptr<llvm::Module> module;
};

/// Has each entry point that runs the model return `RNNC_ERROR_CPU` on a
/// processor that lacks something that its code uses. The other entry points
/// are compiled for the oldest processor of the family.
///
/// The code of any higher levels of x86-64, lowest first, moves into `module`.
/// A call then takes the highest that the processor and the context allow, and
/// the size functions give enough for any.
void addDispatch(llvm::Module &module, const Target &target,
                 MutableArrayRef<LevelCode> higher);

} // namespace rnnc

#endif // RNNC_CODEGEN_LLVM_DISPATCH_H
