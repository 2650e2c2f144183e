#include "passes/stream/Rhythm.h"

#include "passes/stream/Rates.h"

#include <numeric>

namespace rnnc {

constexpr int64_t kMostCallsCompared = 1 << 14;

Rhythm::Peak Rhythm::findPeak(int64_t steps) const {
  if (steps < 1)
    return {};
  int64_t first = 0, period = 1;
  for (const Extent &count : counts) {
    const std::optional<Rate> rate = findRate(count);
    if (!rate || rate->frames < 1)
      continue;
    first = std::max(
        first, llvm::divideCeilSigned(findLeastLength(count - 1) - 1, steps));
    period =
        std::min(std::lcm(period, rate->steps / std::gcd(rate->steps, steps)),
                 kMostCallsCompared);
  }

  Peak peak{first};
  int64_t most = 0;
  for (const int64_t call : llvm::seq(first, first + period)) {
    int64_t frames = 0;
    for (const Extent &count : counts)
      frames +=
          countAt(count, (call + 1) * steps) - countAt(count, call * steps);
    if (call > first && frames != most)
      peak.period = period;
    if (frames > most)
      std::tie(most, peak.earlierCalls) = std::pair(frames, call);
  }
  return peak;
}

} // namespace rnnc
