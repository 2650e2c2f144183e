#include "frontend/onnx/weights/Structure.h"
#include "ir/eval/HostArray.h"

namespace rnnc {

constexpr auto kOnnxDouble = onnx::TensorProto::DOUBLE,
               kOnnxFloat = onnx::TensorProto::FLOAT;

static void demote(onnx::TensorProto &tensor, StringRef path) {
  if (tensor.data_type() != kOnnxDouble)
    return;
  const auto data = llvm::expectedToOptional(readTensor(tensor, path));
  if (!data)
    return;
  const HostTensor floats =
      HostArray::borrow(DType::Float64, data->bytes.data(), data->shape)
          .copy(DType::Float32);
  tensor.set_raw_data(floats.bytes.data(), floats.bytes.size());
  tensor.set_data_type(kOnnxFloat);
  tensor.clear_data_location();
}

void demoteDoubles(ModelFile &file) {
  const ModelParts parts(*file.proto);
  for (onnx::GraphProto *graph : parts.graphs) {
    for (auto *ports : {graph->mutable_input(), graph->mutable_output()})
      for (onnx::ValueInfoProto &port : *ports)
        if (port.type().tensor_type().elem_type() == kOnnxDouble)
          port.mutable_type()->mutable_tensor_type()->set_elem_type(kOnnxFloat);
    for (onnx::TensorProto &tensor : *graph->mutable_initializer())
      demote(tensor, file.path);
  }
  for (onnx::AttributeProto *attribute : parts.attributes) {
    if (attribute->has_t())
      demote(*attribute->mutable_t(), file.path);
    if (attribute->i() == kOnnxDouble &&
        llvm::is_contained({"to", "dtype", "output_datatype"},
                           attribute->name()))
      attribute->set_i(kOnnxFloat);
  }
}

} // namespace rnnc
