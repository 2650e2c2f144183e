#include "frontend/onnx/reader/Reader.h"

#include "frontend/ForeignFiles.h"
#include "frontend/onnx/reader/WireLimits.h"
#include "ir/Limits.h"
#include "ir/eval/Element.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rnnc {

using llvm::Expected;
using llvm::MemoryBuffer;

static Expected<std::unique_ptr<MemoryBuffer>> readFile(StringRef path) {
  if (llvm::sys::fs::is_directory(path))
    return llvm::createStringError(explainFolder(path));
  // A device may never end, and a pipe cannot be read twice.
  if (bool isOther = false; !llvm::sys::fs::is_other(path, isOther) && isOther)
    return makeError("this is a pipe or a device; save it to a file first");
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false);
  if (!file)
    return makeError("cannot read the file: {0}", file.getError().message());
  if ((*file)->getBufferSize() == 0)
    return makeError("the file is empty");
  if ((*file)->getBufferSize() > limits::kFileBytes) {
    const std::optional<ForeignFile> foreign =
        recogniseForeignFile((*file)->getBuffer());
    return llvm::createStringError(
        foreign ? foreign->explain()
                : "the file is larger than the 2 GiB that ONNX allows; save "
                  "the model with external data");
  }
  return std::move(*file);
}

static bool parse(google::protobuf::MessageLite &message, StringRef bytes) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

/// Says what a file that holds no model is, and what to do about it.
static std::string explainContents(StringRef path, StringRef bytes) {
  if (const std::optional<ForeignFile> foreign = recogniseForeignFile(bytes))
    return foreign->explain();
  if (path.ends_with(".data") || path.ends_with(".onnx_data"))
    return "this holds a model's weights; name the .onnx file beside it";
  if (onnx::TensorProto tensor; parse(tensor, bytes) && tensor.has_data_type())
    return "this is a tensor, not a model; give it as data, after --input";
  if (bytes.take_front(64).ltrim('\0').empty())
    return "the file starts with zeros, as an unfinished download does; "
           "download it again";
  // Every model starts with the tag of its ir_version.
  if (bytes.starts_with("\x08"))
    return "the ONNX file is truncated or damaged; copy or export it again";
  return "this is not an ONNX model, or it is damaged";
}

Expected<SourceModel> readModel(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  const StringRef bytes = (*file)->getBuffer();
  if (llvm::Error error = checkModelLimits(bytes))
    return error;
  auto model = std::make_shared<onnx::ModelProto>();
  if (!parse(*model, bytes) || !model->has_graph())
    return llvm::createStringError(explainContents(path, bytes));
  if (model->opset_import().empty())
    return makeError("the model names no opset, so it is truncated or damaged");
  return SourceModel{model, path.str()};
}

Expected<TensorData> readTensorProto(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  if (llvm::Error error = checkTensorLimits((*file)->getBuffer()))
    return error;
  onnx::TensorProto proto;
  if (!parse(proto, (*file)->getBuffer()) || !proto.has_data_type())
    return makeError("this is not an ONNX tensor, or it is damaged");
  Expected<TensorBytes> tensor = readTensor(proto, path);
  if (!tensor)
    return makeError("the tensor {0}", llvm::toString(tensor.takeError()));
  // A narrow integer is listed in a wider type, and may have lost bits.
  if (proto.raw_data().empty() && !isFloat(tensor->dtype))
    for (auto [index, listed] : llvm::enumerate(
             ArrayRef(proto.int32_data().data(), proto.int32_data_size())
                 .take_front(tensor->bytes.size() / getBytes(tensor->dtype))))
      if (loadElement(tensor->dtype, tensor->bytes.data(), index).integer !=
          listed)
        return makeError("the tensor is {0}, but holds {1}",
                         getName(tensor->dtype), listed);
  return TensorData{proto.name(), tensor->dtype, tensor->shape,
                    tensor->bytes.vec()};
}

} // namespace rnnc
