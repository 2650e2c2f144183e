// The parts of 32-bit Arm that have files of their own.

#ifndef RNNC_CODEGEN_TARGET_ARM_H
#define RNNC_CODEGEN_TARGET_ARM_H

#include "codegen/target/Architecture.h"

namespace rnnc {

/// Chooses by the core's features, and by the fields that `target` has so far.
std::shared_ptr<MicroKernel> makeArmKernel(const Target &target,
                                           const CpuFeatures &features);

/// To compare with a scalar, LLVM turns `scalar > vector` around into Helium's
/// "less than", which also holds for a NaN. This hides such scalars from it.
void guardHeliumComparisons(llvm::Module &module);
/// The back end fuses a conversion between integers and floats with a product
/// by 2^n. If the number n has another use, it then encodes that use's register
/// in the place of n. This keeps the two apart.
void guardHeliumConversions(llvm::Module &module);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_ARM_H
