// Keeps Ctrl-C and its kin from leaving files behind.

#ifndef RNNC_CODEGEN_PACKAGE_FILES_INTERRUPTS_H
#define RNNC_CODEGEN_PACKAGE_FILES_INTERRUPTS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace rnnc {

/// While one of these lives, a signal that asks the process to end is only
/// noted. It takes effect when the last is destroyed, by which time ordinary
/// destructors have cleaned up. Only one thread may make them.
class InterruptGuard {
public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard &) = delete;
  ~InterruptGuard();

  /// Fails if such a signal is waiting. Long work asks this now and then.
  static llvm::Error check();
};

/// Undoes what `installHandlers` does to those signals. LLVM's own handlers
/// would report some as crashes, and act on those that `nohup` has turned off.
void keepInterruptsAsTheyAre(llvm::function_ref<void()> installHandlers);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_FILES_INTERRUPTS_H
