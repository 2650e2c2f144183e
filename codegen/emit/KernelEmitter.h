// Emits a kernel as register tiles, for any target and any stage.

#ifndef RNNC_CODEGEN_EMIT_KERNELEMITTER_H
#define RNNC_CODEGEN_EMIT_KERNELEMITTER_H

#include "codegen/emit/Emitter.h"
#include "codegen/schedule/Packing.h"

namespace rnnc {

/// Schedules the kernel, packs its weights, and emits its loops over tiles.
void emitKernel(Emitter &e, Kernel kernel, WeightPacker &packer);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_KERNELEMITTER_H
