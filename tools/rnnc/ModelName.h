// NAME, which begins a compiled model's files and C names.

#ifndef RNNC_TOOLS_RNNC_MODELNAME_H
#define RNNC_TOOLS_RNNC_MODELNAME_H

#include "llvm/ADT/StringRef.h"

namespace rnnc {

bool isValidModelName(llvm::StringRef name);

/// The file's stem, changed as little as makes it valid. rnncConfig.cmake
/// follows the same rule.
std::string getDefaultModelName(llvm::StringRef path);

/// Whether NAME.h is also a header of the C library.
bool isStandardHeaderName(llvm::StringRef name);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_MODELNAME_H
