#include "frontend/tflite/Operators.h"

#include "ir/Limits.h"

#include "llvm/ADT/SetVector.h"

namespace rnnc::tflite {

const OperatorRow *findRow(Builtin code) {
  static const auto kRows = [] {
    std::map<Builtin, OperatorRow> rows;
    for (const auto family :
         {getControlRows, getElementwiseRows, getLayerRows, getRecurrentRows,
          getReductionRows, getShapeRows, getSliceRows, getVariableRows})
      for (const OperatorRow &row : family())
        rows.emplace(row.code, row);
    return rows;
  }();
  const auto found = kRows.find(code);
  return found == kRows.end() ? nullptr : &found->second;
}

SmallVector<int, 2> getCallees(const OperatorInfo &op) {
  switch (op.code) {
  case Builtin::WHILE:
    return {getOptions<schema::WhileOptions>(op).condition(),
            getOptions<schema::WhileOptions>(op).body()};
  case Builtin::IF:
    return {getOptions<schema::IfOptions>(op).then_graph(),
            getOptions<schema::IfOptions>(op).else_graph()};
  case Builtin::CALL_ONCE:
    return {getOptions<schema::CallOnceOptions>(op).graph()};
  case Builtin::STABLEHLO_COMPOSITE:
    return {getOptions<schema::CompositeOptions>(op).graph()};
  default:
    return {};
  }
}

SmallVector<const Subgraph *> findUsedGraphs(const Model &model) {
  llvm::SmallSetVector<const Subgraph *, 4> graphs;
  graphs.insert(&model.graphs.front());
  for (size_t next = 0; next < graphs.size(); ++next)
    for (const OperatorInfo &op : graphs[next]->operators)
      for (const size_t callee : getCallees(op))
        if (callee < model.graphs.size())
          graphs.insert(&model.graphs[callee]);
  return graphs.takeVector();
}

/// Adds the size of a graph and of those that it runs to `total`.
static llvm::Error countCalled(const Model &model, size_t index,
                               SmallVectorImpl<size_t> &callers,
                               size_t &total) {
  if (llvm::is_contained(callers, index))
    return makeError("a subgraph calls itself, which is not supported");
  if (callers.size() > limits::kSubgraphDepth)
    return makeError("subgraphs nest deeper than the limit of {0}",
                     limits::kSubgraphDepth);
  const Subgraph &graph = model.graphs[index];
  total += graph.inputs.size() + graph.outputs.size();
  callers.push_back(index);
  for (const OperatorInfo &op : graph.operators) {
    total += 1 + op.inputs.size() + op.outputs.size();
    SmallVector<int, 2> callees = getCallees(op);
    // The condition is tested before the loop, and again in its body.
    if (op.code == Builtin::WHILE)
      callees.push_back(int{callees[0]});
    for (const size_t callee : callees)
      if (callee < model.graphs.size() && total <= limits::kNodes)
        if (llvm::Error error = countCalled(model, callee, callers, total))
          return error;
  }
  callers.pop_back();
  if (total > limits::kNodes)
    return makeError("with each use of a subgraph written out, the model has "
                     "more than the limit of {0:N} operators and operands",
                     limits::kNodes);
  return llvm::Error::success();
}

llvm::Error checkCalls(const Model &model) {
  SmallVector<size_t> callers;
  size_t total = 0;
  return countCalled(model, 0, callers, total);
}

static StringRef findWayOut(const OperatorInfo &op) {
  const StringRef name = op.name;
  if (op.code != Builtin::CUSTOM)
    return "leave such layers out of the model, or export it as ONNX";
  if (name.contains("TensorList"))
    return "TensorList operators go away if you give the model a fixed batch "
           "size, and convert it without SELECT_TF_OPS";
  if (name.starts_with("Flex"))
    return "a Flex operator needs all of TensorFlow; convert the model without "
           "SELECT_TF_OPS, or export it as ONNX";
  if (name.contains("edgetpu") || name.contains("ethos-u"))
    return "this file was compiled for an accelerator; use the one that it was "
           "compiled from";
  return "a custom operator's code is not in the file; write it with built-in "
         "operators, or compute it outside the model";
}

llvm::Error checkSupport(ArrayRef<const Subgraph *> graphs) {
  llvm::SmallSetVector<StringRef, 4> names, waysOut;
  for (const Subgraph *graph : graphs) {
    for (const OperatorInfo &op : graph->operators) {
      if (findRow(op.code))
        continue;
      names.insert(op.name);
      waysOut.insert(findWayOut(op));
    }
  }
  if (names.empty())
    return llvm::Error::success();
  return makeError("the model uses {0} not supported: {1}; {2}",
                   names.size() == 1 ? "an operator that is"
                                     : "operators that are",
                   listNames(names.getArrayRef()), llvm::join(waysOut, "; "));
}

} // namespace rnnc::tflite
