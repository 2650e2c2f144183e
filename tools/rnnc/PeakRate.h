// The arithmetic limit of this machine.

#ifndef RNNC_TOOLS_RNNC_PEAKRATE_H
#define RNNC_TOOLS_RNNC_PEAKRATE_H

#include "codegen/target/Target.h"

namespace rnnc {

/// The float multiply-adds that one core does in a nanosecond, with the
/// target's instructions and nothing to load. The target must run here.
llvm::Expected<double> measurePeakRate(const Target &target);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_PEAKRATE_H
