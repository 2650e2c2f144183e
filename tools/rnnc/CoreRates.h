// The most that one core can do in a unit of time.

#ifndef RNNC_TOOLS_RNNC_CORERATES_H
#define RNNC_TOOLS_RNNC_CORERATES_H

#include "codegen/target/DotShape.h"
#include "codegen/target/Target.h"

namespace rnnc {

class CoreRates {
public:
  virtual ~CoreRates() = default;

  /// Float multiply-adds, or lanes of one of the target's dot products.
  virtual double getArithmetic(const std::optional<DotShape> &dot) = 0;
  /// The bytes that a loop reads as it goes through so many again and again. If
  /// it alternates, every other pass runs backwards.
  virtual double getBandwidth(int64_t bytes, bool alternates) = 0;
  /// Whether it computes while it loads.
  virtual bool overlaps() const = 0;
};

/// A microcontroller runs one instruction at a time, so its limits follow from
/// its instructions. The unit is a cycle, or else an instruction.
class CountedRates : public CoreRates {
public:
  CountedRates(const Target &target, bool inCycles)
      : target(target), inCycles(inCycles) {}

  double getArithmetic(const std::optional<DotShape> &dot) override {
    // One instruction multiplies at most a register of operands.
    if (dot)
      return 32.0 * target.lanes / dot->operandBits / dot->depth;
    return target.fusesMultiplyAdd ? target.lanes : target.lanes / 2.0;
  }
  /// A word takes a cycle, but one instruction may load many.
  double getBandwidth(int64_t, bool) override {
    return inCycles ? 4 : std::numeric_limits<double>::infinity();
  }
  bool overlaps() const override { return false; }

private:
  const Target &target;
  bool inCycles;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CORERATES_H
