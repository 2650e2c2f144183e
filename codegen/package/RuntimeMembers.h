// The objects of runtime/, which rnnc carries inside itself.

#ifndef RNNC_CODEGEN_PACKAGE_RUNTIMEMEMBERS_H
#define RNNC_CODEGEN_PACKAGE_RUNTIMEMEMBERS_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <optional>

namespace rnnc {

/// The object of `runtime/NAME.c`, named `NAME.o`, if it was compiled for the
/// architecture and the system of this triple.
std::optional<llvm::MemoryBufferRef> findRuntimeMember(llvm::StringRef name,
                                                       llvm::StringRef triple);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_RUNTIMEMEMBERS_H
