#include "codegen/gpu/GpuProgram.h"

#include "codegen/gpu/HostInterface.h"
#include "codegen/gpu/Kernels.h"
#include "codegen/llvm/Lowering.h"
#include "codegen/target/Nvidia.h"
#include "runtime/rnnc_gpu.h"

namespace rnnc {

struct GpuProgram::Parts {
  ModuleEmitter &host;
  Plan &plan;
  const CompileOptions &options;
  Location location;
  LaunchEmitter launches{host, plan, options.target};
  PtxBackend backend{*options.target.gpu};
  std::unique_ptr<llvm::Module> kernels = nullptr;
  std::string ptx = {};
};

GpuProgram::GpuProgram(ModuleEmitter &host, Plan &plan,
                       const CompileOptions &options, Location location)
    : parts(new Parts{host, plan, options, location}) {
  LaunchEmitter &launches = parts->launches;
  launches.schedule();
  host.launcher = [&launches](Emitter &e, Emitter::Environment &outer,
                              Steps &steps) {
    launches.emitCalls(e, outer, steps);
  };
}

GpuProgram::~GpuProgram() = default;

LogicalResult GpuProgram::finishHost() {
  const LaunchEmitter &launches = parts->launches;
  const Target &target = parts->options.target;
  for (const GpuKernel &kernel : launches.kernels)
    if (kernel.parameters > RNNC_GPU_MAX_PARAMETERS)
      return emitError(parts->location, "a loop of the model uses ")
             << kernel.parameters << " arrays and extents, but a kernel takes "
             << RNNC_GPU_MAX_PARAMETERS << " at most";
  for (const auto &[tier, text] : launches.getScans())
    if (target.gpu->tier.value_or(tier) != tier)
      emitWarning(parts->location, "a scan does not fit the tier ")
          << getName(*target.gpu->tier) << ", and runs as " << text;
  emitMeasure(parts->host, parts->plan, target, launches.hostInputs);
  return success();
}

LogicalResult GpuProgram::addTo(llvm::Module &module) {
  LaunchEmitter &launches = parts->launches;
  const Gpu &gpu = *parts->options.target.gpu;
  parts->kernels = lowerToLLVM(launches.getDeviceModule(), module.getContext());
  if (!parts->kernels)
    return failure();
  parts->backend.optimize(*parts->kernels, launches.kernels);
  if (gpu.emulated)
    addEmulatedKernels(*parts->kernels, module);
  else
    parts->ptx = parts->backend.emitPtx(*parts->kernels);
  addGpuInterface(module, parts->options.name, parts->plan.interface, gpu,
                  launches, parts->ptx);
  return success();
}

void GpuProgram::print(Level level, raw_ostream &os) {
  if (level == Level::Vector)
    parts->launches.getDeviceModule().print(os);
  else if (level == Level::LLVM)
    os << *parts->kernels;
  else
    os << (parts->ptx.empty() ? parts->backend.emitPtx(*parts->kernels)
                              : parts->ptx);
}

void GpuProgram::describe(CompiledModel &model) const {
  llvm::append_range(model.gpuScans,
                     llvm::make_second_range(parts->launches.getScans()));
  model.hostInputs = parts->launches.hostInputs;
  // The PTX lies among the constants, but is code.
  const auto ptxBytes = static_cast<int64_t>(parts->ptx.size());
  model.codeBytes += ptxBytes;
  model.constantBytes -= ptxBytes;
}

} // namespace rnnc
