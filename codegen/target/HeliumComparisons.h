// Works around a fault in LLVM 22's back end for Helium.

#ifndef RNNC_CODEGEN_TARGET_HELIUMCOMPARISONS_H
#define RNNC_CODEGEN_TARGET_HELIUMCOMPARISONS_H

#include "llvm/IR/Module.h"

namespace rnnc {

/// To compare with a scalar, LLVM turns `scalar > vector` around into Helium's
/// "less than", which also holds for a NaN. This hides such scalars from it.
void guardHeliumComparisons(llvm::Module &module);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_HELIUMCOMPARISONS_H
