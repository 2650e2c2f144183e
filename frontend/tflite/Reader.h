// Reads a TFLite file as an ONNX graph.

#ifndef RNNC_FRONTEND_TFLITE_READER_H
#define RNNC_FRONTEND_TFLITE_READER_H

#include "frontend/Import.h"

namespace rnnc {

/// A `FormatReader`. The model is the file's main subgraph.
llvm::Expected<SourceModel> readTflite(StringRef bytes);

} // namespace rnnc

#endif // RNNC_FRONTEND_TFLITE_READER_H
