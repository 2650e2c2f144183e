// Feeds a whole sequence to a model that keeps a state.

#ifndef RNNC_TOOLS_RNNC_CHUNKS_H
#define RNNC_TOOLS_RNNC_CHUNKS_H

#include "tools/rnnc/Executable.h"

namespace rnnc {

/// As `Call::invoke`, but takes more than one call can. An input with one more
/// axis in front holds that of each call in turn, and the outputs get that axis
/// too.
///
/// With `inChunks`, or if it is longer than its bound, a stream goes in chunks
/// of random lengths along its dim `steps`. Results with a time axis are then
/// joined, and the others are those of the last call.
Expected<Tensors> callInTurns(const Executable &executable, Tensors arguments,
                              uint64_t seed, bool inChunks = false);

int64_t countTurns(const Interface &interface, const Tensors &arguments);
/// How far those calls advance. A call is one frame, unless it has `steps`.
int64_t countFrames(const Interface &interface, const Tensors &arguments);

/// Leaves the arguments of the first of those calls.
void keepFirstTurn(const Interface &interface, Tensors &arguments);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CHUNKS_H
