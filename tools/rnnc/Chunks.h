// Feeds a whole sequence to a model that keeps a state.

#ifndef RNNC_TOOLS_RNNC_CHUNKS_H
#define RNNC_TOOLS_RNNC_CHUNKS_H

#include "tools/rnnc/Executable.h"
#include "tools/rnnc/Progress.h"

namespace rnnc {

/// How a stream gets the sequence that the arguments hold.
enum class Feed : uint8_t {
  /// In as few calls as the stream allows.
  AtOnce,
  /// In one `NAME_step`, whose results are given as they are.
  AsOneChunk,
  RandomChunks,
  /// The same, for a sequence that goes on afterwards.
  RandomChunksOfPart,
};

/// As `Call::invoke`, but takes more than one call can. An input with one more
/// axis in front holds that of each call in turn, and the outputs get that axis
/// too.
///
/// If a stream takes its sequence in chunks, results with a time axis are
/// joined, and the others are those of the last call. The frames of one that
/// looks ahead line up with the input: it is flushed, or its fixed delay is
/// taken off.
///
/// `progress` counts the calls of a series, or follows the chunks.
Expected<Tensors> callInTurns(const Executable &executable, Tensors arguments,
                              uint64_t seed, Feed feed = Feed::AtOnce,
                              Progress *progress = nullptr);

/// The part of that which makes a series of calls, for any way to make one.
Expected<Tensors>
makeTurns(const Interface &interface, Tensors arguments,
          function_ref<Expected<Tensors>(const Tensors &)> call);

/// The part that feeds a stream, for any way to make a call. `isLast` asks for
/// a flush, if the stream has that. `seed` decides random chunks.
Expected<Tensors>
makeChunks(const Interface &interface, Tensors arguments,
           function_ref<Expected<Tensors>(const Tensors &, bool isLast)> call,
           Feed feed = Feed::AtOnce, uint64_t seed = 0,
           Progress *progress = nullptr);

/// Whether an input is a stream's sequence, and longer than a chunk may be.
bool exceedsChunk(const Interface &interface, const Port &port,
                  const HostTensor &tensor);

/// Leaves the state that a call gave in the arguments of the next.
void carryState(const Interface &interface, const Tensors &results,
                Tensors &arguments);

/// The results that tell something after a whole sequence. A flush has reset
/// the state by then.
SmallVector<Port, 0> getKeptPorts(const Interface &interface);

/// Frames `start..start + count`, with time as the first axis or in its place.
HostTensor copyFrames(const HostTensor &tensor, unsigned axis, int64_t start,
                      int64_t count, bool timeFirst);
/// Cuts an axis down to its first `count` positions.
void keepFrames(HostTensor &tensor, unsigned axis, int64_t count);

int64_t countTurns(const Interface &interface, const Tensors &arguments);
/// How far those calls advance. A call is one frame, unless it has `steps`.
int64_t countFrames(const Interface &interface, const Tensors &arguments);

/// Leaves the arguments of the first of those calls, or the first chunk.
void keepFirstTurn(const Interface &interface, Tensors &arguments);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CHUNKS_H
