// Tells of work that takes long.

#ifndef RNNC_TOOLS_RNNC_PROGRESS_H
#define RNNC_TOOLS_RNNC_PROGRESS_H

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>

namespace rnnc {

/// Keeps a bar on one line of a terminal up to date, and clears it at the end.
/// A log gets a line now and then instead, and none in the first seconds.
class Progress {
public:
  /// With `total`, the work is so many items, and `advance` counts them.
  explicit Progress(llvm::StringRef task, int64_t total = 0)
      : task(task), total(total) {
    if (total > 1 && isTerminal)
      next = 0;
  }
  Progress(const Progress &) = delete;
  ~Progress() {
    if (isShown)
      llvm::errs() << "\r\033[K";
  }

  double getSeconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  /// Counts one item as done.
  void advance() {
    if (++done < total)
      update(static_cast<double>(done) / static_cast<double>(total));
  }

  void update(double fraction) {
    constexpr size_t kWidth = 24;
    const double now = getSeconds();
    if (now < next || fraction <= 0)
      return;
    next = now + (isTerminal ? 0.2 : 10);
    fraction = std::min(fraction, 1.0);
    const std::string state =
        llvm::formatv("{0}, {1} left",
                      total ? llvm::formatv("{0} of {1}", done, total).str()
                            : llvm::formatv("{0:P0}", fraction).str(),
                      formatDuration(now / fraction - now));
    const auto filled = static_cast<size_t>(fraction * kWidth);
    isShown = isTerminal;
    if (isTerminal)
      llvm::errs() << llvm::formatv("\r{0} [{1}{2}] {3}\033[K", task,
                                    std::string(filled, '#'),
                                    std::string(kWidth - filled, '.'), state);
    else
      llvm::errs() << llvm::formatv("{0}: {1}\n", task, state);
  }

private:
  static std::string formatDuration(double seconds) {
    return seconds < 120 ? llvm::formatv("{0:f0} s", seconds).str()
                         : llvm::formatv("{0:f0} min", seconds / 60).str();
  }

  using Clock = std::chrono::steady_clock;
  const llvm::StringRef task;
  const int64_t total;
  const bool isTerminal = llvm::errs().is_displayed();
  const Clock::time_point start = Clock::now();
  int64_t done = 0;
  double next = 2;
  bool isShown = false;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_PROGRESS_H
