#include "tools/rnnc/Chunks.h"

#include "ir/eval/HostArray.h"
#include "passes/stream/Stream.h"

#include <random>

namespace rnnc {

HostTensor copyFrames(const HostTensor &tensor, unsigned axis, int64_t start,
                      int64_t count, bool timeFirst) {
  HostArray array = HostArray::borrow(tensor);
  array.offset += start * array.strides[axis];
  array.shape[axis] = count;
  if (timeFirst) {
    std::swap(array.shape[0], array.shape[axis]);
    std::swap(array.strides[0], array.strides[axis]);
  }
  return array.copy(tensor.dtype);
}

/// Adds the frames in use of one call's output to those so far, time first.
static void appendFrames(HostTensor &joined, const Port &port, unsigned axis,
                         const Interface &interface, const Tensors &results) {
  const HostTensor &chunk = results[port.index];
  int64_t count = chunk.shape[axis];
  if (const Port *length = interface.findLength(port))
    count = std::clamp<int64_t>(results[length->index].getInt(0), 0, count);
  HostTensor frames = copyFrames(chunk, axis, 0, count, /*timeFirst=*/true);
  if (joined.shape.empty()) {
    joined = std::move(frames);
    return;
  }
  joined.shape[0] += count;
  llvm::append_range(joined.bytes, frames.bytes);
}

void carryState(const Interface &interface, const Tensors &results,
                Tensors &arguments) {
  for (const State &state : interface.states) {
    // The evaluator gives float64 for any float.
    arguments[state.input.index].dtype = results[state.output.index].dtype;
    arguments[state.input.index].bytes = results[state.output.index].bytes;
  }
}

static const Port *findStreamedInput(const Interface &interface) {
  const Port *port = llvm::find_if(interface.inputs, [](const Port &own) {
    return own.timeAxis.has_value();
  });
  return port == interface.inputs.end() ? nullptr : port;
}

/// The lengths that a stream's chunk may have.
static Dim getChunkRange(const Interface &interface) {
  const Port &port = *findStreamedInput(interface);
  if (const std::optional<int64_t> fixed =
          port.shape[*port.timeAxis].tryStatic())
    return {"", "", *fixed, *fixed};
  return *llvm::find_if(interface.dims,
                        [](const Dim &dim) { return dim.cName == kStepsDim; });
}

/// The length of the sequence that the arguments hold, whatever a chunk's is.
static Expected<int64_t> findLength(Interface interface,
                                    const Tensors &arguments) {
  for (Port &port : interface.inputs)
    if (port.timeAxis)
      port.shape[*port.timeAxis] = Extent::symbol(kStepsDim);
  if (Error error = findExtents(interface, arguments).takeError())
    return error;
  const Port &port = *findStreamedInput(interface);
  return arguments[port.index].shape[*port.timeAxis];
}

static void appendZeros(HostTensor &tensor, unsigned axis, int64_t count) {
  HostTensor frames =
      copyFrames(tensor, axis, 0, tensor.shape[axis], /*timeFirst=*/true);
  frames.shape[0] += count;
  frames.bytes.resize(llvm::product_of(frames.shape) * getBytes(frames.dtype));
  tensor = copyFrames(frames, axis, 0, frames.shape[axis], /*timeFirst=*/true);
}

/// Half of the chunks are tiny, and the others may hold several strides.
static int64_t drawChunk(std::mt19937_64 &engine, int64_t length) {
  constexpr int64_t kTiny = 6;
  const int64_t longest = engine() % 2 ? kTiny : std::max(kTiny, length / 3);
  return static_cast<int64_t>(engine() % (longest + 1));
}

Expected<Tensors>
makeChunks(const Interface &interface, Tensors arguments,
           function_ref<Expected<Tensors>(const Tensors &, bool isLast)> call,
           Feed feed, uint64_t seed, Progress *progress) {
  const Dim range = getChunkRange(interface);
  int64_t length = 0;
  if (Error error = findLength(interface, arguments).moveInto(length))
    return error;
  // Zeros push out what a fixed delay holds back.
  const bool ends = feed != Feed::RandomChunksOfPart;
  const int64_t delay = interface.lag && !interface.flushes() && ends
                            ? interface.lag->latency
                            : 0;
  int64_t total = length + delay;
  if (range.min == range.max && interface.lag && !interface.flushes())
    total = llvm::alignTo(std::max<int64_t>(total, 1), range.max);
  if (range.min == range.max && (total == 0 || total % range.max != 0))
    return makeError(
        "the sequence has {0} steps, which is no whole number of chunks of {1}",
        length, range.max);
  for (const Port &port : interface.inputs)
    if (port.timeAxis && total != length)
      appendZeros(arguments[port.index], *port.timeAxis, total - length);

  const Tensors whole = arguments;
  Tensors results, joined(getResultPorts(interface).size());
  std::mt19937_64 engine(seed);
  const bool isRandom = feed != Feed::AtOnce;
  int64_t start = 0;
  for (bool isLast = false; !isLast;) {
    const int64_t count =
        std::min(std::clamp(isRandom ? drawChunk(engine, length) : total,
                            range.min, range.max),
                 total - start);
    for (const Port &port : interface.inputs)
      if (port.timeAxis)
        arguments[port.index] = copyFrames(whole[port.index], *port.timeAxis,
                                           start, count, /*timeFirst=*/false);
    start += count;
    // Now and then an empty chunk comes last, and so gives the heads.
    isLast =
        start == total && !(isRandom && range.min == 0 && engine() % 3 == 0);
    if (Error error = call(arguments, isLast && ends).moveInto(results))
      return error;
    carryState(interface, results, arguments);
    if (progress && !isLast)
      progress->update(static_cast<double>(start) / static_cast<double>(total));
    for (const Port &port : interface.outputs)
      if (port.timeAxis)
        appendFrames(joined[port.index], port, *port.timeAxis, interface,
                     results);
  }

  for (const Port &port : interface.outputs) {
    if (!port.timeAxis)
      continue;
    HostTensor &frames = joined[port.index];
    if (const int64_t count = frames.shape[0]; total != length)
      frames = copyFrames(frames, 0, delay * count / total,
                          length * count / total, /*timeFirst=*/false);
    // Swapping the same two axes again puts time back.
    results[port.index] =
        copyFrames(frames, *port.timeAxis, 0, frames.shape[*port.timeAxis],
                   /*timeFirst=*/true);
    if (const Port *count = interface.findLength(port))
      results[count->index].setInt(0, frames.shape[0]);
  }
  return results;
}

SmallVector<Port, 0> getKeptPorts(const Interface &interface) {
  return interface.flushes() ? llvm::to_vector<0>(interface.outputs)
                             : getResultPorts(interface);
}

void keepFrames(HostTensor &tensor, unsigned axis, int64_t count) {
  tensor = copyFrames(tensor, axis, 0, count, /*timeFirst=*/false);
}

static bool hasTurns(const Interface &interface, const Port &port,
                     const HostTensor &tensor) {
  return !interface.states.empty() &&
         tensor.shape.size() == port.shape.size() + 1 && !tensor.bytes.empty();
}

static HostTensor copyTurn(const HostTensor &tensor, int64_t turn) {
  HostTensor part = copyFrames(tensor, 0, turn, 1, /*timeFirst=*/false);
  part.shape.erase(part.shape.begin());
  return part;
}

int64_t countTurns(const Interface &interface, const Tensors &arguments) {
  for (const Port &port : interface.inputs)
    if (hasTurns(interface, port, arguments[port.index]))
      return arguments[port.index].shape[0];
  return 1;
}

int64_t countFrames(const Interface &interface, const Tensors &arguments) {
  int64_t steps = 1;
  for (const Port &port : interface.inputs)
    if (const std::optional<unsigned> axis = port.timeAxis)
      steps = std::max(steps, ArrayRef(arguments[port.index].shape)
                                  .take_back(port.shape.size())[*axis]);
  return countTurns(interface, arguments) * steps;
}

void keepFirstTurn(const Interface &interface, Tensors &arguments) {
  for (const Port &port : interface.inputs) {
    HostTensor &tensor = arguments[port.index];
    if (hasTurns(interface, port, tensor))
      tensor = copyTurn(tensor, 0);
    else if (port.timeAxis && tensor.shape.size() == port.shape.size())
      keepFrames(
          tensor, *port.timeAxis,
          std::min(tensor.shape[*port.timeAxis], getChunkRange(interface).max));
  }
}

bool exceedsChunk(const Interface &interface, const Port &port,
                  const HostTensor &tensor) {
  return port.timeAxis && tensor.shape.size() == port.shape.size() &&
         tensor.shape[*port.timeAxis] > getChunkRange(interface).max;
}

/// Whether the arguments are a sequence that one `NAME_step` cannot answer.
static bool needsChunks(const Interface &interface, const Tensors &arguments) {
  const Port *port = findStreamedInput(interface);
  if (!port || arguments[port->index].shape.size() != port->shape.size())
    return false;
  return interface.lag ||
         exceedsChunk(interface, *port, arguments[port->index]);
}

/// Fails if the arguments are not those of one call. If they seem to be meant
/// for several, it says how to give those.
static Error checkOneCall(const Interface &interface,
                          const Tensors &arguments) {
  Error error = findExtents(interface, arguments).takeError();
  if (!error || llvm::none_of(interface.inputs, [&](const Port &port) {
        ArrayRef<int64_t> given = arguments[port.index].shape;
        return !given.empty() && !port.shape.empty() &&
               given[0] > port.shape[0].staticOr(kMaxExtent);
      }))
    return error;
  return makeError("{0}; {1}", toString(std::move(error)),
                   interface.states.empty()
                       ? "a set of examples has one more axis in front"
                       : "a series of calls has one more axis in front, and a "
                         "set of examples needs --independent");
}

Expected<Tensors>
makeTurns(const Interface &interface, Tensors arguments,
          function_ref<Expected<Tensors>(const Tensors &)> call) {
  auto checkAndCall = [&]() -> Expected<Tensors> {
    if (Error error = checkOneCall(interface, arguments))
      return error;
    return call(arguments);
  };
  const auto series =
      llvm::filter_to_vector<2>(interface.inputs, [&](const Port &port) {
        return hasTurns(interface, port, arguments[port.index]);
      });
  if (series.empty())
    return checkAndCall();
  const Tensors whole = arguments;
  const int64_t turns = countTurns(interface, whole);
  for (const Port &port : series)
    if (whole[port.index].shape[0] != turns)
      return makeError("input '{0}' is given for {1} calls, but '{2}' for {3}",
                       port.name, whole[port.index].shape[0], series[0].name,
                       turns);

  Tensors results, stacked;
  for (const int64_t turn : llvm::seq(turns)) {
    for (const Port &port : series)
      arguments[port.index] = copyTurn(whole[port.index], turn);
    if (Error error = checkAndCall().moveInto(results))
      return error;
    carryState(interface, results, arguments);
    stacked.resize(results.size());
    for (const Port &port : interface.outputs) {
      HostTensor &all = stacked[port.index];
      if (turn && all.shape != results[port.index].shape)
        return makeError("the shape of '{0}' differs between calls, so they "
                         "cannot be stacked",
                         port.name);
      all.shape = results[port.index].shape;
      llvm::append_range(all.bytes, results[port.index].bytes);
    }
  }
  for (const Port &port : interface.outputs) {
    HostTensor &result = results[port.index];
    result.shape.insert(result.shape.begin(), turns);
    result.bytes = std::move(stacked[port.index].bytes);
  }
  return results;
}

Expected<Tensors> callInTurns(const Executable &executable, Tensors arguments,
                              uint64_t seed, Feed feed, Progress *progress) {
  const Interface &interface = executable.getModel().interface;
  if (feed == Feed::RandomChunks || feed == Feed::RandomChunksOfPart ||
      (feed == Feed::AtOnce && needsChunks(interface, arguments)))
    return makeChunks(
        interface, std::move(arguments),
        [&](const Tensors &chunk, bool isLast) {
          return Call(executable, chunk, seed).invoke(isLast);
        },
        feed, seed, progress);
  return makeTurns(interface, std::move(arguments), [&](const Tensors &turn) {
    Expected<Tensors> results = Call(executable, turn, seed).invoke();
    if (progress)
      progress->advance();
    return results;
  });
}

} // namespace rnnc
