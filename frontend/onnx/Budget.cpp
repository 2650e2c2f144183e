#include "frontend/onnx/Budget.h"

#include "frontend/onnx/Importer.h"
#include "ir/Limits.h"
#include "ir/dialect/Constant.h"
#include "ir/eval/Fold.h"

namespace rnnc {

namespace {
/// Measures each function once, however often it is called.
struct InliningMeter {
  struct Size {
    int64_t nodes = 0, entries = 0;
    unsigned depth = 0;
  };
  llvm::Error measure(const NodeList &nodes, unsigned depth, Size &total);

  const ModelFile &file;
  /// Unset while the function is being measured.
  DenseMap<const onnx::FunctionProto *, std::optional<Size>> sizes{};
};
} // namespace

llvm::Error InliningMeter::measure(const NodeList &nodes, unsigned depth,
                                   Size &total) {
  auto add = [&](const Size &inner) {
    total.nodes += inner.nodes;
    total.entries += inner.entries;
    total.depth = std::max(total.depth, inner.depth + 1);
  };
  for (const onnx::NodeProto &node : nodes) {
    if (depth > limits::kCallDepth)
      break;
    ++total.nodes;
    total.entries += node.input_size() + node.output_size();
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      if (!attribute.has_g())
        continue;
      Size subgraph;
      if (llvm::Error error =
              measure(attribute.g().node(), depth + 1, subgraph))
        return error;
      add(subgraph);
    }
    if (const auto *function = file.functions.lookup(getOperatorName(node))) {
      if (sizes.try_emplace(function).second) {
        Size body{0, function->input_size() + function->output_size()};
        if (llvm::Error error = measure(function->node(), depth + 1, body))
          return error;
        sizes[function] = body;
      }
      if (!sizes[function])
        return makeError("the function {0} calls itself",
                         quote(function->name()));
      add(*sizes[function]);
    }
    if (total.nodes > limits::kNodes)
      return makeError("with its functions inlined, the model has more than "
                       "the limit of {0} nodes",
                       limits::kNodes);
    if (total.entries > limits::kEntries)
      return makeError("with its functions inlined, the model has more than "
                       "the limit of {0} entries",
                       limits::kEntries);
  }
  if (depth + total.depth > limits::kCallDepth)
    return makeError("functions and subgraphs nest deeper than the limit of "
                     "{0}",
                     limits::kCallDepth);
  return llvm::Error::success();
}

llvm::Error checkInlinedSize(const ModelFile &file) {
  InliningMeter::Size size;
  return InliningMeter{file}.measure(file.proto->graph().node(), 0, size);
}

void Budget::addWeights(ElementsAttr weights) {
  if (constants.insert(weights).second)
    weightBytes += static_cast<int64_t>(getRawData(weights).size());
}

void Budget::notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) {
  if (auto constant = dyn_cast<ConstantOp>(op);
      constant && constants.insert(constant.getValue()).second)
    foldedBytes += static_cast<int64_t>(getRawData(constant.getValue()).size());
}

void Budget::notifyOperationErased(Operation *op) {
  foldingSteps += countFoldingSteps(op);
}

llvm::Error Budget::admitNode() {
  // A loop imports its body again when it has guessed wrongly at a counter.
  if (++nodes > limits::kNodes)
    return makeError("the model expands to more than the limit of {0} nodes",
                     limits::kNodes);
  const int64_t allowance = weightBytes * limits::kFoldingPerWeight;
  constexpr StringLiteral kWayOut = "store the results in the model instead";
  if (foldedBytes > limits::kFoldedBytes + allowance)
    return makeError("the constants that the model computes pass the limit of "
                     "{0} MiB; {1}",
                     (limits::kFoldedBytes + allowance) >> 20, kWayOut);
  if (foldingSteps > limits::kFoldingSteps + allowance)
    return makeError("computing the model's constants passes the limit of {0} "
                     "steps; {1}",
                     limits::kFoldingSteps + allowance, kWayOut);
  return llvm::Error::success();
}

} // namespace rnnc
