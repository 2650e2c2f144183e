// Computes what is known before the model runs: constants, and extents.

#ifndef RNNC_IR_EVAL_FOLD_H
#define RNNC_IR_EVAL_FOLD_H

#include "ir/dialect/ArrayBuilder.h"

namespace rnnc {

/// A constant, an `rnn.extents`, or a view of either, that equals the result of
/// `op`; or null. It is built at the insertion point, and `op` is left as it
/// is. ArrayBuilder tries this on everything that it builds.
Value foldOperation(ArrayBuilder &builder, Operation *op);

/// About how many elements `foldOperation` reads to make a constant of `op`, or
/// 0 if it makes none.
int64_t countFoldingSteps(Operation *op);

/// The elements, in row-major order, of a small integer or boolean array that
/// is constant or symbolic. Integers are read as signed. Unlike folding, this
/// assumes that arithmetic on the sizes of tensors neither wraps nor rounds.
/// It lists in `unwrapped` what it assumed to fit in an int32.
std::optional<Shape> getKnownExtents(Value array, Shape *unwrapped = nullptr);

/// The elements of the operation's result, if it is a small integer array that
/// is computed from `rnn.extents` and constants, and not yet in simplest form.
std::optional<Shape> simplifyExtents(Operation *op);

} // namespace rnnc

#endif // RNNC_IR_EVAL_FOLD_H
