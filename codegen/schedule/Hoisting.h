// Decides where the input products of a scan run.

#ifndef RNNC_CODEGEN_SCHEDULE_HOISTING_H
#define RNNC_CODEGEN_SCHEDULE_HOISTING_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// Moves the products that need no state out of each cell, so that a block of
/// steps does them as one matrix product, which loads each weight once:
///
///   body {                         hoisted { wx[0..48] = W x[t..t + 48] }
///     h = tanh(W x[t] + R h)  =>   body { h = tanh(wx[t] + R h) }
///   }
///
/// Blocks keep the workspace from growing with the sequence. A product stays in
/// the cell if it is tiny, or if the batch reuses its weights well enough. On a
/// GPU the whole sequence is one block, whose kernel comes before the scan.
void hoistProducts(Plan &plan, const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_HOISTING_H
