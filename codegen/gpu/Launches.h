// Orders the steps of a plan into launches.

#ifndef RNNC_CODEGEN_GPU_LAUNCHES_H
#define RNNC_CODEGEN_GPU_LAUNCHES_H

#include "codegen/gpu/Task.h"

namespace rnnc {

/// What the host does next: launch some tasks that are independent of one
/// another, each on blocks of its own, or else follow `control`.
struct HostStep {
  std::vector<Task> tasks = {};
  Footprint footprint = {};
  /// Steps that touch the buffers which the tasks do.
  Steps covered = {};
  /// A `Let`, or a `Loop` around `body`.
  std::optional<Step> control = {};
  std::vector<HostStep> body = {};
};

/// The host never waits for the device, so it follows only loops whose counts
/// it knows. A condition becomes a guard in each task that depends on it.
class LaunchScheduler {
public:
  /// The first byte of `status` is where a failed check leaves its status.
  LaunchScheduler(Plan &plan, const Gpu &gpu, Buffer *status)
      : plan(plan), gpu(gpu), status(status) {}

  std::vector<HostStep> schedule(Steps steps);

  /// Whether any step so far uses the status.
  bool usesStatus = false;
  /// The tier of each scan so far, and the same in words with its layout.
  SmallVector<std::pair<Tier, std::string>> scans;

private:
  class Sequence;

  Plan &plan;
  const Gpu &gpu;
  Buffer *status;
};

/// Steps from which `allocateBuffers` sees which buffers are in use together.
Steps listLifetimes(ArrayRef<HostStep> steps);

} // namespace rnnc

#endif // RNNC_CODEGEN_GPU_LAUNCHES_H
