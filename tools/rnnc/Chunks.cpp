#include "tools/rnnc/Chunks.h"

#include "ir/HostArray.h"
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

Expected<Tensors> callInChunks(const Executable &executable, Tensors arguments,
                               uint64_t seed) {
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
        static_cast<int64_t>(engine() % (longest + 1)), length - start);
    for (const Port &port : interface.inputs)
      if (std::optional<unsigned> axis = findTimeAxis(port))
        arguments[port.index] = copyFrames(whole[port.index], *axis, start,
                                           count, /*timeFirst=*/false);
    if (Error error = callOnce(executable, arguments, seed).moveInto(results))
      return error;
    for (const State &state : interface.states)
      arguments[state.input.index].bytes = results[state.output.index].bytes;
    for (const Port &port : interface.outputs)
      if (std::optional<unsigned> axis = findTimeAxis(port))
        appendFrames(joined[port.index], port, *axis, interface, results);
    start += count;
  } while (start < length);

  // Swapping the same two axes again puts time back.
  for (const Port &port : interface.outputs)
    if (std::optional<unsigned> axis = findTimeAxis(port))
      results[port.index] =
          copyFrames(joined[port.index], *axis, 0,
                     joined[port.index].shape[*axis], /*timeFirst=*/true);
  return results;
}

} // namespace rnnc
