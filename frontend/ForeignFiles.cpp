#include "frontend/ForeignFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace rnnc {

using llvm::StringRef;

constexpr llvm::StringLiteral
    kFromTorch = "load it into its module, and export that with "
                 "torch.onnx.export",
    kFromKeras =
        "compile it in Python, with rnnc.from_keras(FILE).save(FOLDER)",
    kFromSavedModel = "convert it with 'python -m tf2onnx.convert "
                      "--saved-model FOLDER --output model.onnx'",
    kToBinary = "load it with the onnx package, and onnx.save it under a name "
                "that ends in .onnx",
    kFromOriginal = "use the .onnx file that it was made from",
    kUnpack = "unpack it first";

/// How much of each end of a file is searched, since it may be huge.
constexpr size_t kSearchedBytes = 1 << 16;

static std::optional<ForeignFile> recogniseZip(StringRef bytes) {
  // The first member's name is at the start, and all of them are at the end.
  auto lists = [&](StringRef name) {
    return bytes.take_front(kSearchedBytes).contains(name) ||
           bytes.take_back(kSearchedBytes).contains(name);
  };
  if (lists("/data.pkl") || lists("/models/model.json"))
    return {{"a PyTorch file", kFromTorch}};
  if (lists("model.weights.h5"))
    return {{"a Keras archive", kFromKeras}};
  if (lists("xl/workbook") || lists("opendocument.spreadsheet"))
    return {{"a spreadsheet", "save data as CSV", true}};
  if (lists(".npy"))
    return {{"NumPy's .npz", "give it as data, after --input"}};
  return {{"a zip archive", kUnpack, true}};
}

static std::optional<ForeignFile> recogniseBinary(StringRef bytes) {
  struct Magic {
    size_t offset;
    llvm::StringLiteral bytes;
    ForeignFile file;
  };
  static const Magic kMagics[] = {
      {0, "\x89HDF", {"an HDF5 file, as Keras saves", kFromKeras}},
      {4, "TFL3", {"a TFLite model", "give it a name that ends in .tflite"}},
      {4, "ORTM", {"in ONNX Runtime's own format", kFromOriginal}},
      {4, "ET12", {"an ExecuTorch program", "export with torch.onnx.export"}},
      {6,
       llvm::StringLiteral::withInnerNUL("\0\0{\""),
       {"a safetensors file, with weights but no graph", kFromTorch}},
      {0, "GGUF", {"a GGUF file", "export the original model to ONNX"}},
      {0, "\x93NUMPY", {"NumPy's .npy", "give it as data, after --input"}},
      {0, "fLaC", {"a FLAC file", "convert it to WAV", true}},
      {0, "OggS", {"an Ogg file", "convert it to WAV", true}},
      {0, "ID3\x03", {"an MP3 file", "convert it to WAV", true}},
      {0, "ID3\x04", {"an MP3 file", "convert it to WAV", true}},
      {0, "\x1f\x8b", {"a gzip archive", kUnpack, true}},
      {0, "BZh", {"a bzip2 archive", kUnpack, true}},
      {0, "\xfd\x37zXZ", {"an xz archive", kUnpack, true}},
      {0, "\x28\xb5\x2f\xfd", {"a Zstandard archive", kUnpack, true}},
      {0, "7z\xbc\xaf", {"a 7-Zip archive", kUnpack, true}},
      {257, "ustar", {"a tar archive", kUnpack, true}}};
  if (bytes.starts_with("PK\x03\x04"))
    return recogniseZip(bytes);
  if (bytes.starts_with("RIFF") && bytes.substr(8).starts_with("WAVE"))
    return {{"a WAV file", "give it as data, after --input"}};
  for (const Magic &magic : kMagics)
    if (bytes.substr(magic.offset).starts_with(magic.bytes))
      return magic.file;
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)
    return {{"a Python pickle, such as a PyTorch checkpoint", kFromTorch}};

  // These are protobuf too, and so have no signature.
  const StringRef start = bytes.take_front(kSearchedBytes);
  if (start.starts_with("\x08\x01\x12") &&
      (start.contains("\x05serve") || start.contains("AssignVariableOp")))
    return {{"a TensorFlow SavedModel", kFromSavedModel}};
  if (start.starts_with("\n") && start.contains("\x12\x0bPlaceholder"))
    return {{"a TensorFlow graph",
             "convert it with 'python -m tf2onnx.convert --graphdef'"}};
  return std::nullopt;
}

static std::optional<ForeignFile> recogniseText(StringRef text) {
  text.consume_front("\xef\xbb\xbf");
  text = text.take_front(kSearchedBytes).ltrim();
  if (text.starts_with("version https://git-lfs"))
    return {{"a Git LFS pointer, and not the file itself", "run 'git lfs pull'",
             true}};
  if (text.starts_with("/annex/objects/"))
    return {{"a git-annex pointer, and not the file itself",
             "run 'git annex get'", true}};
  if (text.starts_with("<") && (text.contains_insensitive("<html") ||
                                text.contains_insensitive("<!doctype html")))
    return {{"an HTML page", "download the raw file that it shows", true}};
  if (text.starts_with("<?xml") && text.contains("<layers>"))
    return {{"an OpenVINO model", kFromOriginal}};
  if (text.starts_with("{") &&
      (text.contains("\"irVersion\"") || text.contains("\"ir_version\"")))
    return {{"an ONNX model as JSON", kToBinary}};
  if (text.starts_with("{") && text.contains("\"rnnc_version\""))
    return {{"the manifest of a compiled model", kFromOriginal}};
  if (text.starts_with("{") && text.contains("\"class_name\""))
    return {{"a Keras model as JSON, without its weights",
             "give the trained model to rnnc.from_keras in Python"}};
  if (text.starts_with("{") && text.contains("\"architecture\""))
    return {{"a Neural Amp Modeler file", "give it a name that ends in .nam"}};
  if (text.starts_with("{") &&
      (text.contains("\"in_shape\"") || text.contains("\"model_data\"")))
    return {{"an audio model in JSON", "give it a name that ends in .json"}};
  if (text.take_front(200).contains("ir_version:"))
    return {{"an ONNX model as text", kToBinary}};
  if (text.starts_with("{\"error\"") || text.contains("<Error><Code>") ||
      text.starts_with("404: Not Found") || text == "Entry not found")
    return {{"a server's error message",
             "check the address and your access, and download it again", true}};
  return std::nullopt;
}

std::string ForeignFile::explain() const {
  return ("this is " + kind + "; " + remedy).str();
}

std::optional<ForeignFile> recogniseForeignFile(StringRef bytes) {
  if (std::optional<ForeignFile> file = recogniseBinary(bytes))
    return file;
  return recogniseText(bytes);
}

std::optional<ForeignFile> recogniseStandIn(StringRef start) {
  const std::optional<ForeignFile> found = recogniseText(start);
  return found && found->isStandIn ? found : std::nullopt;
}

std::string explainFolder(StringRef path) {
  namespace fs = llvm::sys::fs;
  if (fs::exists(path + "/saved_model.pb"))
    return ForeignFile{"a TensorFlow SavedModel", kFromSavedModel}.explain();
  std::string model;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error))
    if (llvm::is_contained({".onnx", ".tflite", ".nam", ".aidax"},
                           llvm::sys::path::extension(entry->path()).lower()) &&
        (model.empty() || entry->path() < model))
      model = entry->path();
  return "this is a folder, not a file; name " +
         (model.empty() ? "a model's file" : "'" + model + "'");
}

} // namespace rnnc
