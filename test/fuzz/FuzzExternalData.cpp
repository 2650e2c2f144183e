#include "test/fuzz/Targets.h"

#include "frontend/onnx/reader/Reader.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <sys/stat.h>

namespace rnnc {

/// Files that a model may read are full of this byte, and no other file has it.
constexpr char kInsideByte = 'i';

/// Lays out a model's folder with every kind of way out of it, and a view of it
/// as a download cache makes. Returns the two paths of the model.
static std::array<std::string, 2> makeModelFolders() {
  // Long enough for a slice to be mapped, and not only read.
  constexpr size_t kSize = 20000;
  for (const char *name : {"model/w.bin", "model/sub/w.bin"})
    writeScratchFile(name, std::string(kSize, kInsideByte));
  for (const char *name : {"secret", "model2/w.bin"})
    writeScratchFile(name, std::string(kSize, 'o'));
  writeScratchFile("view/empty", "");
  const std::string model =
      writeScratchFile("model/m.onnx", std::string(1, kInsideByte));

  constexpr std::pair<const char *, const char *> kLinks[] = {
      {"model/alias", "sub/w.bin"},
      {"model/link", "../secret"},
      {"model/twin", "../model2"},
      {"model/sub/up", ".."},
      {"model/loop", "loop"},
      {"model/dangling", "nothing"},
      {"view/m.onnx", "../model/m.onnx"},
      {"view/w.bin", "../model/w.bin"},
      {"view/link", "../secret"},
      {"view/twin", "../model2"}};
  for (const auto &[name, target] : kLinks)
    expectPromise(!llvm::sys::fs::create_link(target, getScratchPath(name)),
                  "a link can be made");
  expectPromise(mkfifo(getScratchPath("model/pipe").c_str(), 0600) == 0,
                "a pipe can be made");
  return {model, getScratchPath("view/m.onnx")};
}

llvm::Error fuzzExternalData(StringRef bytes) {
  static const std::array<std::string, 2> kModels = makeModelFolders();
  onnx::TensorProto proto;
  proto.set_data_type(onnx::TensorProto::FLOAT);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  for (StringRef line : llvm::split(bytes, '\n')) {
    auto [key, value] = line.split('=');
    int64_t number = 0;
    const bool isNumber = !value.getAsInteger(10, number);
    if (key == "dim" && isNumber) {
      proto.add_dims(number);
    } else if (key == "type" && isNumber) {
      proto.set_data_type(static_cast<int32_t>(number));
    } else {
      onnx::StringStringEntryProto *entry = proto.add_external_data();
      entry->set_key(key.str());
      // No input could guess where the folder is.
      entry->set_value(value.consume_front("~") ? getScratchPath(value)
                                                : value.str());
    }
  }

  auto read = [&](StringRef model) -> llvm::Error {
    llvm::Expected<TensorBytes> tensor = readTensor(proto, model);
    if (!tensor)
      return tensor.takeError();
    expectPromise(Extent(static_cast<int64_t>(tensor->bytes.size())) ==
                      product(toShape(tensor->shape)) * getBytes(tensor->dtype),
                  "a tensor has the bytes that its shape needs");
    expectPromise(
        llvm::all_of(tensor->bytes, [](char c) { return c == kInsideByte; }),
        "external data comes from the model's folder");
    return llvm::Error::success();
  };
  llvm::consumeError(read(kModels[1]));
  return read(kModels[0]);
}

} // namespace rnnc
