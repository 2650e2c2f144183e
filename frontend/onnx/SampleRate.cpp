#include "frontend/onnx/SampleRate.h"

#include "frontend/onnx/reader/Graph.h"
#include "ir/eval/Element.h"

#include <cmath>

namespace rnnc {

/// Keys are compared by their letters alone, so `Sample-Rate` is one too.
static bool isSampleRateKey(StringRef key) {
  std::string letters = key.lower();
  llvm::erase_if(letters, [](char c) { return !llvm::isAlpha(c); });
  StringRef word = letters;
  word.consume_back("hz");
  for (const StringRef prefix : {"audio", "input", "model"})
    word.consume_front(prefix);
  return llvm::is_contained(
      {"samplerate", "samplingrate", "samplingfrequency", "sr"}, word);
}

/// The value of an initializer or a Constant that is one integer, or else 0.
static int64_t readInteger(const SourceModel &model, StringRef name) {
  const onnx::GraphProto &graph = model.proto->graph();
  const onnx::TensorProto *found = nullptr;
  for (const onnx::TensorProto &tensor : graph.initializer())
    if (tensor.name() == name)
      found = &tensor;
  for (const onnx::NodeProto &node : graph.node()) {
    if (getOperatorName(node) != "Constant" || node.attribute_size() != 1 ||
        !llvm::is_contained(node.output(), name))
      continue;
    if (!node.attribute(0).has_t())
      return node.attribute(0).i();
    found = &node.attribute(0).t();
  }
  if (!found)
    return 0;
  const auto tensor = llvm::expectedToOptional(readTensor(*found, model.path));
  if (!tensor || isFloat(tensor->dtype) ||
      tensor->bytes.size() != getBytes(tensor->dtype))
    return 0;
  return loadElement(tensor->dtype, tensor->bytes.data(), 0).integer;
}

int64_t findSampleRate(const SourceModel &model) {
  constexpr int kRateInput = 2;
  std::set<int64_t> rates;
  for (const onnx::StringStringEntryProto &entry :
       model.proto->metadata_props())
    if (double rate = 0; isSampleRateKey(entry.key()) &&
                         !StringRef(entry.value()).trim().getAsDouble(rate) &&
                         rate >= 1 && rate <= kMaxExtent)
      rates.insert(std::llround(rate));
  if (rates.empty()) {
    // Each name costs a search of the graph, so each is looked up once.
    std::set<std::string> names;
    for (const onnx::NodeProto &node : model.proto->graph().node())
      if (getOperatorName(node) == "MelWeightMatrix" &&
          node.input_size() > kRateInput)
        names.insert(node.input(kRateInput));
    for (const std::string &name : names)
      rates.insert(readInteger(model, name));
  }
  const int64_t rate = rates.size() == 1 ? *rates.begin() : 0;
  return rate > 0 && rate <= kMaxExtent ? rate : 0;
}

} // namespace rnnc
