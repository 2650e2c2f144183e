// The last steps of an import, which need the whole function.

#ifndef RNNC_FRONTEND_ONNX_TIDY_H
#define RNNC_FRONTEND_ONNX_TIDY_H

#include "frontend/onnx/Importer.h"

namespace rnnc {

/// Drops what shape arithmetic left behind, and requirements that repeat.
void removeLeftovers(func::FuncOp model);

/// Warns where the model reads the last frame of a padded batch, which is
/// padding for all but the longest sequences.
void warnAboutPaddedFrames(Importer &importer);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_TIDY_H
