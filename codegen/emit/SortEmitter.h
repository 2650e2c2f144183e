// Finds the order of one row of keys.

#ifndef RNNC_CODEGEN_EMIT_SORTEMITTER_H
#define RNNC_CODEGEN_EMIT_SORTEMITTER_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

void emitSort(Emitter &e, const Sort &sort);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_SORTEMITTER_H
