// NumPy's .npz format: a zip archive of .npy files.

#ifndef RNNC_TOOLS_RNNC_DATA_NPZ_H
#define RNNC_TOOLS_RNNC_DATA_NPZ_H

#include "ir/eval/HostTensor.h"

#include "llvm/Support/Error.h"

namespace rnnc {

/// Unpacks nothing, so an array that is never read may be of any size and type.
llvm::Expected<std::vector<std::string>> listNpzArrays(StringRef contents);
llvm::Expected<HostTensor> readNpzArray(StringRef contents, StringRef name);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_NPZ_H
