// rnnc weights

#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Text.h"
#include "tools/rnnc/Loader.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

namespace rnnc {

constexpr StringLiteral kWeightsHelp = R"(
Usage: rnnc weights MODEL --for NAME.json [-o FILE]
       rnnc weights MODEL [-o FILE] [FLAG...]

Writes the weights of MODEL as a blob, for a library that was compiled with
--external-weights from a model of the same structure. --for takes the flags
from that library's manifest, and refuses a model that does not fit it.

Example:
  rnnc compile amp.onnx -o out --external-weights --target x86-64-v3
  rnnc weights retrained.onnx --for out/amp.json -o retrained.weights
)";

namespace {
/// What a manifest says about its library's weights.
struct ManifestWeights {
  std::string version, structure, layout, graph;
  std::vector<std::vector<std::string>> flags, tensors;
  /// Whether it can balance the columns of int8 weights.
  bool takesShifts = false;
};
} // namespace

static Expected<ManifestWeights> readManifestWeights(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return refusal(path, "cannot be read: " + file.getError().message());
  const std::optional<llvm::json::Value> manifest =
      llvm::expectedToOptional(llvm::json::parse((*file)->getBuffer()));
  const llvm::json::Object *top = manifest ? manifest->getAsObject() : nullptr;
  const auto version = top ? top->getString("rnnc_version") : std::nullopt;
  if (!version)
    return refusal(path, "is not the manifest of a compiled model",
                   "--for takes the NAME.json that 'rnnc compile' wrote");
  const llvm::json::Value *entry = top->get("external_weights");
  if (!entry)
    return refusal(path, "this library has its weights built in",
                   "compile it with --external-weights");

  ManifestWeights weights;
  weights.version = version->str();
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper mapper(*entry, root);
  auto isPair = [](const auto &words) { return words.size() == 2; };
  if (!mapper || !mapper.map("structure", weights.structure) ||
      !mapper.map("layout", weights.layout) ||
      !mapper.map("graph", weights.graph) ||
      !mapper.map("flags", weights.flags) ||
      !mapper.map("tensors", weights.tensors) ||
      !mapper.mapOptional("takes_shifts", weights.takesShifts) ||
      !llvm::all_of(weights.flags, isPair) ||
      !llvm::all_of(weights.tensors, isPair))
    return refusal(path, "its 'external_weights' are damaged");
  return weights;
}

/// Says how the model differs from the library's, if it does.
static std::string explainDifference(const ModelStructure &model,
                                     const ManifestWeights &library) {
  if (formatDigest(model.digest) == library.structure)
    return "";
  if (model.weights.size() != library.tensors.size())
    return llvm::formatv("it has {0} tensors of weights, and the library {1}",
                         model.weights.size(), library.tensors.size());
  for (auto [ours, theirs] : llvm::zip(model.weights, library.tensors))
    if (ours.type != theirs[1])
      return llvm::formatv("'{0}' is {1}, but the library's '{2}' is {3}",
                           ours.name, ours.type, theirs[0], theirs[1]);
  if (formatDigest(model.graphDigest) != library.graph)
    return "it has other operators, attributes or connections, or another "
           "opset";
  return "a constant that is not a weight has another value, such as a shape, "
         "an exponent or the scalar of a Constant node";
}

Error weightsCommand(CommandLine &line) {
  Loader loader(line);
  cl::opt<std::string> manifest(
      "for", cl::value_desc("NAME.json"), cl::sub(line),
      cl::desc("The manifest of the library that is to load the blob"));
  cl::opt<std::string> output(
      "o", cl::value_desc("FILE"), cl::sub(line),
      cl::desc("The file to write; by default MODEL's stem and .weights"));
  if (Error error = loader.parse(kWeightsHelp))
    return error;
  if (!output.getNumOccurrences())
    output = llvm::sys::path::stem(loader.path).str() + ".weights";
  if (output.empty())
    return usageError("-o needs a file");

  std::optional<ManifestWeights> library;
  if (manifest.getNumOccurrences()) {
    if (const auto given = line.getModelFlags(); !given.empty())
      return usageError("--for takes the flags from the manifest, so --" +
                        given[0].first + " cannot be given");
    if (Error error = readManifestWeights(manifest).moveInto(library))
      return error;
    for (const std::vector<std::string> &flag : library->flags)
      if (!line.addModelFlag(flag[0], flag[1]))
        return refusal(manifest, "this rnnc cannot take its flag --" + flag[0]);
  }

  line.addModelFlag("external-weights", "true");
  if (Error error = loader.readFlags())
    return error;
  if (Error error = loader.import())
    return error;
  if (const std::string difference =
          library ? explainDifference(loader.structure, *library) : "";
      !difference.empty())
    return refusal(loader.path,
                   "the model does not fit the library: " + difference,
                   "export it as the library's model was, or compile a library "
                   "for it");
  const bool takesShifts = !library || library->takesShifts;
  if (!takesShifts)
    loader.compileOptions.unevenColumns = UnevenColumns::Refuse;
  Expected<std::shared_ptr<WeightsBlob>> blob = loader.packWeights();
  if (!blob)
    return blob.takeError();
  const ArrayRef<char> bytes =
      ArrayRef((*blob)->bytes).drop_back(takesShifts ? 0 : (*blob)->shiftBytes);
  if (library && formatDigest((*blob)->getHeader().layout) != library->layout)
    return refusal(loader.path,
                   "the model has the library's structure, but its weights "
                   "would be laid out in another way",
                   "give it the same input shapes, and use rnnc " +
                       library->version +
                       "; a library for --target native also needs its CPU");

  const StringRef folder = llvm::sys::path::parent_path(output);
  auto write = [&](raw_ostream &os) {
    os.write(bytes.data(), bytes.size());
    return Error::success();
  };
  if (Error error = loader.writeOutputs(
          folder.empty() ? "." : folder,
          {{llvm::sys::path::filename(output).str(), write}},
          {manifest.getValue()}))
    return error;
  llvm::errs() << llvm::formatv("Wrote {0}: {1} bytes\n", toPrintable(output),
                                bytes.size());
  return Error::success();
}

} // namespace rnnc
