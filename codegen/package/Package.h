// The files that a compiled model is delivered as.

#ifndef RNNC_CODEGEN_PACKAGE_PACKAGE_H
#define RNNC_CODEGEN_PACKAGE_PACKAGE_H

#include "codegen/Compile.h"

namespace rnnc {

/// As in `x86-64-v3`, or `native (znver3)`.
std::string describeTarget(const Target &target);

/// The members of the archive: the model's own object, then any of the runtime.
llvm::Expected<SmallVector<llvm::MemoryBufferRef>>
getObjects(const CompiledModel &model);

/// Writes `NAME.h`.
void writeHeader(const CompiledModel &model, raw_ostream &os);

/// Writes `NAME.json`.
void writeManifest(const CompiledModel &model, raw_ostream &os);

/// Writes those two, `libNAME.a` and `rnnc_runtime.h`: all of them, or none.
/// `shared` adds `libNAME.so`, for a target that runs Linux.
llvm::Error writePackage(const CompiledModel &model, StringRef folder,
                         bool shared = false);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_PACKAGE_H
