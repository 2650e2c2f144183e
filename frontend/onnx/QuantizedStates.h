// `--state` on ports that have a scale. A converter calibrates each tensor by
// itself, so the same integer seldom means the same number in both of a pair.

#ifndef RNNC_FRONTEND_ONNX_QUANTIZEDSTATES_H
#define RNNC_FRONTEND_ONNX_QUANTIZEDSTATES_H

#include "frontend/onnx/Importer.h"

namespace rnnc {

/// Gives each output that is fed back the scale and zero point of its input.
void rescaleStates(Importer &importer, const ImportOptions &options,
                   MutableArrayRef<Edge> outputs);

/// The integers that stand for zeros in `state`, which must have a scale.
ElementsAttr getQuantizedZeros(const Port &state, MLIRContext *context);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_QUANTIZEDSTATES_H
