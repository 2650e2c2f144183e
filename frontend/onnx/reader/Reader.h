// From files to ONNX's messages, and from those to bytes.

#ifndef RNNC_FRONTEND_ONNX_READER_READER_H
#define RNNC_FRONTEND_ONNX_READER_READER_H

#include "frontend/Import.h"

#include "onnx.pb.h"
#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

/// Parses a model. If the file is something else, the error says what.
llvm::Expected<std::shared_ptr<onnx::ModelProto>> readModel(StringRef path);

/// The element type with this number in ONNX, if rnnc has it.
std::optional<DType> toDType(int64_t onnxType);
/// Names any of ONNX's element types, for messages.
std::string getTypeName(int64_t onnxType);

/// Says why a shape is not plausible, as in "the impossible shape [-1]".
std::string describeImplausible(ArrayRef<Extent> shape);

/// The row-major elements of a tensor, aligned to their size.
struct TensorBytes {
  DType dtype;
  SmallVector<int64_t> shape;
  ArrayRef<char> bytes;
  /// Keeps `bytes` alive. Null if they lie in the message itself.
  std::shared_ptr<void> owner;
};

/// Checks a tensor and finds its elements, without a copy where it can.
/// External data is looked for beside `file`, which holds the message. The
/// error reads on from the tensor's name.
llvm::Expected<TensorBytes> readTensor(const onnx::TensorProto &tensor,
                                       StringRef file);

template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_READER_READER_H
