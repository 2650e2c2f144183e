// From LLVM IR to machine code.

#ifndef RNNC_CODEGEN_LLVM_BACKEND_H
#define RNNC_CODEGEN_LLVM_BACKEND_H

#include "codegen/target/Target.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Target/TargetMachine.h"

namespace rnnc {

struct MachineCode {
  std::unique_ptr<llvm::MemoryBuffer> file;
  int64_t codeBytes = 0, constantBytes = 0, stackBytes = 0;
  /// By the names that the module has.
  llvm::StringMap<int64_t> symbolBytes;
};

class Backend {
public:
  explicit Backend(const Target &target);

  /// Sets the functions' attributes and cleans the code up. The kernels arrive
  /// tiled, unrolled and vectorised, so this is a short pipeline.
  void optimize(llvm::Module &module) const;
  llvm::Expected<MachineCode> emitObject(llvm::Module &module) const;
  void printAssembly(llvm::Module &module, raw_ostream &os) const;

private:
  Target target;
  std::unique_ptr<llvm::TargetMachine> machine;
};

/// Runs LLVM's passes, given as `opt -passes` takes them.
void runPipeline(llvm::TargetMachine &machine, llvm::Module &module,
                 StringRef pipeline);
SmallVector<char, 0> emitFile(llvm::TargetMachine &machine,
                              llvm::Module &module, llvm::CodeGenFileType type);

/// Writes out each square root, minimum, maximum and fused multiply-add that
/// the machine has no instruction for.
void expandMissingMath(llvm::Module &module,
                       const llvm::TargetMachine &machine);

/// The bytes of each function's frame. They are filled in while the module's
/// machine code is made, and last as long as its context.
using FrameSizes = DenseMap<const llvm::Function *, int64_t>;
const FrameSizes &watchFrames(llvm::Module &module, const Target &target);
/// The stack that the deepest chain of calls takes. `usesHelpers` says that the
/// object calls the C compiler's own routines, such as those for soft floats.
int64_t boundStack(const llvm::Module &module, const Target &target,
                   const FrameSizes &frames, bool usesHelpers);

} // namespace rnnc

#endif // RNNC_CODEGEN_LLVM_BACKEND_H
