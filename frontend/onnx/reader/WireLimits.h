// Checks the limits on a file before protobuf allocates anything for it.

#ifndef RNNC_FRONTEND_ONNX_READER_WIRELIMITS_H
#define RNNC_FRONTEND_ONNX_READER_WIRELIMITS_H

#include "llvm/Support/Error.h"

namespace rnnc {

/// These fail only for a limit of ir/Limits.h, and leave damage to the parser.
llvm::Error checkModelLimits(llvm::StringRef bytes);
llvm::Error checkTensorLimits(llvm::StringRef bytes);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_READER_WIRELIMITS_H
