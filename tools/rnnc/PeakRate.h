// The limits of one core of this machine.

#ifndef RNNC_TOOLS_RNNC_PEAKRATE_H
#define RNNC_TOOLS_RNNC_PEAKRATE_H

#include "codegen/target/DotShape.h"
#include "codegen/target/Target.h"

#include <map>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace rnnc {

/// Times loops that do nothing else, in the instructions of a target that runs
/// here. Each rate is for a nanosecond, and is measured when first asked for.
class PeakRates {
public:
  static llvm::Expected<PeakRates> compile(const Target &target);

  /// Float multiply-adds, or lanes of one of the target's dot products.
  double getArithmetic(const std::optional<DotShape> &dot = {});
  /// The bytes that a loop reads as it goes through so many again and again. If
  /// it alternates, every other pass runs backwards.
  double getBandwidth(int64_t bytes, bool alternates);

private:
  Target target;
  std::shared_ptr<llvm::orc::LLJIT> jit;
  std::map<std::string, double> arithmetic;
  std::map<std::pair<int64_t, bool>, double> bandwidths;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_PEAKRATE_H
