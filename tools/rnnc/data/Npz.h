// NumPy's .npz format: a zip archive of .npy files.

#ifndef RNNC_TOOLS_RNNC_DATA_NPZ_H
#define RNNC_TOOLS_RNNC_DATA_NPZ_H

#include "ir/eval/HostTensor.h"

#include "llvm/Support/Error.h"

namespace rnnc {

/// An array that is still packed, and refers to the archive's bytes. One that
/// is never read may be of any size and type.
struct NpzArray {
  StringRef name;
  StringRef packed;
  uint64_t unpackedSize;
  uint32_t checksum;
  uint16_t method, flags;

  llvm::Expected<HostTensor> read() const;
};

/// Lists the arrays, and passes over an archive's other members.
llvm::Expected<std::vector<NpzArray>> parseNpz(StringRef contents);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_NPZ_H
