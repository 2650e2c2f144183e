// The table of TFLite's operators. Each row writes one as ONNX nodes. One on
// quantised tensors becomes DequantizeLinear, the nodes for real numbers, and
// QuantizeLinear, from which later passes recover products of bytes.

#ifndef RNNC_FRONTEND_TFLITE_OPERATORS_H
#define RNNC_FRONTEND_TFLITE_OPERATORS_H

#include "frontend/tflite/Op.h"

namespace rnnc::tflite {

constexpr unsigned kAnyNumber = ~0U;

struct OperatorRow {
  Builtin code;
  unsigned maxInputs;
  std::function<void(Op &)> translate;
};
using OperatorRows = std::vector<OperatorRow>;

OperatorRows getControlRows();
OperatorRows getElementwiseRows();
OperatorRows getLayerRows();
OperatorRows getRecurrentRows();
OperatorRows getReductionRows();
OperatorRows getShapeRows();
OperatorRows getSliceRows();
OperatorRows getVariableRows();

/// Null if the operator is not supported.
const OperatorRow *findRow(Builtin code);

/// The indices of the subgraphs that an operator runs. They are not checked.
SmallVector<int, 2> getCallees(const OperatorInfo &op);
/// The main graph, and all that it can reach.
SmallVector<const Subgraph *> findUsedGraphs(const Model &model);
/// A subgraph is translated for each use. This checks that the result is finite
/// and within the limits.
llvm::Error checkCalls(const Model &model);

/// Names all unsupported operators at once, so that one conversion can fix
/// them.
llvm::Error checkSupport(ArrayRef<const Subgraph *> graphs);

} // namespace rnnc::tflite

#endif // RNNC_FRONTEND_TFLITE_OPERATORS_H
