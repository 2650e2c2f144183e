// The matrix product, for the operators that contain one.

#ifndef RNNC_FRONTEND_ONNX_OPS_PRODUCTS_H
#define RNNC_FRONTEND_ONNX_OPS_PRODUCTS_H

#include "frontend/onnx/Node.h"

namespace rnnc {

/// NumPy's `matmul` of two arrays of one element type.
FailureOr<Value> buildMatMul(Node &node, ArrayBuilder &b, Value lhs, Value rhs);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPS_PRODUCTS_H
