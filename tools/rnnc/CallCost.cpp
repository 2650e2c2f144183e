#include "tools/rnnc/CallCost.h"

#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Progress.h"

namespace rnnc {

std::string formatTime(double nanoseconds) {
  if (nanoseconds < 1e3)
    return llvm::formatv("{0:f1} ns", nanoseconds);
  if (nanoseconds < 1e6)
    return llvm::formatv("{0:f2} us", nanoseconds / 1e3);
  return llvm::formatv("{0:f2} ms", nanoseconds / 1e6);
}

static double getMedian(std::vector<double> figures) {
  llvm::sort(figures);
  return figures[figures.size() / 2];
}

/// Times rounds of calls that are long enough for the clock not to count.
static Expected<Timing> timeCalls(Call &call, double seconds, StringRef task) {
  constexpr double kShortestRound = 1e-3;
  constexpr size_t kFewestRounds = 3;
  Progress progress(task);
  // The first call faults pages in, and shows whether the inputs are good.
  if (Error error = call.repeat(1))
    return error;
  std::vector<double> rounds;
  std::vector<std::vector<double>> layerRounds(call.takeClocks().size());
  uint64_t times = 1;
  for (double spent = 0; spent < seconds || rounds.size() < kFewestRounds;) {
    const double start = progress.getSeconds();
    if (Error error = call.repeat(times))
      return error;
    const double passed = progress.getSeconds() - start;
    const double taken = call.getSeconds().value_or(passed);
    const std::vector<uint64_t> ticks = call.takeClocks();
    spent += passed;
    if (rounds.empty() && taken < kShortestRound) {
      times *= 2;
      continue;
    }
    rounds.push_back(taken * 1e9 / times);
    for (auto [figures, count] : llvm::zip_equal(layerRounds, ticks))
      figures.push_back(static_cast<double>(count) / times);
    progress.update(
        std::min(spent / seconds, 1.0 * rounds.size() / kFewestRounds));
  }
  return Timing{getMedian(rounds), *llvm::min_element(rounds),
                times * rounds.size(),
                llvm::map_to_vector(layerRounds, [](ArrayRef<double> ticks) {
                  return *llvm::min_element(ticks);
                })};
}

Expected<int64_t> advanceToBusiestCall(const Executable &executable,
                                       const Rhythm &rhythm,
                                       Tensors &arguments) {
  const Interface &interface = executable.getModel().interface;
  // The counters of a stream hold only together, and never at random.
  for (auto [state, initial] :
       llvm::zip_equal(interface.states, executable.getInitialState()))
    if (state.input.name.empty() && !isFloat(state.input.dtype))
      arguments[state.input.index] = initial;
  if (Error error = findExtents(interface, arguments).takeError())
    return error;
  const int64_t steps = countFrames(interface, arguments);
  auto [calls, period] = rhythm.findPeak(steps);
  // With a fixed delay, the first calls give only zeros.
  if (interface.lag)
    calls += llvm::alignTo(interface.lag->latency / steps + 1, period);
  if (calls == 0)
    return period;
  Call call(executable, arguments, /*seed=*/0);
  if (Error error = calls > 1 ? call.repeat(calls - 1) : Error::success())
    return error;
  Expected<Tensors> results = call.invoke();
  if (!results)
    return results.takeError();
  carryState(interface, *results, arguments);
  return period;
}

std::string describeUnevenCalls(int64_t period, bool isCounted) {
  return llvm::formatv("this is the {0} of each {1} calls, since a stride "
                       "gives frames only in some",
                       isCounted ? "busiest" : "mean", period);
}

Expected<CallCost> CallCost::measure(const Executable &executable,
                                     const Tensors &arguments, double seconds,
                                     StringRef task, size_t streams) {
  Call call = streams
                  ? Call(executable, std::vector<Tensors>(streams, arguments),
                         /*seed=*/0)
                  : Call(executable, arguments, /*seed=*/0);
  CallCost cost;
  if (Error error = call.countInstructions().moveInto(cost.count))
    return error;
  // Counting sees neither the status nor the stack, so one plain call follows.
  if (Error error = cost.count
                        ? call.repeat(1)
                        : timeCalls(call, seconds, task).moveInto(cost.timing))
    return error;
  return cost;
}

double CallCost::getFigure() const {
  return count
             ? static_cast<double>(count->cycles.value_or(count->instructions))
             : timing.median;
}

CostUnit CallCost::getUnit() const {
  if (!count)
    return CostUnit::Nanoseconds;
  return count->cycles ? CostUnit::Cycles : CostUnit::Instructions;
}

static std::string describeCores(const CompiledModel &model) {
  if (model.target.gpu)
    return "the GPU, without copies to or from it";
  const std::string cpu = model.levels.empty()
                              ? model.target.cpu
                              : "the best of " + llvm::join(model.levels, ", ");
  return model.threads > 1
             ? llvm::formatv("{0}, with {1} threads", cpu, model.threads)
             : cpu;
}

std::string describePlace(const Executable &executable) {
  if (findRunner(executable.getModel().target) == &kNodeRunner)
    return "in Node";
  const std::string emulator = executable.getRunner().getEmulator();
  return emulator.empty()
             ? "on " + describeCores(executable.getModel())
             : "in " + emulator + ", whose times are not the target's";
}

int64_t evaluateAt(Extent value, const Interface &interface,
                   ArrayRef<int64_t> extents) {
  if (interface.flushes())
    value = value.substitute(kSpanSymbol, interface.lag->steps);
  for (auto [dim, extent] : llvm::zip(interface.dims, extents))
    value = value.substitute(dim.getSymbol(), extent);
  return std::max<int64_t>(value.staticOr(0), 0);
}

} // namespace rnnc
