#include "tools/rnnc/run/Runner.h"

namespace rnnc {

const RunnerKind *findRunner(const Target &target) {
  for (const RunnerKind *kind : {&kGpuRunner, &kGpuEmulatorRunner,
                                 &kInProcessRunner, &kQemuRunner, &kNodeRunner})
    if (kind->accepts(target))
      return kind;
  return nullptr;
}

std::array<std::string, Runner::kEntries> Runner::getSymbols() const {
  const bool stateful = !model.interface.states.empty();
  const std::string run = model.name + (stateful ? "_step" : "_run");
  const bool batches = model.batchWorkspaceBytes.has_value();
  return {model.name + "_workspace_size",
          model.name + "_output_shapes",
          stateful ? model.name + "_reset" : run,
          run,
          model.interface.flushes() ? model.name + "_flush" : run,
          batches ? model.name + "_batch_workspace_size" : run,
          batches ? model.name + "_step_batch" : run};
}

} // namespace rnnc
