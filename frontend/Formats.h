// The formats other than ONNX. A file's extension chooses its reader.

#ifndef RNNC_FRONTEND_FORMATS_H
#define RNNC_FRONTEND_FORMATS_H

#include "frontend/Import.h"

namespace rnnc {

/// Translates the contents of a file, which are not empty, into an ONNX graph;
/// see `GraphBuilder`. An error does not repeat the path.
using FormatReader = llvm::Expected<SourceModel> (*)(StringRef bytes);

/// Null if the file is to be read as ONNX.
FormatReader findFormatReader(StringRef path);

} // namespace rnnc

#endif // RNNC_FRONTEND_FORMATS_H
