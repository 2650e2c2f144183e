// Counts a model's parameters as the framework that trained it would.

#ifndef RNNC_FRONTEND_ONNX_PARAMETERS_H
#define RNNC_FRONTEND_ONNX_PARAMETERS_H

#include "frontend/Import.h"

namespace rnnc {

/// The elements of the weights in all graphs and functions, whether they are
/// initializers or constants. A weight that the export has copied counts once.
/// Shapes, indices, literals, scales and zero points do not count.
int64_t countParameters(const SourceModel &model);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_PARAMETERS_H
