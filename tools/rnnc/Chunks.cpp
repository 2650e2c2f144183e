#include "tools/rnnc/Chunks.h"

#include "ir/eval/HostArray.h"
#include "passes/stream/Stream.h"

#include <random>

namespace rnnc {

constexpr int64_t kLongestChunk = 6;

static std::optional<unsigned> findTimeAxis(const Port &port) {
  for (auto [axis, extent] : llvm::enumerate(port.shape))
    if (extent.mentions(kStepsDim))
      return axis;
  return std::nullopt;
}

/// Frames `start..start + count`, with time as the first axis or in its place.
static HostTensor copyFrames(const HostTensor &tensor, unsigned axis,
                             int64_t start, int64_t count, bool timeFirst) {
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

/// Makes a call, and leaves its state in `arguments` for the next.
static Expected<Tensors> callAndCarry(const Executable &executable,
                                      Tensors &arguments, uint64_t seed) {
  Expected<Tensors> results = Call(executable, arguments, seed).invoke();
  if (results)
    for (const State &state : executable.getModel().interface.states)
      arguments[state.input.index].bytes = (*results)[state.output.index].bytes;
  return results;
}

static Expected<Tensors> callInChunks(const Executable &executable,
                                      Tensors arguments, uint64_t seed) {
  Interface interface = executable.getModel().interface;
  Dim *steps = llvm::find_if(
      interface.dims, [](const Dim &dim) { return dim.cName == kStepsDim; });
  const int64_t longest =
      std::min(kLongestChunk, std::exchange(steps->max, kMaxExtent));
  Expected<SmallVector<int64_t>> extents = findExtents(interface, arguments);
  if (!extents)
    return extents.takeError();
  const int64_t length = (*extents)[steps - interface.dims.begin()];

  const Tensors whole = arguments;
  Tensors results, joined(getResultPorts(interface).size());
  std::mt19937_64 engine(seed);
  int64_t start = 0;
  do {
    const int64_t count = std::min(
        std::max(static_cast<int64_t>(engine() % (longest + 1)), steps->min),
        length - start);
    for (const Port &port : interface.inputs)
      if (std::optional<unsigned> axis = findTimeAxis(port))
        arguments[port.index] = copyFrames(whole[port.index], *axis, start,
                                           count, /*timeFirst=*/false);
    if (Error error =
            callAndCarry(executable, arguments, seed).moveInto(results))
      return error;
    for (const Port &port : interface.outputs)
      if (std::optional<unsigned> axis = findTimeAxis(port))
        appendFrames(joined[port.index], port, *axis, interface, results);
    start += count;
    // Now and then an empty chunk comes last, and so gives the heads.
  } while (start < length || (steps->min == 0 && engine() % 3 == 0));

  // Swapping the same two axes again puts time back.
  for (const Port &port : interface.outputs) {
    const std::optional<unsigned> axis = findTimeAxis(port);
    if (!axis)
      continue;
    const HostTensor &frames = joined[port.index];
    results[port.index] =
        copyFrames(frames, *axis, 0, frames.shape[*axis], /*timeFirst=*/true);
    if (const Port *count = interface.findLength(port))
      results[count->index].setInt(0, frames.shape[0]);
  }
  return results;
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
    if (const std::optional<unsigned> axis = findTimeAxis(port))
      steps = std::max(steps, ArrayRef(arguments[port.index].shape)
                                  .take_back(port.shape.size())[*axis]);
  return countTurns(interface, arguments) * steps;
}

void keepFirstTurn(const Interface &interface, Tensors &arguments) {
  for (const Port &port : interface.inputs)
    if (hasTurns(interface, port, arguments[port.index]))
      arguments[port.index] = copyTurn(arguments[port.index], 0);
}

static bool exceedsChunk(ArrayRef<Dim> dims, ArrayRef<int64_t> extents) {
  return llvm::any_of(llvm::zip(dims, extents), [](auto pair) {
    const auto &[dim, extent] = pair;
    // Only a stream's chunks may be empty.
    return !dim.min && extent > dim.max;
  });
}

/// Whether the calls seem to be given in place of an input's first axis.
static bool hasTurnsForFirstAxis(const Interface &interface,
                                 const Tensors &arguments) {
  return !interface.states.empty() &&
         llvm::any_of(interface.inputs, [&](const Port &port) {
           ArrayRef<int64_t> given = arguments[port.index].shape;
           return !given.empty() && !port.shape.empty() &&
                  given[0] > port.shape[0].staticOr(kMaxExtent);
         });
}

Expected<Tensors> callInTurns(const Executable &executable, Tensors arguments,
                              uint64_t seed, bool inChunks) {
  if (inChunks)
    return callInChunks(executable, std::move(arguments), seed);
  const Interface &interface = executable.getModel().interface;
  const auto series =
      llvm::filter_to_vector<2>(interface.inputs, [&](const Port &port) {
        return hasTurns(interface, port, arguments[port.index]);
      });
  if (series.empty()) {
    Expected<SmallVector<int64_t>> extents = findExtents(interface, arguments);
    if (!extents && hasTurnsForFirstAxis(interface, arguments))
      return makeError("{0}; a series of calls has one more axis in front",
                       toString(extents.takeError()));
    if (!extents)
      return extents.takeError();
    return exceedsChunk(interface.dims, *extents)
               ? callInChunks(executable, std::move(arguments), seed)
               : Call(executable, arguments, seed).invoke();
  }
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
    if (Error error =
            callAndCarry(executable, arguments, seed).moveInto(results))
      return error;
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

} // namespace rnnc
