// The limits of one core of this machine.

#ifndef RNNC_TOOLS_RNNC_PEAKRATE_H
#define RNNC_TOOLS_RNNC_PEAKRATE_H

#include "tools/rnnc/CoreRates.h"

#include <map>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace rnnc {

/// Times loops that do nothing else, in the instructions of a target that runs
/// here. Each rate is for a nanosecond, and is measured when first asked for.
class PeakRates : public CoreRates {
public:
  static llvm::Expected<PeakRates> compile(const Target &target);

  double getArithmetic(const std::optional<DotShape> &dot) override;
  double getBandwidth(int64_t bytes, bool alternates) override;
  bool overlaps() const override { return true; }

private:
  Target target;
  std::shared_ptr<llvm::orc::LLJIT> jit;
  std::map<std::string, double> arithmetic;
  std::map<std::pair<int64_t, bool>, double> bandwidths;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_PEAKRATE_H
