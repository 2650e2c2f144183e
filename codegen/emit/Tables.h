// The tables from which microcontrollers read their activations.

#ifndef RNNC_CODEGEN_EMIT_TABLES_H
#define RNNC_CODEGEN_EMIT_TABLES_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

enum class MathTable : uint8_t {
  /// tanh from 0 on in steps of 1/32, as 16-bit fractions.
  FixedTanh,
};

constexpr int64_t kFixedTanhStepBits = 5, kFixedTanhEntries = 200;

Value getAddressOf(Emitter &e, MathTable table);

/// Adds the tables that the module's functions refer to.
void defineMathTables(ModuleOp module);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_TABLES_H
