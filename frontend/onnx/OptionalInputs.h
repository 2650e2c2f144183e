// An input that has an initializer is optional in ONNX. rnnc takes it for a
// constant, as old exporters mean it, unless the user names it.

#ifndef RNNC_FRONTEND_ONNX_OPTIONALINPUTS_H
#define RNNC_FRONTEND_ONNX_OPTIONALINPUTS_H

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/reader/Graph.h"

namespace rnnc {

/// Takes the initializers of the inputs that `options` names out of the graph.
/// Those of states go to `file.resetValues`.
void exposeNamedInputs(ModelFile &file, const ImportOptions &options);

/// An initializer as the value of a state, broadcast to the state's shape. The
/// error reads on from the initializer's name.
llvm::Expected<ElementsAttr> readResetValue(const onnx::TensorProto &proto,
                                            StringRef file, const Port &state,
                                            MLIRContext *context);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPTIONALINPUTS_H
