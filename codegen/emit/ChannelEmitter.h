// Emits `Channels`, for a CPU or for one thread of a GPU.

#ifndef RNNC_CODEGEN_EMIT_CHANNELEMITTER_H
#define RNNC_CODEGEN_EMIT_CHANNELEMITTER_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Computes a kernel's maps among the values of one vector.
using MapEmitter = function_ref<void(const Kernel &, MutableArrayRef<Value>)>;

/// Takes one tile through the body: `count` channels, from `origin` on.
void emitChannelTile(Emitter &e, Step &channels, ArrayRef<Extent> origin,
                     int64_t count, MapEmitter emitOwnMaps);

/// Emits the loops over all the tiles.
void emitChannels(Emitter &e, Step &channels);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_CHANNELEMITTER_H
