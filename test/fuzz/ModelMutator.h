// Changes ONNX models so that they still parse, and often still import. Few
// changes to their bytes do either.

#ifndef RNNC_TEST_FUZZ_MODELMUTATOR_H
#define RNNC_TEST_FUZZ_MODELMUTATOR_H

#include "onnx.pb.h"

namespace rnnc {

/// Makes a few random changes.
void mutateModel(onnx::ModelProto &model, unsigned seed);

/// Brings a part of `donor` into `model`: an attribute, a node, or its whole
/// graph, which then reads some of the model's values.
void crossModels(onnx::ModelProto &model, const onnx::ModelProto &donor,
                 unsigned seed);

} // namespace rnnc

#endif // RNNC_TEST_FUZZ_MODELMUTATOR_H
