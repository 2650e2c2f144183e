// Makes plain matrix products of the convolutions that will run in integers.
//
// A dot product needs the terms of each sum side by side. So the windows are
// copied into rows, a block of positions at a time:
//
//   kernel [units, n] { over [channels, taps]: x * W }
//
// becomes
//
//   loop %start to n by 48 {
//     kernel [%size, channels, taps] { copy x to rows }
//     kernel [units, %size] { rows * W }
//   }

#ifndef RNNC_CODEGEN_SCHEDULE_WINDOWS_H
#define RNNC_CODEGEN_SCHEDULE_WINDOWS_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

namespace rnnc {

/// Leaves alone a convolution with too few units to repay the copy, such as a
/// depthwise one. It also sets `Term::isFilterBank`.
void gatherWindows(Plan &plan, const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_WINDOWS_H
