// Feeds a whole sequence to a model that keeps a state.

#ifndef RNNC_TOOLS_RNNC_CHUNKS_H
#define RNNC_TOOLS_RNNC_CHUNKS_H

#include "tools/rnnc/Executable.h"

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
Expected<Tensors> callInTurns(const Executable &executable, Tensors arguments,
                              uint64_t seed, Feed feed = Feed::AtOnce);

/// The results that tell something after a whole sequence. A flush has reset
/// the state by then.
SmallVector<Port, 0> getKeptPorts(const Interface &interface);

/// Cuts an axis down to its first `count` positions.
void keepFrames(HostTensor &tensor, unsigned axis, int64_t count);

int64_t countTurns(const Interface &interface, const Tensors &arguments);
/// How far those calls advance. A call is one frame, unless it has `steps`.
int64_t countFrames(const Interface &interface, const Tensors &arguments);

/// Leaves the arguments of the first of those calls, or the first chunk.
void keepFirstTurn(const Interface &interface, Tensors &arguments);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CHUNKS_H
