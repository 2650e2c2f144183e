#include "frontend/audio/AudioModel.h"

#include "frontend/ForeignFiles.h"
#include "frontend/audio/Translators.h"

namespace rnnc {

/// Each trainer has its own place for the rate, and some write it as a string.
/// Neural Amp Modeler writes null or -1 for a rate that it does not know.
static void copySampleRate(const JsonField &file, onnx::ModelProto &model) {
  for (const JsonField &parent : {file["metadata"], file["model_data"], file})
    for (const StringRef key : {"samplerate", "sample_rate"}) {
      if (!parent.isObject())
        continue;
      const JsonField rate = parent[key];
      if (!rate.isNumber() && !rate.isString())
        continue;
      onnx::StringStringEntryProto &entry = *model.add_metadata_props();
      entry.set_key("sample_rate");
      entry.set_value(rate.isString() ? rate.getString().str()
                                      : std::to_string(rate.getFloat()));
      return;
    }
}

llvm::Expected<SourceModel> readAudioModel(StringRef bytes) {
  llvm::Expected<llvm::json::Value> root = parseJsonFile(bytes);
  if (!root) {
    const std::optional<ForeignFile> foreign = recogniseForeignFile(bytes);
    if (!foreign || bytes.starts_with("{"))
      return root.takeError();
    llvm::consumeError(root.takeError());
    return llvm::createStringError(foreign->explain());
  }

  struct Format {
    StringRef key, name;
    Frames (*translate)(const JsonField &, AudioLayers &);
  };
  static const Format kFormats[] = {
      {"architecture", "Neural Amp Modeler", translateNam},
      {"in_shape", "RTNeural", translateRtNeural},
      {"model_data", "GuitarML", translateGuitarMl}};
  std::string problem;
  const JsonField file(*root, problem);
  for (const Format &format : kFormats) {
    if (!file[format.key])
      continue;
    AudioLayers b;
    const Frames y = format.translate(file, b);
    b.addOutput("y", y.name, DType::Float32, {{{{}, "time"}, {y.width, ""}}});
    copySampleRate(file, b.getModel());
    if (!problem.empty())
      return llvm::createStringError(problem);
    return b.finish(format.name);
  }

  if (const std::optional<ForeignFile> foreign = recogniseForeignFile(bytes))
    return llvm::createStringError(foreign->explain());
  if (llvm::any_of(*root->getAsObject(),
                   [](const auto &member) {
                     return StringRef(member.first).contains("weight");
                   }) &&
      !file["config"])
    return makeError("this is a PyTorch state_dict as JSON, with weights but "
                     "no layers; give its module to rnnc.from_torch in Python");
  return makeError("this JSON is no model: it has neither the 'architecture' "
                   "of a .nam file, RTNeural's 'in_shape' nor GuitarML's "
                   "'model_data'");
}

} // namespace rnnc
