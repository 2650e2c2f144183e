// The inputs and outputs of a model, as its declarations and the flags set
// them.

#ifndef RNNC_FRONTEND_SIGNATURE_H
#define RNNC_FRONTEND_SIGNATURE_H

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/reader/Graph.h"

namespace rnnc {

/// Builds both ends of `@model`, and the importer's interface. Of what the file
/// declares, only the inputs are believed.
class Signature {
public:
  Signature(Importer &importer, const ImportOptions &options);

  /// Gives the function its arguments, and defines the graph's inputs.
  LogicalResult defineInputs(Scope &scope);
  /// Returns the graph's outputs, and writes the interface.
  LogicalResult defineOutputs(ArrayRef<Edge> outputs);

  /// Whether a failure was the fault of a flag.
  bool flagIsWrong() const { return blamesFlag; }

private:
  struct Input {
    std::string name;
    DType dtype;
    /// Each has a size or a name.
    std::vector<DeclaredAxis> axes;
    const ImportOptions::ConstFlag *constant = nullptr;
  };

  LogicalResult checkNames();
  LogicalResult readInput(const onnx::ValueInfoProto &declared);
  LogicalResult fitConstant(Input &input);
  LogicalResult defineDims();
  FailureOr<Value> buildConstant(const Input &input, ArrayRef<Extent> shape);
  void nameTensors();
  LogicalResult pairState(const ImportOptions::StateFlag &flag);

  template <typename... Args>
  InFlightDiagnostic error(const char *format, Args &&...args) {
    return emitError(b.getUnknownLoc(),
                     llvm::formatv(format, std::forward<Args>(args)...).str());
  }
  template <typename... Args>
  InFlightDiagnostic flagError(const char *format, Args &&...args) {
    blamesFlag = true;
    return error(format, std::forward<Args>(args)...);
  }

  Importer &importer;
  ArrayBuilder &b;
  Interface &interface;
  const ImportOptions &options;
  const onnx::GraphProto &graph;
  std::vector<Input> inputs;
  llvm::StringMap<Extent> namedAxes;
  bool blamesFlag = false;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_SIGNATURE_H
