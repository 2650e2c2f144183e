// What differs between operating systems on one architecture.

#ifndef RNNC_CODEGEN_TARGET_PLATFORM_H
#define RNNC_CODEGEN_TARGET_PLATFORM_H

#include "codegen/target/Architecture.h"

namespace rnnc {

/// A name for a triple and a CPU.
struct Platform {
  Architecture::Name name;
  StringLiteral triple, cpu;
};

ArrayRef<Platform> getPlatforms();

/// Gives an Apple triple that has no version that of an old system. LLVM would
/// otherwise leave the platform out of the object, and the linker wants it.
void addSystemVersion(llvm::Triple &triple);

/// Gives each function the attributes that the system asks for.
void annotateForSystem(const Target &target, llvm::Module &module);

/// Tests that the C compiler makes objects of the target's format, and so has
/// its calling convention.
HeaderGuard getSystemGuard(const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_PLATFORM_H
