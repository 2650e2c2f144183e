// The importers of the operators that hold graphs.

#ifndef RNNC_FRONTEND_ONNX_CONTROL_CONTROLFLOW_H
#define RNNC_FRONTEND_ONNX_CONTROL_CONTROLFLOW_H

#include "frontend/onnx/Node.h"

namespace rnnc {

LogicalResult importLoop(Node &node, ArrayBuilder &b);
LogicalResult importScan(Node &node, ArrayBuilder &b);

/// An input that must be one boolean, as a scalar.
FailureOr<Value> readCondition(Node &node, ArrayBuilder &b, const Edge &edge);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_CONTROL_CONTROLFLOW_H
