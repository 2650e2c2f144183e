// Variable tensors and resource variables. While the operators are translated,
// each is a name for its latest value. At the end, those that a call changes
// become inputs and outputs that are fed back.

#ifndef RNNC_FRONTEND_TFLITE_VARIABLES_H
#define RNNC_FRONTEND_TFLITE_VARIABLES_H

#include "frontend/tflite/Op.h"

namespace rnnc::tflite {

/// Comes before the first operator.
void declareVariableTensors(Translation &translation,
                            ArrayRef<const Subgraph *> graphs);

/// Takes a DEQUANTIZE of a constant into a variable tensor as its first value.
void initializeVariableTensor(Op &op);

/// Comes after the last operator. Returns `SourceModel::variables`.
std::vector<std::pair<std::string, std::string>>
feedVariablesBack(Translation &translation);

} // namespace rnnc::tflite

#endif // RNNC_FRONTEND_TFLITE_VARIABLES_H
