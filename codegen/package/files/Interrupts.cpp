#include "codegen/package/files/Interrupts.h"

#include "llvm/ADT/STLExtras.h"

#include <atomic>
#include <csignal>

namespace rnnc {

constexpr std::array kInterrupts{SIGHUP,  SIGINT,  SIGPIPE,
                                 SIGQUIT, SIGTERM, SIGXCPU};
using InterruptActions = std::array<struct sigaction, kInterrupts.size()>;

static std::atomic<int> waitingInterrupt;
static unsigned numInterruptGuards;
static InterruptActions unguardedActions;

static InterruptActions getInterruptActions() {
  InterruptActions actions;
  for (auto [number, action] : llvm::zip_equal(kInterrupts, actions))
    sigaction(number, nullptr, &action);
  return actions;
}

static void setInterruptActions(const InterruptActions &actions) {
  for (auto [number, action] : llvm::zip_equal(kInterrupts, actions))
    sigaction(number, &action, nullptr);
}

// A mask would not do, since it holds for only one thread.
InterruptGuard::InterruptGuard() {
  if (numInterruptGuards++)
    return;
  InterruptActions actions = unguardedActions = getInterruptActions();
  for (struct sigaction &action : actions) {
    if (action.sa_handler == SIG_IGN)
      continue;
    action.sa_handler = [](int number) { waitingInterrupt = number; };
    action.sa_flags = SA_RESTART;
  }
  setInterruptActions(actions);
}

InterruptGuard::~InterruptGuard() {
  if (--numInterruptGuards)
    return;
  setInterruptActions(unguardedActions);
  if (const int number = waitingInterrupt.exchange(0))
    raise(number);
}

llvm::Error InterruptGuard::check() {
  return waitingInterrupt ? llvm::createStringError("interrupted")
                          : llvm::Error::success();
}

void keepInterruptsAsTheyAre(llvm::function_ref<void()> installHandlers) {
  const InterruptActions actions = getInterruptActions();
  installHandlers();
  setInterruptActions(actions);
}

} // namespace rnnc
