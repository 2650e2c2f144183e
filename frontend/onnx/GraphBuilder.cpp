#include "frontend/onnx/GraphBuilder.h"

#include "frontend/onnx/reader/Graph.h"

namespace rnnc {

static NodeAttribute startAttribute(StringRef name,
                                    NodeAttribute::AttributeType type) {
  NodeAttribute attribute;
  attribute.set_name(name.str());
  attribute.set_type(type);
  return attribute;
}

NodeAttribute intAttribute(StringRef name, int64_t value) {
  NodeAttribute attribute = startAttribute(name, NodeAttribute::INT);
  attribute.set_i(value);
  return attribute;
}

NodeAttribute intsAttribute(StringRef name, ArrayRef<int64_t> values) {
  NodeAttribute attribute = startAttribute(name, NodeAttribute::INTS);
  attribute.mutable_ints()->Add(values.begin(), values.end());
  return attribute;
}

NodeAttribute floatAttribute(StringRef name, float value) {
  NodeAttribute attribute = startAttribute(name, NodeAttribute::FLOAT);
  attribute.set_f(value);
  return attribute;
}

NodeAttribute floatsAttribute(StringRef name, ArrayRef<float> values) {
  NodeAttribute attribute = startAttribute(name, NodeAttribute::FLOATS);
  attribute.mutable_floats()->Add(values.begin(), values.end());
  return attribute;
}

NodeAttribute stringAttribute(StringRef name, StringRef value) {
  NodeAttribute attribute = startAttribute(name, NodeAttribute::STRING);
  attribute.set_s(value.str());
  return attribute;
}

NodeAttribute stringsAttribute(StringRef name, ArrayRef<std::string> values) {
  NodeAttribute attribute = startAttribute(name, NodeAttribute::STRINGS);
  for (const std::string &value : values)
    attribute.add_strings(value);
  return attribute;
}

int toOnnxType(DType dtype) {
  int type = 0;
  while (toDType(type) != dtype)
    ++type;
  return type;
}

template <typename Element> static StringRef viewBytes(ArrayRef<Element> list) {
  return {reinterpret_cast<const char *>(list.data()),
          list.size() * sizeof(Element)};
}

static void fillTensor(onnx::TensorProto &tensor, DType dtype,
                       ArrayRef<int64_t> shape, StringRef bytes) {
  tensor.set_data_type(toOnnxType(dtype));
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(bytes.str());
}

static void declareValue(onnx::ValueInfoProto &value, StringRef name,
                         DType dtype, const GraphBuilder::Axes &axes) {
  value.set_name(name.str());
  auto &type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(toOnnxType(dtype));
  if (!axes)
    return;
  onnx::TensorShapeProto &shape = *type.mutable_shape();
  for (const DeclaredAxis &axis : *axes) {
    auto &dim = *shape.add_dim();
    if (axis.size)
      dim.set_dim_value(*axis.size);
    else if (!axis.name.empty())
      dim.set_dim_param(axis.name);
  }
}

GraphBuilder::GraphBuilder(int64_t opset) : shared(std::make_shared<Shared>()) {
  shared->model = std::make_shared<onnx::ModelProto>();
  getModel().set_ir_version(onnx::IR_VERSION);
  getModel().add_opset_import()->set_version(opset);
  reserve("");
}

GraphBuilder GraphBuilder::startSubgraph() const {
  GraphBuilder body;
  body.shared = shared;
  body.origin = origin;
  return body;
}

void GraphBuilder::reserve(StringRef name) {
  shared->names.try_emplace(name, 1);
}

std::string GraphBuilder::makeName(const Twine &stem) {
  const std::string plain = stem.str();
  std::string name = plain;
  while (!shared->names.try_emplace(name, 1).second)
    name = plain + " #" + std::to_string(++shared->names[plain]);
  return name;
}

std::string GraphBuilder::addInput(StringRef name, DType dtype,
                                   const Axes &axes) {
  reserve(name);
  declareValue(*graph.add_input(), name, dtype, axes);
  return name.str();
}

void GraphBuilder::addOutput(StringRef name, StringRef value, DType dtype,
                             const Axes &axes) {
  reserve(name);
  if (name != value)
    define(name, value);
  declareValue(*graph.add_output(), name, dtype, axes);
}

void GraphBuilder::define(StringRef name, StringRef value) {
  addNode("Identity", value.str()).add_output(name.str());
}

std::string GraphBuilder::addTensor(const Twine &stem, DType dtype,
                                    ArrayRef<int64_t> shape, StringRef bytes) {
  onnx::TensorProto &tensor = *graph.add_initializer();
  fillTensor(tensor, dtype, shape, bytes);
  tensor.set_name(makeName(stem));
  return tensor.name();
}

std::string GraphBuilder::addFloats(const Twine &stem, ArrayRef<int64_t> shape,
                                    ArrayRef<float> values) {
  return addTensor(stem, DType::Float32, shape, viewBytes(values));
}

std::string GraphBuilder::addLiteral(DType dtype, ArrayRef<int64_t> shape,
                                     StringRef bytes) {
  NodeAttribute value = startAttribute("value", NodeAttribute::TENSOR);
  fillTensor(*value.mutable_t(), dtype, shape, bytes);
  return add("Constant", {}, value);
}

std::string GraphBuilder::addInts(ArrayRef<int64_t> values) {
  return addLiteral(DType::Int64, static_cast<int64_t>(values.size()),
                    viewBytes(values));
}

std::string GraphBuilder::addInt(int64_t value) {
  return addLiteral(DType::Int64, {}, viewBytes(ArrayRef(value)));
}

std::string GraphBuilder::addFloat(float value) {
  return addLiteral(DType::Float32, {}, viewBytes(ArrayRef(value)));
}

onnx::NodeProto &GraphBuilder::addNode(StringRef type,
                                       ArrayRef<std::string> inputs) {
  onnx::NodeProto &node = *graph.add_node();
  node.set_op_type(type.str());
  for (const std::string &input : inputs)
    node.add_input(input);
  if (!origin.empty())
    node.set_doc_string((kOriginPrefix + origin).str());
  return node;
}

std::string GraphBuilder::add(StringRef type, ArrayRef<std::string> inputs,
                              ArrayRef<NodeAttribute> attributes) {
  return addWithOutputs(type, inputs, 1, attributes).front();
}

SmallVector<std::string>
GraphBuilder::addWithOutputs(StringRef type, ArrayRef<std::string> inputs,
                             unsigned count,
                             ArrayRef<NodeAttribute> attributes) {
  onnx::NodeProto &node = addNode(type, inputs);
  for (const NodeAttribute &attribute : attributes)
    *node.add_attribute() = attribute;
  SmallVector<std::string> outputs;
  while (outputs.size() < count)
    node.add_output(outputs.emplace_back(makeName(type)));
  return outputs;
}

NodeAttribute GraphBuilder::finishSubgraph(StringRef name) {
  NodeAttribute attribute = startAttribute(name, NodeAttribute::GRAPH);
  *attribute.mutable_g() = std::move(graph);
  return attribute;
}

SourceModel GraphBuilder::finish(StringRef format) {
  *getModel().mutable_graph() = std::move(graph);
  return {shared->model, "", format.str()};
}

} // namespace rnnc
