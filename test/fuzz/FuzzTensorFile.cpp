#include "test/fuzz/Targets.h"

#include "tools/rnnc/data/Sound.h"
#include "tools/rnnc/data/TensorFile.h"

#include "llvm/ADT/StringExtras.h"

namespace rnnc {

static Error readAsInput(const TensorFile &file, size_t index, const Port &port,
                         ArrayRef<std::string> columns, bool allowsCalls) {
  Expected<HostTensor> tensor = file.read(index, port, columns, allowsCalls);
  if (!tensor)
    return tensor.takeError();
  expectPromise(product(toShape(tensor->shape)) * getBytes(tensor->dtype) ==
                    static_cast<int64_t>(tensor->bytes.size()),
                "a tensor has the bytes that its shape needs");
  return convertForInput(std::move(*tensor), port).takeError();
}

Error fuzzTensorFile(StringRef bytes) {
  auto [contents, choice] = bytes.rsplit("\n@");
  std::vector<std::string> columns;
  if (!choice.empty())
    llvm::append_range(columns, llvm::map_range(llvm::split(choice, ','),
                                                std::mem_fn(&StringRef::str)));
  // The first byte of each seed tells which reader it is meant for.
  const char *name = contents.starts_with("\x93")   ? "tensor.npy"
                     : contents.starts_with("P")    ? "tensor.npz"
                     : contents.starts_with("RIF")  ? "tensor.wav"
                     : contents.starts_with("\x08") ? "tensor.pb"
                                                    : "tensor.csv";
  Expected<TensorFile> file =
      TensorFile::open(writeScratchFile(name, contents));
  if (!file)
    return file.takeError();

  const Extent time = Extent::symbol("time"), width = Extent::symbol("width");
  const Port plain{"x", "x", DType::Float32, {time, 2}, 0};
  const Port others[] = {{"x", "x", DType::Float16, {1, 1, 3}, 0},
                         {"x", "x", DType::Int64, {time}, 0},
                         {"x", "x", DType::UInt8, {width, time, 2}, 0},
                         {"x", "x", DType::UInt64, {2, 3}, 0},
                         {"x", "x", DType::Float64, {1, 3, time}, 0},
                         {"x", "x", DType::Int32, {0, time}, 0},
                         {"x", "x", DType::Bool, {}, 0}};
  if (const Wav *wav = file->getWav())
    for (const Port &port : others)
      llvm::consumeError(
          layOutSound(*wav, port, Interface(), LastBlock::Pad).takeError());
  Error errors = Error::success();
  for (const size_t index : llvm::seq(file->getNames().size())) {
    for (const Port &port : others)
      llvm::consumeError(readAsInput(*file, index, port, columns, true));
    errors = llvm::joinErrors(std::move(errors),
                              readAsInput(*file, index, plain, columns, false));
  }
  return errors;
}

} // namespace rnnc
