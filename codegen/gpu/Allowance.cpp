// A scan that not every GPU can hold is compiled in up to three layouts, which
// share their weights. The first is for the target's own card. The second is
// for a quarter of its multiprocessors, clusters of at most 8, and the least
// shared memory of any later family. The third runs on any of those GPUs: it is
// one block if the scan fits one, and otherwise a launch for each step.

#include "codegen/gpu/Allowance.h"

#include "runtime/rnnc_cuda.h"
#include "runtime/rnnc_gpu_families.h"

namespace rnnc {

/// The smaller card has this many times fewer multiprocessors. Each further
/// size would add a large kernel, for the driver to compile at every load.
constexpr int64_t kSmallerCard = 4;

SmallVector<Allowance, 3> listAllowances(const Gpu &gpu) {
  const int64_t cluster = rnnc_gpu_family_of(gpu.capability)->cluster;
  int64_t leastShared = gpu.sharedBytes;
  for (const rnnc_gpu_family &family : rnnc_gpu_families)
    if (family.capability >= gpu.capability)
      leastShared = std::min(leastShared, int64_t{family.shared_kib} << 10);
  const int64_t fewer =
      std::max<int64_t>(gpu.multiprocessors / kSmallerCard, 1);
  return {{gpu.multiprocessors, gpu.sharedBytes, cluster, true},
          {fewer, leastShared,
           std::min<int64_t>(cluster, CUDA_PORTABLE_CLUSTER), true},
          {fewer, leastShared, 0, false}};
}

} // namespace rnnc
