// The table of importers. Each family of operators has a file with its rows.

#ifndef RNNC_FRONTEND_ONNX_OPERATORS_H
#define RNNC_FRONTEND_ONNX_OPERATORS_H

#include "frontend/onnx/Node.h"

namespace rnnc {

/// What the inputs of an operator may be.
enum class Takes : uint8_t { Tensors, Floats, Sequences };

constexpr unsigned kVariadic = ~0U;

/// The inputs are checked against the row before `import` runs. The first
/// `minInputs` are present, and so are all those of a variadic operator.
struct Operator {
  /// With its domain, unless that is ONNX's own: "com.microsoft.Gelu".
  StringLiteral name;
  unsigned minInputs, maxInputs;
  LogicalResult (*import)(Node &node, ArrayBuilder &b);
  Takes takes = Takes::Tensors;
};

struct OperatorFamily {
  StringLiteral name;
  ArrayRef<Operator> operators;
};

OperatorFamily getRecurrentOperators();
OperatorFamily getProductOperators();
OperatorFamily getArithmeticOperators();
OperatorFamily getMathOperators();
OperatorFamily getActivationOperators();
OperatorFamily getLogicOperators();
OperatorFamily getValueOperators();
OperatorFamily getShapeOperators();
OperatorFamily getSliceOperators();
OperatorFamily getControlOperators();
OperatorFamily getSequenceOperators();
OperatorFamily getRandomOperators();
OperatorFamily getConvolutionOperators();
OperatorFamily getPoolingOperators();
OperatorFamily getNormalizationOperators();
OperatorFamily getReductionOperators();
OperatorFamily getPaddingOperators();
OperatorFamily getIndexingOperators();
OperatorFamily getResizeOperators();
OperatorFamily getEinsumOperators();
OperatorFamily getSignalOperators();
OperatorFamily getQuantizationOperators();

/// The row of an operator, or null.
const Operator *findOperator(StringRef name);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPERATORS_H
