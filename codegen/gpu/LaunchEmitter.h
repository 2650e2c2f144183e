// Emits launches: a kernel for the device, and the host's call of it.

#ifndef RNNC_CODEGEN_GPU_LAUNCHEMITTER_H
#define RNNC_CODEGEN_GPU_LAUNCHEMITTER_H

#include "codegen/emit/ModuleEmitter.h"
#include "codegen/gpu/Task.h"

namespace rnnc {

struct GpuKernel {
  std::string name;
  Footprint footprint;
  size_t parameters;
};

/// A constant of the host's module, which is uploaded when the model is loaded.
struct GpuConstant {
  std::string global;
  int64_t bytes, offset;
};

/// The model's entry points are those of a CPU, but where they would call
/// kernels they launch them. The kernels go into a module of their own.
class LaunchEmitter : public ModuleEmitter {
public:
  LaunchEmitter(Plan &plan, const Target &target);

  void emitCalls(Emitter &e, Steps &steps) override;
  /// Refuses a kernel that has more parameters than a launch can pass.
  LogicalResult checkKernels() const;

  ModuleOp getDeviceModule() { return *device; }

  Plan &plan;
  SmallVector<GpuKernel, 0> kernels;
  llvm::MapVector<Buffer *, GpuConstant> constants;
  int64_t constantBytes = 0;

private:
  class Parameters;

  Value getDeviceAddress(Emitter &e, Buffer *buffer);
  void callRuntime(Emitter &e, StringRef name, ValueRange rest);
  void emitUpload(Emitter &e, const Upload &upload);
  size_t addKernel(func::FuncOp function, const Footprint &footprint);
  void emitLaunch(Emitter &e, Launch &launch);

  OwningOpRef<ModuleOp> device;
  SmallVector<func::FuncOp, 0> functions;
  /// The entry point's array for the arguments of a launch.
  Value arguments;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_GPU_LAUNCHEMITTER_H
