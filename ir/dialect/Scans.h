// Rules about `rnn.scan` that the importer and the passes share.

#ifndef RNNC_IR_DIALECT_SCANS_H
#define RNNC_IR_DIALECT_SCANS_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// The results of a scan whose body yields these values, the next state first.
SmallVector<Type> getScanResultTypes(ValueRange yielded, size_t numCarries,
                                     const Extent &steps);

/// A new scan in front of `scan`, with these operands and with results for what
/// the body now yields. It takes over the body, whose arguments must match.
ScanOp rebuildScan(OpBuilder &b, ScanOp scan, ValueRange inits,
                   ValueRange sliced);

/// Whether the body has an `rnn.require` and may run zero times. Nothing that
/// computes may then move out of it, since the condition need not hold outside.
bool hasConditionalRequirements(Block &body, const Extent &steps, bool guarded);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_SCANS_H
