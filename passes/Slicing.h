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

/// Has the body compute the slices with these numbers itself. `compute` takes
/// what `readSlice` does, for the array under the views of each.
void replaceSlices(ScanOp scan, ArrayRef<unsigned> numbers,
                   function_ref<decltype(readSlice)> compute);

/// How the array reads the one under its view, or itself if it is no view.
Access getAccess(Value array);

/// Whether only maps and `init` operands read the value, so that a computation
/// in its place would join their stage. One that fed a product's factor would
/// add a stage to each step.
bool feedsEpilogues(Value value);

} // namespace rnnc

#endif // RNNC_PASSES_SLICING_H
