// Where a model's memory goes.

#ifndef RNNC_CODEGEN_FOOTPRINT_H
#define RNNC_CODEGEN_FOOTPRINT_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

#include "llvm/IR/Module.h"

namespace rnnc {

/// Adds up the buffers of each node. A dim counts at its largest.
std::vector<MemoryShare> getShares(ArrayRef<const Buffer *> buffers,
                                   const Plan &plan);

/// The buffers that are in the workspace when it is fullest.
SmallVector<const Buffer *> getFullestWorkspace(const Plan &plan);

/// The bytes of the module's constant arrays.
int64_t countConstantBytes(llvm::Module &module);

/// Moves constants that are too large to lie between code and its data into
/// sections of their own, where the target has such.
void setLargeConstantsApart(llvm::Module &module);

/// Puts the module's constant arrays into the named section.
void placeConstants(llvm::Module &module, StringRef section);

} // namespace rnnc

#endif // RNNC_CODEGEN_FOOTPRINT_H
