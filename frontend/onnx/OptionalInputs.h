// An input that has an initializer is optional in ONNX. rnnc takes it for a
// constant, as old exporters mean it, unless the user names it.

#ifndef RNNC_FRONTEND_ONNX_OPTIONALINPUTS_H
#define RNNC_FRONTEND_ONNX_OPTIONALINPUTS_H

#include "frontend/onnx/Importer.h"

namespace rnnc {

/// Takes the initializers of the inputs that `options` names out of the graph.
/// Those of states go to `file.resetValues`.
void exposeNamedInputs(ModelFile &file, const ImportOptions &options);

/// The initializer of a state's input, broadcast to the state's shape. Null if
/// there is none, or it holds only zeros. The error's text is written to follow
/// the initializer's name.
llvm::Expected<ElementsAttr>
readResetValue(const ModelFile &file, const Port &state, MLIRContext *context);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPTIONALINPUTS_H
