#include "frontend/onnx/Parameters.h"

#include "frontend/onnx/reader/Graph.h"
#include "frontend/onnx/weights/Structure.h"

#include "llvm/ADT/StringSwitch.h"

#include <set>

namespace rnnc {

/// Whether that input of the node is a scale or a zero point.
static bool isQuantizerInput(const onnx::NodeProto &node, size_t input) {
  return llvm::StringSwitch<bool>(node.op_type())
      .Cases({"QuantizeLinear", "DequantizeLinear"}, input > 0)
      .Cases({"MatMulInteger", "ConvInteger"}, input > 1)
      .Cases({"QLinearConv", "QLinearMatMul"},
             input != 0 && input != 3 && input != 8)
      .Case("DynamicQuantizeMatMul", input == 2 || input == 3)
      .Case("MatMulIntegerToFloat", input > 1 && input < 6)
      .Case("DynamicQuantizeLSTM", input > 7)
      .Default(false);
}

/// The same for any order of the elements, since exports transpose weights and
/// reorder gates.
static uint64_t hashElements(const TensorBytes &tensor) {
  const size_t width = getBytes(tensor.dtype);
  uint64_t sum = 0;
  for (size_t at = 0; at < tensor.bytes.size(); at += width) {
    uint64_t bits = 0;
    std::memcpy(&bits, &tensor.bytes[at], width);
    sum += llvm::hash_value(bits);
  }
  return sum;
}

namespace {
class ParameterCounter {
public:
  explicit ParameterCounter(const SourceModel &model) : path(model.path) {
    addGraph(model.proto->graph());
    for (const onnx::FunctionProto &function : model.proto->functions())
      addNodes(function.node());
  }

  int64_t count() const;

private:
  struct Stored {
    const onnx::TensorProto *tensor;
    /// Empty for an attribute of any node but a Constant.
    StringRef name;
    bool isInitializer;
  };

  void addGraph(const onnx::GraphProto &graph);
  void addNodes(const NodeList &nodes);
  bool mayBeWeight(const Stored &entry) const;

  const StringRef path;
  std::vector<Stored> stored;
  /// The names that nodes read as data, and those of them that are quantised.
  llvm::StringSet<> read, quantized;
  int64_t listedFloats = 0;
};
} // namespace

void ParameterCounter::addGraph(const onnx::GraphProto &graph) {
  for (const onnx::TensorProto &tensor : graph.initializer())
    stored.push_back({&tensor, tensor.name(), /*isInitializer=*/true});
  addNodes(graph.node());
}

void ParameterCounter::addNodes(const NodeList &nodes) {
  for (const onnx::NodeProto &node : nodes) {
    for (auto [index, name] : llvm::enumerate(node.input())) {
      if (isQuantizerInput(node, index))
        continue;
      read.insert(name);
      if (node.op_type() == "DequantizeLinear" ||
          node.op_type() == "QLinearConv")
        quantized.insert(name);
    }
    const bool isConstant =
        node.op_type() == "Constant" && node.output_size() == 1;
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      if (attribute.has_g())
        addGraph(attribute.g());
      if (attribute.has_t())
        stored.push_back({&attribute.t(),
                          isConstant ? StringRef(node.output(0)) : StringRef(),
                          /*isInitializer=*/false});
      if (isConstant && !llvm::all_equal(attribute.floats()))
        listedFloats += attribute.floats_size();
    }
  }
}

bool ParameterCounter::mayBeWeight(const Stored &entry) const {
  if (entry.tensor->dims_size() == 0 ||
      (!entry.name.empty() && !read.contains(entry.name)))
    return false;
  const std::optional<DType> dtype = toDType(entry.tensor->data_type());
  return !dtype || isFloat(*dtype) || *dtype == DType::Int8 ||
         *dtype == DType::UInt8 || quantized.contains(entry.name);
}

int64_t ParameterCounter::count() const {
  const auto weights = llvm::filter_to_vector<0>(
      stored, [&](const Stored &entry) { return mayBeWeight(entry); });
  DenseMap<int64_t, int> tensorsOfSize;
  for (const Stored &entry : weights)
    ++tensorsOfSize[countStoredElements(*entry.tensor)];

  int64_t total = listedFloats;
  std::set<std::pair<int64_t, uint64_t>> seen;
  for (const Stored &entry : weights) {
    const int64_t size = countStoredElements(*entry.tensor);
    std::optional<TensorBytes> data;
    if (!entry.isInitializer || tensorsOfSize[size] > 1)
      data = llvm::expectedToOptional(readTensor(*entry.tensor, path));
    // A constant of one value is a literal or an initial state. An initializer
    // of one value may well be a bias that training has left alone.
    if (!data ||
        (isUniform(*data) ? entry.isInitializer
                          : seen.emplace(size, hashElements(*data)).second))
      total += std::min(size, INT64_MAX - total);
  }
  return total;
}

int64_t countParameters(const SourceModel &model) {
  return ParameterCounter(model).count();
}

} // namespace rnnc
