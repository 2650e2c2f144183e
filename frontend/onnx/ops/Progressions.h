// Indices that are evenly spaced, so that a gather of them is a view.

#ifndef RNNC_FRONTEND_ONNX_OPS_PROGRESSIONS_H
#define RNNC_FRONTEND_ONNX_OPS_PROGRESSIONS_H

#include "frontend/onnx/Node.h"

namespace rnnc {

/// The indices as a first one and a step along each of their axes, counted from
/// the start of an axis of this extent. None unless they are evenly spaced.
std::optional<Layout> matchProgression(Node &node, Value indices,
                                       const Extent &extent);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPS_PROGRESSIONS_H
