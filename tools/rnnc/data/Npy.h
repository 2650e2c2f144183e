// NumPy's .npy format.

#ifndef RNNC_TOOLS_RNNC_DATA_NPY_H
#define RNNC_TOOLS_RNNC_DATA_NPY_H

#include "ir/eval/HostTensor.h"

#include "llvm/Support/Error.h"

namespace rnnc {

/// Reads any version, byte order and axis order.
llvm::Expected<HostTensor> parseNpy(StringRef contents);

void writeNpy(const HostTensor &tensor, raw_ostream &os);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_NPY_H
