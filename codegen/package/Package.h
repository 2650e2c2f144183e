// The files that a compiled model is delivered as.

#ifndef RNNC_CODEGEN_PACKAGE_PACKAGE_H
#define RNNC_CODEGEN_PACKAGE_PACKAGE_H

#include "codegen/Compile.h"
#include "codegen/package/files/OutputFolder.h"

namespace rnnc {

/// As in `x86-64-v3`, or `native (znver3)`.
std::string describeTarget(const Target &target);
/// As in `'input.1': float32 [time, 1, 4]`.
std::string describeInComment(const Port &port);

/// The object of `runtime/NAME.c`, named `NAME.o`, if rnnc carries one for the
/// architecture and the system of this triple.
std::optional<llvm::MemoryBufferRef> findRuntimeMember(StringRef name,
                                                       StringRef triple);

/// The members of the archive: the model's own object, then any of the runtime.
llvm::Expected<SmallVector<llvm::MemoryBufferRef>>
getObjects(const CompiledModel &model);

/// Writes `NAME.h`.
llvm::Error writeHeader(const CompiledModel &model, raw_ostream &os);

/// Writes `NAME.json`.
void writeManifest(const CompiledModel &model, raw_ostream &os);

/// Those two, `libNAME.a`, `rnnc_runtime.h` and what else the model needs.
/// `shared` adds `libNAME.so`, for a target that runs Linux.
std::vector<OutputFile> listPackageFiles(const CompiledModel &model,
                                         bool shared = false);
/// For wasm32, those include `NAME.wasm`, the ES module `NAME.mjs` and its
/// declarations `NAME.d.mts`. The model must outlive either list.
std::vector<OutputFile> listWebFiles(const CompiledModel &model);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_PACKAGE_H
