// Reads the conditions of loops that only count, such as `t < time`.

#ifndef RNNC_FRONTEND_ONNX_CONTROL_LOOPCONDITION_H
#define RNNC_FRONTEND_ONNX_CONTROL_LOOPCONDITION_H

#include "frontend/onnx/control/LoopBody.h"

namespace rnnc {

/// The one element of an integer array, if it is known.
std::optional<Extent> getKnownScalar(Value array);

/// Rewrites a condition as margins: extents that are all positive exactly when
/// it holds. That of `t < n` is `n - t`. Fails if the condition depends on
/// data.
bool collectMargins(Value condition, Shape &margins);

/// The number of steps, at most `steps`, until a condition on the counters
/// turns false. It is unset if the condition depends on data, and `kMaxExtent`
/// if nothing ends the loop.
std::optional<Extent> countSteps(const LoopBody &body, Value condition,
                                 std::optional<Extent> steps);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_CONTROL_LOOPCONDITION_H
