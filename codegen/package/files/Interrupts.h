// Keeps Ctrl-C and its kin from leaving files behind.

#ifndef RNNC_CODEGEN_PACKAGE_FILES_INTERRUPTS_H
#define RNNC_CODEGEN_PACKAGE_FILES_INTERRUPTS_H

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

private:
  std::vector<std::pair<int, void (*)(int)>> handlers;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_FILES_INTERRUPTS_H
