// Recognises constants that tf2onnx has turned into inputs.

#ifndef RNNC_FRONTEND_ONNX_LOSTCONSTANTS_H
#define RNNC_FRONTEND_ONNX_LOSTCONSTANTS_H

#include "frontend/onnx/reader/Reader.h"

namespace rnnc {

/// `tf2onnx.convert.from_function`, which Keras's own ONNX export calls, takes
/// each tensor that a function captures for an input, and drops its value. A
/// Normalization layer's mean and variance are such tensors.
///
/// Refuses a model that reads such an input, and warns of one that does not,
/// unless `--const` gives the value or `--rename` adopts the input.
LogicalResult checkLostConstants(const onnx::GraphProto &graph,
                                 const ImportOptions &options, Location loc);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_LOSTCONSTANTS_H
