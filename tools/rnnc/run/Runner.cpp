#include "tools/rnnc/run/Runner.h"

namespace rnnc {

const RunnerKind *findRunner(const Target &target) {
  const RunnerKind *const kinds[] = {
      &getGpuRunner(),  &getGpuEmulatorRunner(), &getInProcessRunner(),
      &getQemuRunner(), &getNodeRunner(),
  };
  for (const RunnerKind *kind : kinds)
    if (kind->accepts(target))
      return kind;
  return nullptr;
}

std::string getSymbol(const CompiledModel &model, Runner::Entry entry) {
  const bool stateful = !model.interface.states.empty();
  switch (entry) {
  case Runner::Entry::WorkspaceSize:
    return model.name + "_workspace_size";
  case Runner::Entry::OutputShapes:
    return model.name + "_output_shapes";
  case Runner::Entry::Reset:
    return stateful ? model.name + "_reset" : "";
  case Runner::Entry::Run:
    return model.name + (stateful ? "_step" : "_run");
  }
  llvm_unreachable("every entry has a case");
}

} // namespace rnnc
