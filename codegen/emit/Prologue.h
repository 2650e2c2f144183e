// What each entry point does first: read the extents, and check them.

#ifndef RNNC_CODEGEN_EMIT_PROLOGUE_H
#define RNNC_CODEGEN_EMIT_PROLOGUE_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// The one computation of sizes that the run and both size functions share.
/// It checks for overflow, so the kernels need not: every offset that they form
/// lies inside a buffer whose size was checked here, and so were their counts.
struct Prologue {
  /// Defines the model's symbols in `e`, from the `NAME_inputs` at `inputs`.
  /// In the plan of a batch, the last dim is `streams` instead. `isFlush`
  /// tells the calls of a stream apart; without it, the sizes suit them all.
  Prologue(Emitter &e, Plan &plan, Value inputs, Value streams = {},
           Value isFlush = {});

  /// Whether the extents are in range and meet the model's conditions. If not,
  /// the values below mean nothing.
  Value isValid;
  Value workspaceBytes;

  /// In bytes, from the aligned start of the workspace.
  Value getSlotOffset(Emitter &e, unsigned slot) const;

private:
  /// Slots of one size lie side by side, so that thousands of them need no more
  /// than a few values to be checked and kept.
  struct SlotPlace {
    Value start, size;
    int64_t position;
  };
  SmallVector<SlotPlace, 0> places;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_PROLOGUE_H
