// Tells of a measurement that takes long.

#ifndef RNNC_TOOLS_RNNC_PROGRESS_H
#define RNNC_TOOLS_RNNC_PROGRESS_H

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>

namespace rnnc {

/// Silent for the first seconds. After that it keeps one line of a terminal up
/// to date, or adds a line to a log now and then.
class Progress {
public:
  explicit Progress(llvm::StringRef task) : task(task) {}
  Progress(const Progress &) = delete;
  ~Progress() {
    if (isShown)
      llvm::errs() << "\r\033[K";
  }

  double getSeconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  void update(double fraction) {
    const double now = getSeconds();
    if (now < next)
      return;
    isShown = llvm::errs().is_displayed();
    next = now + (isShown ? 0.2 : 10);
    llvm::errs() << llvm::formatv(
        "{0}{1}: {2:P0} after {3:f0} s{4}", isShown ? "\r" : "", task,
        std::min(fraction, 1.0), now, isShown ? "" : "\n");
  }

private:
  using Clock = std::chrono::steady_clock;
  const llvm::StringRef task;
  const Clock::time_point start = Clock::now();
  double next = 2;
  bool isShown = false;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_PROGRESS_H
