// Emits launches: a kernel for the device, and the host's call of it.

#ifndef RNNC_CODEGEN_GPU_LAUNCHEMITTER_H
#define RNNC_CODEGEN_GPU_LAUNCHEMITTER_H

#include "codegen/emit/ModuleEmitter.h"
#include "codegen/gpu/Launches.h"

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

/// Takes the place of the calls that an entry point would make on a CPU.
class LaunchEmitter {
public:
  LaunchEmitter(ModuleEmitter &host, Plan &plan, const Target &target);

  /// Orders the plan's steps into launches. Comes before `allocateBuffers`.
  void schedule();
  /// Emits the plan's steps, or other ones that the entry point has made.
  void emitCalls(Emitter &e, Emitter::Environment &outer, Steps &steps);

  ModuleOp getDeviceModule() { return *device; }
  ArrayRef<std::pair<Tier, std::string>> getScans() const {
    return scheduler.scans;
  }

  SmallVector<GpuKernel, 0> kernels;
  llvm::MapVector<Buffer *, GpuConstant> constants;
  int64_t constantBytes = 0;
  /// The inputs that decide extents. The host reads those, so they are its.
  SmallVector<unsigned> hostInputs;

private:
  class Parameters;

  void redirectHostBuffers(Steps &steps);
  Step guardByStatus(bool hasFailed, Steps steps);
  Value getDeviceAddress(Emitter &e, Buffer *buffer);
  void callRuntime(Emitter &e, Emitter::Environment &outer, StringRef name,
                   ValueRange rest);
  void put(Emitter &e, Emitter::Environment &outer, Buffer *to, Buffer *from);
  size_t addKernel(func::FuncOp function, const Footprint &footprint);
  void emitLaunch(Emitter &e, Emitter::Environment &outer, HostStep &launch);
  void emitSteps(Emitter &e, Emitter::Environment &outer,
                 MutableArrayRef<HostStep> steps);
  void emitEnd(Emitter &e, Emitter::Environment &outer, Steps commit);

  ModuleEmitter &host;
  Plan &plan;
  const Target &target;
  OwningOpRef<ModuleOp> device;
  /// Four bytes of the workspace, and the word that reports them to the host.
  Buffer *status, *failure;
  LaunchScheduler scheduler;
  std::vector<HostStep> launches, emptyChunkLaunches;
  /// The workspace's copy of each buffer that only the host has.
  llvm::MapVector<Buffer *, Buffer *> copies;
  SmallVector<func::FuncOp, 0> functions;
  /// The entry point's array for the arguments of a launch.
  Value arguments;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_GPU_LAUNCHEMITTER_H
