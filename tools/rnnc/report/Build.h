// All that a report knows of the model as compiled for one target, with one
// type of weights.

#ifndef RNNC_TOOLS_RNNC_REPORT_BUILD_H
#define RNNC_TOOLS_RNNC_REPORT_BUILD_H

#include "codegen/Flow.h"
#include "tools/rnnc/CallFlags.h"
#include "tools/rnnc/LayerTimes.h"
#include "tools/rnnc/report/Drift.h"

namespace rnnc {

struct Build {
  /// Compiles and runs the model that the loader has imported. The first call
  /// of `given` is timed. Narrow weights are tried on all of it, or if it is
  /// random, on `frames` random frames.
  static Expected<Build> measure(Loader &loader, const CallFlags &call,
                                 const Trials &given, int64_t frames);

  int64_t evaluate(const Extent &extent) const {
    return evaluateAt(extent, flow.interface, extents);
  }
  int64_t getFlashBytes() const { return codeBytes + constantBytes; }
  int64_t getRamBytes() const {
    return stateBytes + workspaceBytes + stackBytes;
  }

  Target target;
  WeightType weights = WeightType::F32;
  /// The command that compiles the same code.
  std::string command;

  Flow flow;
  /// Inputs and outputs that the caller probably feeds back.
  std::vector<std::pair<Port, Port>> passedStates;
  /// The dims of the call that was measured.
  SmallVector<int64_t> extents;

  bool hasRun = false;
  /// After how many calls their work repeats.
  int64_t period = 1;
  /// Nothing if the code cannot be timed on this machine.
  std::optional<CallCost> cost;
  /// The emulator or the processor that it ran on, or why it did not run.
  std::string place;
  /// Has no layers unless the target's can be timed one by one.
  LayerTimes times;

  /// The weights count whether they are in the library or in a blob. A dim
  /// counts at its bound, or else as in the call that was measured.
  int64_t codeBytes = 0, constantBytes = 0, stateBytes = 0, workspaceBytes = 0,
          stackBytes = 0;
  bool hasExternalWeights = false, hasBoundedWorkspace = false;
  std::vector<MemoryShare> codeShares, constantShares, workspaceShares;

  /// For narrow weights, if the code ran.
  std::optional<Drift> drift;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_REPORT_BUILD_H
