// One object that holds a model for several levels of x86-64.

#ifndef RNNC_CODEGEN_DISPATCH_H
#define RNNC_CODEGEN_DISPATCH_H

#include "codegen/Target.h"

#include "llvm/IR/Module.h"

namespace rnnc {

/// 1 for `x86-64`, 2 for `x86-64-v2` and so on; 0 for any other CPU.
unsigned getX86Level(const Target &target);

struct LevelCode {
  const Target &target;
  std::unique_ptr<llvm::Module> module;
};

/// Moves the code of higher levels, lowest first, into `module`. Its entry
/// points that take a context then call the highest level that the context
/// allows, and its size functions give enough for any.
void addDispatch(llvm::Module &module, MutableArrayRef<LevelCode> higher);

} // namespace rnnc

#endif // RNNC_CODEGEN_DISPATCH_H
