// Turns a row of floats into the integers that int8 weights multiply.

#ifndef RNNC_CODEGEN_CPU_QUANTIZEEMITTER_H
#define RNNC_CODEGEN_CPU_QUANTIZEEMITTER_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

void emitQuantize(Emitter &e, const Quantize &row);

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_QUANTIZEEMITTER_H
