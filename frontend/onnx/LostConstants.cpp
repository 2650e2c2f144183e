#include "frontend/onnx/LostConstants.h"

#include "frontend/onnx/reader/Graph.h"

#include "llvm/Support/Regex.h"

namespace rnnc {

static bool isCapturedTensor(const onnx::ValueInfoProto &input,
                             const onnx::GraphProto &graph) {
  const auto shape = getDeclaredShape(input);
  if (!shape || !llvm::all_of(*shape, [](const DeclaredAxis &axis) {
        return axis.size.has_value();
      }))
    return false;
  // TensorFlow names it after the operand that first reads it, as in
  // "model/normalization/Sub/y:0", or in a nested function by a number. A graph
  // that is no function may have true inputs such as "inputs/x:0".
  static const llvm::Regex kCaptured("^([0-9]+|.+/.+):0$");
  static const llvm::Regex kOperand(
      "(^|/)(add|matmul|maximum|minimum|mul|sqrt|sub|truediv)(_[0-9]+)?"
      "/[abxy]:0$",
      llvm::Regex::IgnoreCase);
  const bool isFunction =
      StringRef(graph.doc_string()).contains("converted from b'__inference_");
  return (isFunction ? kCaptured : kOperand).match(input.name());
}

LogicalResult checkLostConstants(const onnx::GraphProto &graph,
                                 const ImportOptions &options, Location loc) {
  SmallVector<StringRef> lost;
  for (const onnx::ValueInfoProto *input : getTrueInputs(graph))
    if (isCapturedTensor(*input, graph) &&
        !findFlag(options.constants, input->name()) &&
        !findFlag(options.renames, input->name()))
      lost.push_back(input->name());
  if (lost.empty())
    return success();
  // The import reports a graph that cannot be ordered.
  const std::optional<NodeOrder> order =
      llvm::expectedToOptional(schedule(graph.node(), getOutputNames(graph)));
  if (!order)
    return success();

  // Where tf2onnx has folded the value into a weight, only the input is left.
  bool isAnyRead = false;
  SmallVector<std::string> names, flags;
  for (const StringRef name : lost) {
    const bool isRead = order->freeNames.contains(name);
    isAnyRead |= isRead;
    names.push_back(quote(name));
    flags.push_back(spellFlag("--const", name, isRead ? "V,V,..." : "0"));
  }
  const std::string list = llvm::join(names, ", ");
  if (!isAnyRead) {
    emitWarning(loc) << "tf2onnx has left constants as inputs, which nothing "
                        "reads: "
                     << list << "; drop them with " << llvm::join(flags, " ");
    return success();
  }
  InFlightDiagnostic error = emitError(loc);
  error << "tf2onnx has turned constants into inputs, and lost their values: "
        << list;
  error.attachNote() << "from_function and Keras's model.export(format='onnx') "
                        "do that to a Normalization layer's mean and variance";
  error.attachNote() << "convert the model again, with rnnc.from_keras, "
                        "tf2onnx.convert.from_keras or from a SavedModel";
  error.attachNote() << "or give the values: " << llvm::join(flags, " ");
  error.attachNote() << "to pass one with each call, name it with --rename";
  return error;
}

} // namespace rnnc
