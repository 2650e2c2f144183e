// What schedules assume of extents that only the run can tell.

#ifndef RNNC_CODEGEN_SCHEDULE_GUESS_H
#define RNNC_CODEGEN_SCHEDULE_GUESS_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// What an extent of the call is taken to be. It is small and fills no vector
/// evenly, because a batch is so often 1.
constexpr int64_t kTypicalExtent = 12;
/// The same for the length of a scan, and for a block of its steps.
constexpr int64_t kTypicalLength = 48;
/// The product of two guesses cannot overflow.
constexpr int64_t kLargestGuess = 1 << 28;

/// The guess of every cost model, for CPUs and GPUs.
class Guess {
public:
  explicit Guess(Plan &plan, int64_t typical = kTypicalExtent,
                 int64_t length = kTypicalLength);

  /// The likely value, which may be any integer.
  int64_t evaluate(const Extent &extent) const;
  /// The likely size of an axis or a loop. Unless it is fixed, it is at least
  /// typical, and small enough to be multiplied by another.
  int64_t operator()(const Extent &extent) const;
  /// From now on takes a step's symbol to have this value.
  void assume(const Extent &symbol, int64_t value) {
    values[*symbol.trySymbol()] = value;
  }

private:
  const int64_t typical;
  llvm::StringMap<int64_t> values;
};

/// The most that the symbols of steps can be, for sizing a buffer by extents
/// that are known on entry.
class SymbolLimits {
public:
  explicit SymbolLimits(Plan &plan);
  Shape bound(Shape shape) const;

private:
  llvm::StringMap<Extent> limits;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_GUESS_H
