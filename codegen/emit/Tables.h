// The tables from which microcontrollers read their activations.

#ifndef RNNC_CODEGEN_EMIT_TABLES_H
#define RNNC_CODEGEN_EMIT_TABLES_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

enum class MathTable : uint8_t {
  /// tanh from 0 on in steps of 1/32, as 16-bit fractions.
  FixedTanh,
  /// tanh from -8 on in steps of 1/16, as floats.
  Tanh,
  /// The same, halved.
  HalfTanh,
};

constexpr int64_t kFixedTanhStepBits = 5, kFixedTanhEntries = 200;

Value getAddressOf(Emitter &e, MathTable table);

/// tanh(x / scale) / scale, for a scale of 1 or 2, with no division: one takes
/// a Cortex-M 14 cycles for each lane.
Real emitTanhFromTable(Emitter &e, Real x, float scale);

/// Adds the tables that the module's functions refer to.
void defineMathTables(ModuleOp module);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_TABLES_H
