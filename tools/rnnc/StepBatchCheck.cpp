#include "tools/rnnc/StepBatchCheck.h"

#include "passes/stream/Stream.h"
#include "tools/rnnc/Chunks.h"

namespace rnnc {

/// 48 is a whole number of most tiles, and 67 exceeds the widest by a
/// remainder. A microcontroller has small tiles, and little memory.
constexpr int64_t kStreamCounts[] = {1, 2, 7, 12, 16, 48, 67};
constexpr size_t kCountsOnMicrocontroller = 4;

StepBatchCheck::StepBatchCheck(func::FuncOp model, uint64_t seed)
    : random(model, seed), seed(seed), draws(drawsRandomNumbers(model)) {
  constexpr int64_t kWantedExtent = 5;
  extents = random.chooseExtents(
      SmallVector<int64_t>(Interface::read(model).dims.size(), kWantedExtent));
}

/// The state that rnnc has found holds counters, which cannot be drawn at
/// random. So the stream gets there by some `calls` of its own.
Expected<StepBatchCheck::Stream>
StepBatchCheck::makeStream(const Executable &executable, int64_t calls,
                           std::optional<int64_t> integers) {
  const Interface &interface = executable.getModel().interface;
  Stream stream;
  for (const int64_t call : llvm::seq(calls + 1)) {
    if (Error error =
            random.generate(extents, integers).moveInto(stream.arguments))
      return error;
    if (call > 0)
      carryState(interface, stream.results, stream.arguments);
    else
      for (auto [state, initial] :
           llvm::zip_equal(interface.states, executable.getInitialState()))
        if (state.input.name.empty() || !isFloat(state.input.dtype))
          stream.arguments[state.input.index] = initial;
    if (Error error = Call(executable, stream.arguments, seed)
                          .invoke()
                          .moveInto(stream.results))
      return error;
  }
  return stream;
}

Expected<std::vector<StepBatchCheck::Stream>>
StepBatchCheck::makeStreams(const Executable &executable, int64_t count) {
  const Interface &interface = executable.getModel().interface;
  int64_t steps = 1;
  for (auto [dim, extent] : llvm::zip_equal(interface.dims, extents))
    if (dim.cName == kStepsDim)
      steps = std::max(steps, extent);
  const int64_t callsToFill =
      interface.lag
          ? interface.lag->latency / interface.lag->steps.staticOr(steps)
          : 0;
  std::vector<Stream> streams;
  Progress progress("streams", count);
  for (const int64_t index : llvm::seq(count)) {
    // Some streams are new, and others have outlasted the latency.
    const int64_t calls = index % 4 + (index % 3 == 0 ? callsToFill : 0);
    // Arithmetic on an index can take it out of range; plainer ones may do.
    Expected<Stream> stream = makeStream(executable, calls, std::nullopt);
    for (const int64_t integers : {1, 0})
      if (llvm::errorToBool(stream.takeError()))
        stream = makeStream(executable, calls, integers);
    if (!stream)
      return makeError("the model accepts no random input: {0}",
                       toString(stream.takeError()));
    streams.push_back(std::move(*stream));
    progress.advance();
  }
  return streams;
}

/// The part of a result that means something, as the numbers that it stands
/// for. `single` holds the results of `NAME_step`.
static HostTensor getMeaning(HostTensor tensor, const Port &port,
                             const Interface &interface,
                             const Tensors &single) {
  if (const Port *length = interface.findLength(port); length && port.timeAxis)
    keepFrames(tensor, *port.timeAxis,
               std::clamp<int64_t>(single[length->index].getInt(0), 0,
                                   tensor.shape[*port.timeAxis]));
  return toReals(tensor, port);
}

Outcome StepBatchCheck::run(const Executable &executable, double tolerance) {
  const CompiledModel &model = executable.getModel();
  const Interface &interface = model.interface;
  const ArrayRef<int64_t> counts =
      ArrayRef(kStreamCounts)
          .take_front(model.target.isMicrocontroller ? kCountsOnMicrocontroller
                                                     : SIZE_MAX);
  Outcome result{llvm::formatv(
      "step_batch for {0} to {1} streams{2}", counts.front(), counts.back(),
      draws ? ", of which only the first draws the numbers of a lone stream"
            : "")};
  result.tolerance = tolerance;
  std::vector<Stream> streams;
  result.problem =
      toString(makeStreams(executable, counts.back()).moveInto(streams));
  if (!result.problem.empty())
    return result;

  for (const int64_t count : counts) {
    // A stream has another place in each batch.
    std::rotate(streams.begin(), streams.begin() + 1, streams.end());
    std::vector<Tensors> arguments, results;
    for (const Stream &stream : ArrayRef(streams).take_front(count))
      arguments.push_back(stream.arguments);
    if (Error error =
            Call(executable, arguments, seed).invokeBatch().moveInto(results)) {
      result.problem = llvm::formatv("with {0} streams, {1}", count,
                                     toString(std::move(error)));
      return result;
    }
    for (const int64_t place : llvm::seq(draws ? 1 : count)) {
      const Tensors &single = streams[place].results;
      for (const Port &port : getResultPorts(interface)) {
        const Comparison worst = compare(
            getMeaning(results[place][port.index], port, interface, single),
            getMeaning(single[port.index], port, interface, single), tolerance);
        if (!result.output.empty() && worst.error <= result.worst.error)
          continue;
        result.output = port.name.empty() ? port.cName : port.name;
        result.worst = worst;
        if (worst.wrong)
          llvm::raw_string_ostream(result.problem = "")
              << llvm::formatv("for stream {0} of {1}, {2}", place, count,
                               result.formatWorstElement())
              << llvm::format(" is %.9g, but a single step gives %.9g",
                              worst.actual, worst.expected);
      }
    }
  }
  return result;
}

} // namespace rnnc
