#include "frontend/onnx/weights/Structure.h"
#include "ir/eval/Element.h"

namespace rnnc {

constexpr auto kOnnxDouble = onnx::TensorProto::DOUBLE,
               kOnnxFloat = onnx::TensorProto::FLOAT;

static void demote(onnx::TensorProto &tensor, StringRef path) {
  if (tensor.data_type() != kOnnxDouble)
    return;
  const auto data = llvm::expectedToOptional(readTensor(tensor, path));
  if (!data)
    return;
  for (int64_t at = 0; at < countStoredElements(tensor); ++at)
    tensor.add_float_data(static_cast<float>(
        loadElement(DType::Float64, data->bytes.data(), at).real));
  tensor.set_data_type(kOnnxFloat);
  tensor.clear_raw_data();
  tensor.clear_double_data();
  tensor.clear_data_location();
}

static void demote(onnx::GraphProto &graph, StringRef path);

static void demote(NodeList &nodes, StringRef path) {
  for (onnx::NodeProto &node : nodes) {
    for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
      if (attribute.has_t())
        demote(*attribute.mutable_t(), path);
      if (attribute.has_g())
        demote(*attribute.mutable_g(), path);
      if (attribute.i() == kOnnxDouble &&
          llvm::is_contained({"to", "dtype", "output_datatype"},
                             attribute.name()))
        attribute.set_i(kOnnxFloat);
    }
  }
}

static void demote(onnx::GraphProto &graph, StringRef path) {
  for (auto *ports : {graph.mutable_input(), graph.mutable_output()})
    for (onnx::ValueInfoProto &port : *ports)
      if (port.type().tensor_type().elem_type() == kOnnxDouble)
        port.mutable_type()->mutable_tensor_type()->set_elem_type(kOnnxFloat);
  for (onnx::TensorProto &tensor : *graph.mutable_initializer())
    demote(tensor, path);
  demote(*graph.mutable_node(), path);
}

void demoteDoubles(ModelFile &file) {
  demote(*file.proto->mutable_graph(), file.path);
  for (onnx::FunctionProto &function : *file.proto->mutable_functions())
    demote(*function.mutable_node(), file.path);
}

} // namespace rnnc
