#include "frontend/onnx/OptionalInputs.h"

#include "ir/eval/HostArray.h"

namespace rnnc {

/// Fills in what the declaration leaves to the initializer.
static void completeDeclaration(onnx::ValueInfoProto &input,
                                const onnx::TensorProto &initializer) {
  onnx::TypeProto::Tensor &type = *input.mutable_type()->mutable_tensor_type();
  if (!type.elem_type())
    type.set_elem_type(initializer.data_type());
  if (type.has_shape())
    return;
  onnx::TensorShapeProto &shape = *type.mutable_shape();
  for (const int64_t extent : initializer.dims())
    shape.add_dim()->set_dim_value(extent);
}

void exposeNamedInputs(ModelFile &file, const ImportOptions &options) {
  onnx::GraphProto &graph = *file.proto->mutable_graph();
  llvm::StringMap<onnx::ValueInfoProto *> named;
  for (onnx::ValueInfoProto &input : *graph.mutable_input())
    if (options.namesInput(input.name()))
      named.try_emplace(input.name(), &input);

  for (int index = graph.initializer_size(); index-- > 0;) {
    onnx::TensorProto &initializer = *graph.mutable_initializer(index);
    const std::string name = initializer.name();
    if (!named.contains(name))
      continue;
    completeDeclaration(*named[name], initializer);
    if (findFlag(options.states, name))
      file.resetValues[name] =
          std::make_shared<onnx::TensorProto>(std::move(initializer));
    graph.mutable_initializer()->DeleteSubrange(index, 1);
  }
}

llvm::Expected<ElementsAttr>
readResetValue(const ModelFile &file, const Port &state, MLIRContext *context) {
  const auto found = file.resetValues.find(state.name);
  if (found == file.resetValues.end())
    return ElementsAttr();
  llvm::Expected<TensorBytes> tensor = readTensor(*found->second, file.path);
  if (!tensor)
    return tensor.takeError();
  const Shape stored = toShape(tensor->shape);
  Shape strides(state.shape.size());
  bool fits = tensor->dtype == state.dtype && stored.size() <= strides.size();
  const Shape dense = rowMajorStrides(stored);
  for (auto [stride, wanted, extent, step] :
       llvm::zip(llvm::reverse(strides), llvm::reverse(state.shape),
                 llvm::reverse(stored), llvm::reverse(dense))) {
    fits &= extent == 1 || extent == wanted;
    stride = extent == 1 ? 0 : step;
  }
  if (!fits)
    return makeError("is {0}{1}, so it cannot start a state that is {2}{3}",
                     getName(tensor->dtype), formatShape(stored),
                     getName(state.dtype), formatShape(state.shape));
  if (llvm::all_of(tensor->bytes, [](char byte) { return byte == 0; }))
    return ElementsAttr();
  if (!provablyAtMost(state.getBytes(), INT32_MAX))
    return makeError("cannot start a state of more than 2 GiB");

  HostArray spread = HostArray::borrow(state.dtype, tensor->bytes.data(),
                                       *tryStatic(state.shape));
  spread.strides = *tryStatic(strides);
  return ElementsAttr(DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(spread.shape, getStorageType(state.dtype, context)),
      spread.copy(state.dtype).bytes));
}

} // namespace rnnc
