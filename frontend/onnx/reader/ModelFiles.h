// The files that a model is stored in.

#ifndef RNNC_FRONTEND_ONNX_READER_MODELFILES_H
#define RNNC_FRONTEND_ONNX_READER_MODELFILES_H

#include "llvm/Support/Error.h"

#include <set>

namespace rnnc {

/// The absolute paths of the model, and of the external data that it names and
/// that exists.
llvm::Expected<std::set<std::string>> listModelFiles(llvm::StringRef path);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_READER_MODELFILES_H
