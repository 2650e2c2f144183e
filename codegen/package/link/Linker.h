// lld, called in process, so that compiling needs no outside linker.

#ifndef RNNC_CODEGEN_PACKAGE_LINK_LINKER_H
#define RNNC_CODEGEN_PACKAGE_LINK_LINKER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/TargetParser/Triple.h"

namespace rnnc {

/// Runs `linker`, which is `ld.lld` or `wasm-ld`, and returns the result. Each
/// of `inputs` follows `flags` on its command line. It is an object, an archive
/// or a linker script, and its identifier is a file name of its own. Nothing
/// else is read: no C library, and no start-up file.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
linkInProcess(llvm::StringRef linker, llvm::ArrayRef<std::string> flags,
              llvm::ArrayRef<llvm::MemoryBufferRef> inputs);

/// Links all members of an ELF archive into a shared object called `soname`,
/// which has the loader load the system's `libraries` with it.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
linkSharedObject(llvm::MemoryBufferRef archive, llvm::StringRef soname,
                 const llvm::Triple &triple,
                 llvm::ArrayRef<llvm::StringRef> libraries);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_LINK_LINKER_H
