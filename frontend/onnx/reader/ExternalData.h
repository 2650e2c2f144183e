// Finds the files in which a model keeps its tensors.

#ifndef RNNC_FRONTEND_ONNX_READER_EXTERNALDATA_H
#define RNNC_FRONTEND_ONNX_READER_EXTERNALDATA_H

#include "llvm/Support/Error.h"

namespace rnnc {

/// The absolute path of the regular file that `location` names for the model at
/// `model`. The error's text is written to follow "is stored in LOCATION, ".
///
/// With all links followed, the file must lie under the model's folder. A model
/// that is itself a link, as in a download cache, has two folders: that of the
/// link, and that of the file which it leads to.
llvm::Expected<std::string> findExternalData(llvm::StringRef location,
                                             llvm::StringRef model);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_READER_EXTERNALDATA_H
