#include "frontend/tflite/Reader.h"

#include "frontend/tflite/Operators.h"
#include "frontend/tflite/Variables.h"
#include "ir/Limits.h"

#include "llvm/ADT/StringSet.h"

namespace rnnc {
namespace tflite {

static std::vector<DeclaredAxis> declareAxes(const TensorInfo &tensor) {
  std::vector<DeclaredAxis> axes(tensor.shape.size());
  for (auto [axis, extent, free] :
       llvm::zip_equal(axes, tensor.shape, tensor.freeShape))
    if (free >= 0)
      axis.size = extent;
  return axes;
}

/// Gives each port of one side a name of its own, and returns the names of
/// their ONNX values. An output may be called as an input is, but no two values
/// can.
static SmallVector<std::string>
declarePorts(Translation &translation, ArrayRef<int> tensors,
             ArrayRef<StringRef> names, StringRef side,
             llvm::StringMap<SourceModel::PortDetails> &ports) {
  SmallVector<std::string> values;
  llvm::StringSet<> taken;
  for (auto [index, name] : llvm::zip_equal(tensors, names)) {
    const TensorInfo &tensor = translation.model.graphs[0].tensors[index];
    const std::string wanted = (name.empty() ? side : name).str();
    const std::string &value =
        values.emplace_back(translation.main.makeName(wanted));
    SourceModel::PortDetails &port = ports[value];
    port.name = taken.insert(wanted).second ? wanted : value;
    if (tensor.scales.size() > 1)
      translation.fail("", "the " + side + " " + quote(port.name) +
                               " has a scale for each channel, which is not "
                               "supported");
    else if (tensor.isQuantized())
      port.quantization = {tensor.scales[0], tensor.zeroPoints[0]};
  }
  return values;
}

static llvm::Expected<SourceModel> translateModel(const Model &model,
                                                  size_t fileBytes) {
  const SmallVector<const Subgraph *> used = findUsedGraphs(model);
  if (llvm::Error error = checkSupport(used))
    return error;
  if (llvm::Error error = checkCalls(model))
    return error;
  const Subgraph &graph = model.graphs.front();
  if (graph.inputs.size() + graph.outputs.size() > limits::kPorts)
    return makeError("the model has more than the limit of {0} inputs and "
                     "outputs",
                     limits::kPorts);

  Translation translation(model, fileBytes);
  GraphBuilder &b = translation.main;
  llvm::StringMap<SourceModel::PortDetails> ports;
  const SmallVector<std::string> inputs =
      declarePorts(translation, graph.inputs, model.inputNames, "input", ports);
  const SmallVector<std::string> outputs = declarePorts(
      translation, graph.outputs, model.outputNames, "output", ports);
  SmallVector<Binding> arguments;
  for (auto [index, name] : llvm::zip_equal(graph.inputs, inputs)) {
    const TensorInfo &tensor = graph.tensors[index];
    arguments.push_back(
        {b.addInput(name, translation.getDType(tensor), declareAxes(tensor))});
  }
  declareVariableTensors(translation, used);

  const SmallVector<Binding> results =
      Frame(translation, graph, b).run(arguments);
  b.setOrigin("");
  for (auto [index, name, result] :
       llvm::zip_equal(graph.outputs, outputs, results)) {
    const TensorInfo &tensor = graph.tensors[index];
    b.addOutput(name, result.name, translation.getDType(tensor),
                declareAxes(tensor));
  }
  std::vector<std::pair<std::string, std::string>> variables =
      feedVariablesBack(translation);
  if (translation.hasFailed())
    return llvm::createStringError(translation.error);

  SourceModel source = b.finish("TFLite");
  source.ports = std::move(ports);
  source.variables = std::move(variables);
  return source;
}

} // namespace tflite

llvm::Expected<SourceModel> readTflite(StringRef bytes) {
  llvm::Expected<tflite::Model> model = tflite::Model::parse(bytes);
  if (!model)
    return model.takeError();
  return tflite::translateModel(*model, bytes.size());
}

} // namespace rnnc
