#include "codegen/package/files/Interrupts.h"

#include <atomic>
#include <csignal>

namespace rnnc {

static std::atomic<int> waitingInterrupt;

// A mask would not do, since it holds for only one thread.
InterruptGuard::InterruptGuard() {
  auto note = [](int number) { waitingInterrupt = number; };
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGXCPU})
    if (handlers.emplace_back(number, std::signal(number, note)).second ==
        SIG_IGN)
      std::signal(number, SIG_IGN);
}

InterruptGuard::~InterruptGuard() {
  for (auto [number, handler] : handlers)
    std::signal(number, handler);
  if (const int number = waitingInterrupt.exchange(0))
    std::raise(number);
}

llvm::Error InterruptGuard::check() {
  return waitingInterrupt ? llvm::createStringError("interrupted")
                          : llvm::Error::success();
}

} // namespace rnnc
