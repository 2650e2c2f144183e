#include "tools/rnnc/run/Runner.h"

namespace rnnc {

const RunnerKind *findRunner(const Target &target) {
  for (const RunnerKind *kind : {&kGpuRunner, &kGpuEmulatorRunner,
                                 &kInProcessRunner, &kQemuRunner, &kNodeRunner})
    if (kind->accepts(target))
      return kind;
  return nullptr;
}

std::array<std::string, 4> Runner::getSymbols() const {
  const bool stateful = !model.interface.states.empty();
  return {model.name + "_workspace_size", model.name + "_output_shapes",
          model.name + (stateful ? "_reset" : "_run"),
          model.name + (stateful ? "_step" : "_run")};
}

} // namespace rnnc
