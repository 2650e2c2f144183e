// Lets the body of a scan read further arrays, step by step.

#ifndef RNNC_PASSES_SLICING_H
#define RNNC_PASSES_SLICING_H

#include "ir/dialect/ArrayBuilder.h"

namespace rnnc {

/// The current step's slice, of this shape, of the view of `source` by
/// `access`, whose first axis counts steps. `b` must insert into the scan's
/// body. The scan gains a sliced operand unless it has that one already, or all
/// steps read the same.
Value readSlice(ArrayBuilder &b, ScanOp scan, Value source,
                const Access &access, ArrayRef<Extent> shape);

} // namespace rnnc

#endif // RNNC_PASSES_SLICING_H
