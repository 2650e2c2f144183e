// Rewrites a product of quantised arrays as a product of their bytes.

#ifndef RNNC_PASSES_QUANTIZEDPRODUCTS_H
#define RNNC_PASSES_QUANTIZEDPRODUCTS_H

#include "ir/dialect/Quantized.h"

namespace rnnc {

/// Whether the array is provably the same at all positions along the axis.
bool isSameAlong(Value array, unsigned axis);

// These compute what `op` does, given what its factors are made of. They give
// null unless the scales and zero points stay the same along the depth.

/// For two quantised factors. The sum is in integers, and exact.
Value multiplyQuantized(ArrayBuilder &b, ContractOp op, const Quantized &x,
                        const Quantized &w);

/// For floats times quantised weights, which must be constant.
Value multiplyByWeights(ArrayBuilder &b, ContractOp op, Value x,
                        const Quantized &w);

} // namespace rnnc

#endif // RNNC_PASSES_QUANTIZEDPRODUCTS_H
