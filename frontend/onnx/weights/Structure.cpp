#include "frontend/onnx/weights/Structure.h"

#include "ir/eval/Element.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

/// A setting is a constant whose value shapes the code, such as an exponent. It
/// has at most this many elements; any larger tensor counts as weights.
constexpr int64_t kMostSettingElements = 8;

/// Whether the import needs the value of this input, or an integer follows from
/// it that might be an extent.
static bool isSettingInput(const onnx::NodeProto &node, size_t input) {
  const StringRef type = node.op_type();
  if (type == "Cast")
    return llvm::any_of(node.attribute(), [](const auto &attribute) {
      const std::optional<DType> dtype = toDType(attribute.i());
      return attribute.name() == "to" && dtype && !isFloat(*dtype);
    });
  if (type == "OneHot")
    return input == 1;
  if (llvm::is_contained({"Dropout", "Pad", "Pow", "Resize", "Upsample"}, type))
    return input > 0;
  return llvm::is_contained(
      {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Range"},
      type);
}

namespace {
/// Writes a model's graph as text in which numbers stand for names, and notes
/// how it uses each stored tensor.
class StructureReader {
public:
  explicit StructureReader(const ModelFile &file) : file(file) {}

  std::vector<const onnx::TensorProto *> read(ModelStructure &structure,
                                              bool epsilonsAreWeights);

private:
  struct Usage {
    bool isSetting = false, isQuantized = false;
  };
  struct Name {
    unsigned number = 0;
    const onnx::TensorProto *tensor = nullptr;
    /// Set if it is known before the model runs: the small tensors behind it.
    std::optional<SmallVector<const onnx::TensorProto *, 2>> sources = {};
  };
  struct Names : llvm::StringMap<Name> {
    const Names *parent = nullptr;
    Name resolve(StringRef name) const {
      const auto found = find(name);
      return found != end() ? found->second
             : parent       ? parent->resolve(name)
                            : Name();
    }
  };

  Name store(const onnx::TensorProto &tensor, StringRef name);
  Name use(const Names &names, StringRef name);
  void readGraph(const onnx::GraphProto &graph, const Names *parent);
  void readBody(const NodeList &nodes, ArrayRef<StringRef> outputs,
                Names &names);
  void readNode(const onnx::NodeProto &node, Names &names);
  void readAttribute(const onnx::AttributeProto &attribute, const Names &names);
  bool isWeight(const onnx::TensorProto &tensor, const Usage &usage) const;
  void writeTensor(const onnx::TensorProto &tensor);

  const ModelFile &file;
  std::string text;
  llvm::raw_string_ostream os{text};
  unsigned numbers = 0;
  DenseMap<const onnx::TensorProto *, std::string> tensorNames;
  DenseSet<const onnx::TensorProto *> initializers;
  /// In the order of their first use.
  llvm::MapVector<const onnx::TensorProto *, Usage> used;
};
} // namespace

bool isUniform(const TensorBytes &tensor) {
  const size_t width = getBytes(tensor.dtype);
  return tensor.bytes.empty() ||
         tensor.bytes.drop_front(width) == tensor.bytes.drop_back(width);
}

static std::string describeTensorType(const onnx::TensorProto &tensor) {
  return getTypeName(tensor.data_type()) +
         formatShape(toShape(llvm::to_vector(tensor.dims())));
}

StructureReader::Name StructureReader::store(const onnx::TensorProto &tensor,
                                             StringRef name) {
  tensorNames[&tensor] = name.str();
  Name result{0, &tensor};
  if (countStoredElements(tensor) <= kMostSettingElements)
    result.sources = {&tensor};
  return result;
}

StructureReader::Name StructureReader::use(const Names &names, StringRef name) {
  Name found = names.resolve(name);
  if (found.tensor) {
    const auto *entry = used.try_emplace(found.tensor).first;
    os << " t" << entry - used.begin();
  } else {
    os << " v" << found.number;
  }
  return found;
}

void StructureReader::writeTensor(const onnx::TensorProto &tensor) {
  os << ' ' << describeTensorType(tensor);
  if (auto data = llvm::expectedToOptional(readTensor(tensor, file.path)))
    os << llvm::xxh3_64bits(StringRef(data->bytes.data(), data->bytes.size()));
}

void StructureReader::readAttribute(const onnx::AttributeProto &attribute,
                                    const Names &names) {
  auto writeFloat = [&](float value) {
    os << ' ' << llvm::bit_cast<uint32_t>(value);
  };
  os << " {" << attribute.name() << ' ' << attribute.ref_attr_name() << ' '
     << attribute.i() << ' ' << attribute.s();
  writeFloat(attribute.f());
  llvm::for_each(attribute.floats(), writeFloat);
  for (const int64_t value : attribute.ints())
    os << ' ' << value;
  for (const std::string &value : attribute.strings())
    os << ' ' << value;
  if (attribute.has_t())
    writeTensor(attribute.t());
  if (attribute.has_g())
    readGraph(attribute.g(), &names);
  os << '}';
}

void StructureReader::readNode(const onnx::NodeProto &node, Names &names) {
  const std::string type = getOperatorName(node);
  if (type == "Constant" && node.output_size() == 1 &&
      node.attribute_size() == 1 && node.attribute(0).has_t()) {
    names[node.output(0)] = store(node.attribute(0).t(), node.output(0));
    return;
  }
  if (isIdentity(node)) {
    const Name same = names.resolve(node.input(0));
    names[node.output(0)] = same;
    return;
  }

  os << '\n' << type;
  Name result;
  result.sources.emplace();
  const bool readsValues = type != "Shape" && type != "Size";
  ArrayRef<std::string const *> inputs(node.input().data(), node.input_size());
  while (!inputs.empty() && inputs.back()->empty())
    inputs = inputs.drop_back();
  for (auto [index, name] : llvm::enumerate(inputs)) {
    const Name input = use(names, *name);
    if (input.tensor && type == "DequantizeLinear")
      used[input.tensor].isQuantized = true;
    if (name->empty() || !readsValues)
      continue;
    if (!input.sources) {
      result.sources.reset();
      continue;
    }
    for (const onnx::TensorProto *source : *input.sources) {
      used[source].isSetting |= isSettingInput(node, index);
      if (result.sources && !llvm::is_contained(*result.sources, source))
        result.sources->push_back(source);
    }
  }

  auto attributes = llvm::to_vector(llvm::make_pointer_range(node.attribute()));
  llvm::sort(attributes, [](const auto *a, const auto *b) {
    return a->name() < b->name();
  });
  for (const onnx::AttributeProto *attribute : attributes)
    readAttribute(*attribute, names);
  for (auto [index, name] : llvm::enumerate(node.output())) {
    if (name.empty())
      continue;
    result.number = ++numbers;
    names[name] = result;
    os << " >" << index;
  }
}

void StructureReader::readBody(const NodeList &nodes,
                               ArrayRef<StringRef> outputs, Names &names) {
  if (const auto order = llvm::expectedToOptional(schedule(nodes, outputs)))
    for (const onnx::NodeProto *node : order->nodes)
      readNode(*node, names);
  os << "\nreturn";
  for (StringRef output : outputs)
    use(names, output);
}

void StructureReader::readGraph(const onnx::GraphProto &graph,
                                const Names *parent) {
  Names names;
  names.parent = parent;
  for (const onnx::ValueInfoProto *input : getTrueInputs(graph)) {
    names[input->name()] = {++numbers};
    os << " in" << input->type().tensor_type().elem_type();
  }
  for (const onnx::TensorProto &tensor : graph.initializer()) {
    names[tensor.name()] = store(tensor, tensor.name());
    initializers.insert(&tensor);
  }
  readBody(graph.node(), getOutputNames(graph), names);
}

/// Whether the tensor is one number, so small that code which adds it must keep
/// subnormal numbers.
static bool isTinyEpsilon(const onnx::TensorProto &tensor, StringRef path) {
  constexpr double kTiny = 0x1p-100;
  if (countStoredElements(tensor) != 1)
    return false;
  const auto data = llvm::expectedToOptional(readTensor(tensor, path));
  if (!data || !isFloat(data->dtype))
    return false;
  const double value = loadElement(data->dtype, data->bytes.data(), 0).real;
  return value != 0 && std::abs(value) < kTiny;
}

bool StructureReader::isWeight(const onnx::TensorProto &tensor,
                               const Usage &usage) const {
  const std::optional<DType> dtype = toDType(tensor.data_type());
  if (!dtype || usage.isSetting || countStoredElements(tensor) == 0 ||
      !(isFloat(*dtype) || *dtype == DType::Int8 || *dtype == DType::UInt8 ||
        usage.isQuantized))
    return false;
  if (initializers.contains(&tensor))
    return true;
  // Some files keep all weights in Constant nodes. The others keep literals and
  // zero states there, and now and then a table of statistics.
  if (initializers.empty())
    return tensor.dims_size() > 0;
  const auto data = llvm::expectedToOptional(readTensor(tensor, file.path));
  return data && !isUniform(*data);
}

std::vector<const onnx::TensorProto *>
StructureReader::read(ModelStructure &structure, bool epsilonsAreWeights) {
  os << getOpset(file.proto->opset_import()).value_or(1);
  readGraph(file.proto->graph(), nullptr);
  for (const onnx::FunctionProto &function : file.proto->functions()) {
    os << "\nfunction " << getOperatorName(function.domain(), function.name())
       << ' ' << getOpset(function.opset_import()).value_or(0);
    Names names;
    for (const std::string &input : function.input())
      names[input] = {++numbers};
    readBody(function.node(), getOutputNames(function), names);
    // The packaged schema lacks the field for the defaults of attributes.
    os << function.unknown_fields();
  }
  structure.graphDigest = llvm::xxh3_64bits(text);

  std::vector<const onnx::TensorProto *> weights;
  for (const auto &[tensor, usage] : used) {
    if (!isWeight(*tensor, usage)) {
      writeTensor(*tensor);
      continue;
    }
    if (!epsilonsAreWeights && isTinyEpsilon(*tensor, file.path)) {
      writeTensor(*tensor);
      weights.push_back(nullptr);
      continue;
    }
    weights.push_back(tensor);
    structure.weights.push_back(
        {tensorNames.at(tensor), describeTensorType(*tensor)});
    os << " weight " << structure.weights.back().type;
  }
  // NAME_reset has no weights, so these stay in the library.
  for (const auto &tensor : llvm::make_second_range(file.resetValues))
    writeTensor(*tensor);
  // So do the scales of the inputs and outputs, which are in the header.
  const onnx::GraphProto &graph = file.proto->graph();
  for (const auto *side : {&graph.input(), &graph.output()})
    for (const onnx::ValueInfoProto &port : *side)
      if (const auto given = file.ports.lookup(port.name()).quantization)
        os << ' ' << llvm::bit_cast<uint32_t>(given->scale) << ' '
           << given->zeroPoint;
  structure.digest = llvm::xxh3_64bits(text);
  return weights;
}

std::vector<const onnx::TensorProto *> findStructure(const ModelFile &file,
                                                     ModelStructure &structure,
                                                     bool epsilonsAreWeights) {
  return StructureReader(file).read(structure, epsilonsAreWeights);
}

} // namespace rnnc
