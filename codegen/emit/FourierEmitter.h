// Emits a Fourier transform, as `codegen/schedule/Fourier.h` describes it.

#ifndef RNNC_CODEGEN_EMIT_FOURIEREMITTER_H
#define RNNC_CODEGEN_EMIT_FOURIEREMITTER_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// On a GPU, each block takes frames in turn, and its threads share each pass.
struct FourierWorkers {
  Extent block = 0, blocks = 1;
  Extent thread = 0, threads = 1;
  function_ref<void()> barrier = nullptr;
};

void emitTransform(Emitter &e, const Step &step,
                   const FourierWorkers &workers = {});

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_FOURIEREMITTER_H
