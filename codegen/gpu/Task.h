// The pieces of work that a launch is made of.

#ifndef RNNC_CODEGEN_GPU_TASK_H
#define RNNC_CODEGEN_GPU_TASK_H

#include "codegen/gpu/Device.h"

namespace rnnc {

/// The threads of a block, for every task but a resident scan.
constexpr int64_t kBlockThreads = 256;

/// What the tasks of one launch must agree on, or add up.
struct Footprint {
  int64_t threads = kBlockThreads, sharedBytes = 0;
  /// The blocks of a cluster, or 0.
  int64_t cluster = 0;
  /// If not 0, blocks wait for one another, and there are at most this many.
  int64_t cooperating = 0;
  /// A resident scan takes a whole multiprocessor, which would slow others.
  bool isResident = false;

  friend bool operator==(const Footprint &a, const Footprint &b) {
    return std::tie(a.threads, a.sharedBytes, a.cluster, a.cooperating) ==
           std::tie(b.threads, b.sharedBytes, b.cluster, b.cooperating);
  }
};

/// A step of the plan, and the blocks that run it.
struct Task {
  Footprint footprint;
  /// At least 1, whatever the extents are.
  Extent blocks = 1;
  /// If not 0, the task can make do with fewer blocks, in teams of this many.
  int64_t team = 0;
  /// Emits what each thread does in the block with this number, of `blocks`.
  std::function<void(Device &, const Extent &block, const Extent &blocks)> emit;
  /// Memory that the task needs zeros in, or null.
  Buffer *mailbox = nullptr;
};

/// A guess at an extent, for cost models.
int64_t estimate(const Extent &extent);

bool holdsOnlyWrites(Steps &steps);

/// Whether threads can share the step without waiting for one another.
bool needsNoBarrier(Step &step);

/// Shares such a step among as many blocks as it can keep busy.
Task makeSpreadTask(Step step, const Gpu &gpu);

/// Runs any step in one block, with a barrier after each of its parts.
Task makeBlockTask(Step step);

/// Runs a kernel as a matrix product in tiles, if it is one of a useful size.
std::optional<Task> makeProductTask(Kernel kernel, const Gpu &gpu);

/// Emits a step that holds no kernel of its own, as `emitStep` does.
void emitControl(Emitter &e, Step &step, function_ref<void(Steps &)> emitBody);

} // namespace rnnc

#endif // RNNC_CODEGEN_GPU_TASK_H
