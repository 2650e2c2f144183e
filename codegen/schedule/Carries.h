// Decides where a scan keeps its state.

#ifndef RNNC_CODEGEN_SCHEDULE_CARRIES_H
#define RNNC_CODEGEN_SCHEDULE_CARRIES_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// Gives a carry one half in place of two, if each element of it is last read
/// where its next value is computed. That holds for an LSTM's c, but not for h.
/// This is for the scans that are among the steps themselves.
void updateInPlace(Plan &plan, Steps &steps);

/// Writes the kernels of each tiny cell out, and gives it local buffers for its
/// state. A step then waits for no store of the step before:
///
///   scan { h[next] = f(h[now]) }   =>   now = h[first]
///                                       scan { next = f(now); now = next }
///                                       h[last] = now
void keepStateInRegisters(Plan &plan, const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_CARRIES_H
