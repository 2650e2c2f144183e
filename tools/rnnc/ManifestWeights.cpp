#include "tools/rnnc/ManifestWeights.h"

#include "codegen/emit/WeightsBlob.h"

#include "llvm/Support/MemoryBuffer.h"

namespace rnnc {

Expected<ManifestWeights> ManifestWeights::read(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return refusal(path, "cannot be read: " + file.getError().message());
  const std::optional<llvm::json::Value> manifest =
      llvm::expectedToOptional(llvm::json::parse((*file)->getBuffer()));
  const llvm::json::Object *top = manifest ? manifest->getAsObject() : nullptr;
  const auto version = top ? top->getString("rnnc_version") : std::nullopt;
  if (!version)
    return refusal(path, "is not the manifest of a compiled model",
                   "give the NAME.json that 'rnnc compile' wrote");
  const llvm::json::Value *entry = top->get("external_weights");
  if (!entry)
    return refusal(path, "this library has its weights built in",
                   "compile it with --external-weights");

  ManifestWeights weights;
  weights.path = path.str();
  weights.version = version->str();
  weights.sampleRate = top->getInteger("sample_rate").value_or(0);
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper mapper(*entry, root);
  auto isPair = [](const auto &words) { return words.size() == 2; };
  if (!mapper || !mapper.map("structure", weights.structure) ||
      !mapper.map("layout", weights.layout) ||
      !mapper.map("graph", weights.graph) ||
      !mapper.map("flags", weights.flags) ||
      !mapper.map("tensors", weights.tensors) ||
      !mapper.mapOptional("takes_shifts", weights.takesShifts) ||
      !mapper.mapOptional("wide", weights.wide) ||
      !mapper.mapOptional("arrays", weights.contents.arrays) ||
      !mapper.mapOptional("pieces", weights.contents.pieces) ||
      !llvm::all_of(weights.flags, isPair) ||
      !llvm::all_of(weights.tensors, isPair))
    return refusal(path, "its 'external_weights' are damaged");
  return weights;
}

std::string
ManifestWeights::explainDifference(const ModelStructure &model) const {
  if (formatDigest(model.digest) == structure)
    return "";
  if (model.weights.size() != tensors.size())
    return llvm::formatv("it has {0} tensors of weights, and the library {1}",
                         model.weights.size(), tensors.size());
  for (auto [ours, theirs] : llvm::zip(model.weights, tensors))
    if (ours.type != theirs[1])
      return llvm::formatv("'{0}' is {1}, but the library's '{2}' is {3}",
                           ours.name, ours.type, theirs[0], theirs[1]);
  if (formatDigest(model.graphDigest) != graph)
    return "it has other operators, attributes or connections, or another "
           "opset";
  return "a constant that is not a weight has another value, such as a shape, "
         "an exponent or the scalar of a Constant node";
}

} // namespace rnnc
