// All that compiling for a GPU adds to compiling for a CPU.

#ifndef RNNC_CODEGEN_GPU_GPUPROGRAM_H
#define RNNC_CODEGEN_GPU_GPUPROGRAM_H

#include "codegen/Compile.h"
#include "codegen/emit/ModuleEmitter.h"

#include "llvm/IR/Module.h"

namespace rnnc {

/// The model's entry points are those of a CPU, but where they would call
/// kernels they launch them.
class GpuProgram {
public:
  /// Orders the plan into launches, and takes over `host`'s calls. Comes before
  /// the buffers are allocated.
  GpuProgram(ModuleEmitter &host, Plan &plan, const CompileOptions &options,
             Location location);
  ~GpuProgram();

  /// Comes after the entry points have been emitted.
  LogicalResult finishHost();
  /// Compiles the kernels into the host's module, and adds the GPU's interface.
  LogicalResult addTo(llvm::Module &module);

  /// Prints the kernels, at a level from `Level::Vector` on.
  void print(Level level, raw_ostream &os);
  void describe(CompiledModel &model) const;

private:
  struct Parts;
  std::unique_ptr<Parts> parts;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_GPU_GPUPROGRAM_H
