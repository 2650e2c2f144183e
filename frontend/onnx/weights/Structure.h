// Tells the weights of an ONNX model from its structure.

#ifndef RNNC_FRONTEND_ONNX_WEIGHTS_STRUCTURE_H
#define RNNC_FRONTEND_ONNX_WEIGHTS_STRUCTURE_H

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/weights/ExternalWeights.h"

namespace rnnc {

/// Undoes what exporters do to weights that happen to be zero or equal, so that
/// all trainings of a network have one graph: a missing bias becomes zeros, a
/// tensor that stands for two becomes two, and copies of a matrix become one.
void separateWeights(ModelFile &file);

/// Whether all elements have the same bits.
bool isUniform(const TensorBytes &tensor);

/// Returns the tensor of each of `structure.weights`. A null stands for each
/// tiny epsilon that is kept out of them, so that the others keep their probe
/// values. What is wrong with the model is left for the import to report.
std::vector<const onnx::TensorProto *> findStructure(const ModelFile &file,
                                                     ModelStructure &structure,
                                                     bool epsilonsAreWeights);

/// Changes every float64 of the model to float32, as the first release
/// computed.
void demoteDoubles(ModelFile &file);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_WEIGHTS_STRUCTURE_H
