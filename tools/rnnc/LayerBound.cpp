#include "tools/rnnc/LayerBound.h"

namespace rnnc {

/// The instructions of the shortest function, which is exp with AVX-512.
constexpr double kMultiplyAddsOfFunction = 10;

/// A short last turn counts as the part of a turn that it is.
static double countTurns(const WorkLoop &loop, LayerBound::Evaluate evaluate) {
  const auto count = static_cast<double>(evaluate(loop.count));
  const double stride = std::max<int64_t>(evaluate(loop.stride), 1);
  return count > 0 ? std::max(count / stride, 1.0) : 0;
}

/// The weights that pass through the caches before the step's own are read
/// again: those of the innermost loop that repeats, or else of the whole call.
static int64_t getWorkingSet(const StepWork &step,
                             LayerBound::Evaluate evaluate) {
  if (step.rereadsWeights)
    return step.weightBytes;
  const WorkLoop *loop = step.loop.get();
  while (loop->outer && countTurns(*loop, evaluate) <= 1)
    loop = loop->outer.get();
  return loop->weightBytes;
}

void LayerBound::add(const LayerWork &work, Evaluate evaluate,
                     CoreRates &rates) {
  overlaps = rates.overlaps();
  for (const StepWork &step : work.steps) {
    double runs = 1;
    for (const WorkLoop *loop = step.loop.get(); loop; loop = loop->outer.get())
      runs *= countTurns(*loop, evaluate);

    const double calls = runs * evaluate(step.functions);
    functions += calls;
    arithmetic += calls * kMultiplyAddsOfFunction / rates.getArithmetic({});
    for (const StepWork::Products &products : step.products)
      arithmetic += runs * evaluate(products.count) * products.density /
                    rates.getArithmetic(products.dot);

    // The other arrays may just have been written, so only their own size says
    // which cache holds them. Loads from two caches can overlap.
    const int64_t dataBytes = evaluate(step.dataBytes);
    double time = dataBytes / rates.getBandwidth(dataBytes, false);
    if (step.weightBytes)
      time =
          std::max(time, step.weightBytes /
                             rates.getBandwidth(getWorkingSet(step, evaluate),
                                                step.alternates));
    bytes += runs * (step.weightBytes + dataBytes);
    memory += runs * time;
  }
}

StringRef LayerBound::getName() const {
  if (getLimit() == 0)
    return "";
  return memory > arithmetic ? "memory" : "arithmetic";
}

} // namespace rnnc
