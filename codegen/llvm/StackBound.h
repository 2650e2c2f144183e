// The most stack that a call into a module uses.

#ifndef RNNC_CODEGEN_LLVM_STACKBOUND_H
#define RNNC_CODEGEN_LLVM_STACKBOUND_H

#include "codegen/target/Target.h"

#include "llvm/IR/Module.h"

namespace rnnc {

/// Construct it before the module's machine code is made. It then learns the
/// size of each frame from the back end.
class StackBound {
public:
  StackBound(llvm::Module &module, const Target &target);

  /// The deepest chain of calls. `usesHelpers` says that the object calls the C
  /// compiler's own routines, such as those for floats without an FPU.
  int64_t getBytes(bool usesHelpers) const;

private:
  struct Listener;

  const llvm::Module &module;
  const Target &target;
  /// The module's context owns the listener, and may outlive this object.
  std::shared_ptr<DenseMap<const llvm::Function *, int64_t>> frames;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_LLVM_STACKBOUND_H
