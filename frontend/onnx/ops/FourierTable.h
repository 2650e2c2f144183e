// A Fourier transform as a product with a table, which is how rnnc 0.1.0
// imported it. `rnnc weights --upgrade` needs that to read its blobs.

#ifndef RNNC_FRONTEND_ONNX_OPS_FOURIERTABLE_H
#define RNNC_FRONTEND_ONNX_OPS_FOURIERTABLE_H

#include "ir/dialect/Fourier.h"

namespace rnnc {

/// The longest transform that release took.
constexpr int64_t kLongestTableTransform = 4096;

/// Transforms `x[..., input, part]`, weighted by `window` unless that is null.
Value multiplyByFourierTable(ArrayBuilder &b, Value x, const FourierKind &kind,
                             Value window);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPS_FOURIERTABLE_H
