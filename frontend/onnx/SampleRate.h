// Finds the sample rate that an audio model was made for.

#ifndef RNNC_FRONTEND_ONNX_SAMPLERATE_H
#define RNNC_FRONTEND_ONNX_SAMPLERATE_H

#include "frontend/Import.h"

namespace rnnc {

/// The rate in the model's metadata, or else that of its MelWeightMatrix nodes.
/// It is 0 if none is given, or if they differ.
int64_t findSampleRate(const SourceModel &model);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_SAMPLERATE_H
