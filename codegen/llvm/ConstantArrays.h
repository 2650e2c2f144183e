// The constant arrays of an LLVM module, and the sections that they go to.

#ifndef RNNC_CODEGEN_LLVM_CONSTANTARRAYS_H
#define RNNC_CODEGEN_LLVM_CONSTANTARRAYS_H

#include "llvm/IR/Module.h"

namespace rnnc {

/// Leaves one of each set of equal constants in use. Plans of one model often
/// pack its weights alike.
void mergeEqualConstants(llvm::Module &module);

/// The bytes of the module's constant arrays.
int64_t countConstantBytes(llvm::Module &module);

/// Moves constants that are too large to lie between code and its data into
/// sections of their own, where the target has such.
void setLargeConstantsApart(llvm::Module &module);

/// Puts the module's constant arrays into the named section.
void placeConstants(llvm::Module &module, llvm::StringRef section);

} // namespace rnnc

#endif // RNNC_CODEGEN_LLVM_CONSTANTARRAYS_H
