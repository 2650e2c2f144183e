#include "test/fuzz/ModelMutator.h"

#include "frontend/onnx/reader/Reader.h"

#include <random>

namespace rnnc {

using google::protobuf::RepeatedPtrField;
using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::NodeProto;
using onnx::TensorProto;

namespace {
class ModelMutator {
public:
  ModelMutator(onnx::ModelProto &model, unsigned seed)
      : model(model), random(seed) {}

  void mutate();
  void cross(onnx::ModelProto donor);
  int below(size_t count) { return static_cast<int>(random() % count); }

private:
  bool oneIn(size_t count) { return below(count) == 0; }
  template <typename T> T choose(std::initializer_list<T> list) {
    return list.begin()[below(list.size())];
  }
  /// An empty list gets an element first.
  template <typename T> T &pick(RepeatedPtrField<T> &list) {
    return list.empty() ? *list.Add() : list[below(list.size())];
  }
  template <typename List, typename Make> void mutateList(List &list, Make);

  int64_t makeInteger(int64_t near);
  float makeFloat();
  int makeType();
  std::string makeName() { return "v" + std::to_string(below(100000)); }
  std::string pickValue(GraphProto &graph);
  GraphProto &pickGraph(GraphProto &graph);

  void fill(TensorProto &tensor);
  std::string addConstant(GraphProto &graph);
  void mutateTensor(TensorProto &tensor);
  void mutateInput(onnx::ValueInfoProto &input);
  void freezeInput(GraphProto &graph);
  void mutateAttribute(AttributeProto &attribute);
  void mutateNode(NodeProto &node, GraphProto &graph);
  void insertNode(NodeProto node, GraphProto &graph);
  void chain(GraphProto &graph, GraphProto donor);

  onnx::ModelProto &model;
  std::minstd_rand random;
};
} // namespace

//===----------------------------------------------------------------------===//
// Choices
//===----------------------------------------------------------------------===//

template <typename List, typename Make>
void ModelMutator::mutateList(List &list, Make make) {
  if (list.empty() || oneIn(6)) {
    *list.Add() = make({});
  } else if (oneIn(6)) {
    list.erase(list.begin() + below(list.size()));
  } else if (oneIn(6)) {
    list.SwapElements(0, below(list.size()));
  } else {
    auto &element = list[below(list.size())];
    element = make(element);
  }
}

int64_t ModelMutator::makeInteger(int64_t near) {
  if (oneIn(2))
    return below(9) - 3;
  // Unsigned, so that it may wrap around.
  uint64_t base = near;
  if (oneIn(2))
    base = choose<uint64_t>({33, 256, 1 << 16, 1 << 20, kMaxExtent, 1ULL << 31,
                             1ULL << 32, 1ULL << 40, 1ULL << 62, 1ULL << 63});
  return static_cast<int64_t>((oneIn(4) ? -base : base) + below(3) - 1);
}

float ModelMutator::makeFloat() {
  using Float = std::numeric_limits<float>;
  if (oneIn(2))
    return static_cast<float>(makeInteger(0)) / choose({1.F, 2.F, 3.F});
  return choose({-0.F, 1.F, 1e-30F, 1e30F, Float::denorm_min(), Float::max(),
                 Float::lowest(), Float::infinity(), -Float::infinity(),
                 Float::quiet_NaN()});
}

int ModelMutator::makeType() {
  return oneIn(2) ? choose({TensorProto::FLOAT, TensorProto::INT64})
                  : below(18);
}

std::string ModelMutator::pickValue(GraphProto &graph) {
  GraphProto &scope = oneIn(5) ? *model.mutable_graph() : graph;
  if (!scope.initializer().empty() && oneIn(4))
    return pick(*scope.mutable_initializer()).name();
  if (!scope.node().empty() && (scope.input().empty() || !oneIn(3)))
    return pick(*pick(*scope.mutable_node()).mutable_output());
  return scope.input().empty() ? "" : pick(*scope.mutable_input()).name();
}

GraphProto &ModelMutator::pickGraph(GraphProto &graph) {
  SmallVector<GraphProto *> inner;
  for (NodeProto &node : *graph.mutable_node())
    for (AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        inner.push_back(attribute.mutable_g());
  return inner.empty() || oneIn(2) ? graph
                                   : pickGraph(*inner[below(inner.size())]);
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// Gives a small tensor the elements that its shape and type need, and keeps
/// those that it has.
void ModelMutator::fill(TensorProto &tensor) {
  constexpr int64_t kMostFilled = 512;
  const std::optional<DType> dtype = toDType(tensor.data_type());
  const int64_t count =
      product(toShape(llvm::to_vector(tensor.dims()))).staticOr(-1);
  if (!dtype || count < 0 || count > kMostFilled)
    return;
  std::string &bytes = *tensor.mutable_raw_data();
  if (bytes.empty())
    for (const int64_t value : tensor.int64_data())
      bytes.append(reinterpret_cast<const char *>(&value), sizeof(value));
  tensor.clear_int64_data();
  tensor.clear_int32_data();
  tensor.clear_float_data();
  const size_t width = getBytes(*dtype), kept = bytes.size() / width;
  bytes.resize(count * width);
  const size_t changed = count ? below(count) : 0;
  for (size_t index = 0; index < static_cast<size_t>(count); ++index) {
    if (index < kept && index != changed)
      continue;
    int64_t word = index == changed ? makeInteger(1) : below(3);
    if (*dtype == DType::Float32)
      word = llvm::bit_cast<int32_t>(index == changed ? makeFloat() : 1.F);
    std::memcpy(&bytes[index * width], &word, width);
  }
}

std::string ModelMutator::addConstant(GraphProto &graph) {
  TensorProto &tensor = *graph.add_initializer();
  tensor.set_name(makeName());
  tensor.set_data_type(makeType());
  for (int rank = choose({0, 1, 1, 1, 2, 3}); rank > 0; --rank)
    tensor.add_dims(below(5));
  fill(tensor);
  return tensor.name();
}

void ModelMutator::mutateTensor(TensorProto &tensor) {
  if (oneIn(8))
    tensor.set_data_type(makeType());
  else if (oneIn(3))
    mutateList(*tensor.mutable_dims(),
               [&](int64_t old) { return makeInteger(old); });
  if (!oneIn(20))
    fill(tensor);
}

void ModelMutator::mutateInput(onnx::ValueInfoProto &input) {
  auto *type = input.mutable_type()->mutable_tensor_type();
  if (oneIn(5))
    return type->set_elem_type(makeType());
  mutateList(*type->mutable_shape()->mutable_dim(),
             [&](onnx::TensorShapeProto::Dimension axis) {
               if (oneIn(2))
                 axis.set_dim_param(choose({"n", "t", "n", "t", "", "_0"}));
               else
                 axis.set_dim_value(makeInteger(axis.dim_value()));
               return axis;
             });
}

/// Makes an input a constant, which leads into folding and into the operators
/// that need to know a value. Only a constant can be empty, too.
void ModelMutator::freezeInput(GraphProto &graph) {
  const onnx::ValueInfoProto &input = pick(*graph.mutable_input());
  TensorProto &tensor = *graph.add_initializer();
  tensor.set_name(input.name());
  tensor.set_data_type(input.type().tensor_type().elem_type());
  for (const auto &axis : input.type().tensor_type().shape().dim())
    tensor.add_dims(oneIn(8) ? 0 : std::max<int64_t>(axis.dim_value(), 1));
  fill(tensor);
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

void ModelMutator::mutateAttribute(AttributeProto &attribute) {
  if (oneIn(30))
    return attribute.set_type(choose(
        {AttributeProto::INT, AttributeProto::INTS, AttributeProto::FLOAT,
         AttributeProto::TENSOR, AttributeProto::GRAPH}));
  auto changeText = [&](std::string text) {
    const size_t at = below(text.size() + 1);
    return text.replace(at, below(2), below(2),
                        choose({'a', 'i', 'j', ',', '.'}));
  };
  switch (attribute.type()) {
  case AttributeProto::INT:
    return attribute.set_i(
        attribute.name() == "to" ? makeType() : makeInteger(attribute.i()));
  case AttributeProto::INTS:
    return mutateList(*attribute.mutable_ints(),
                      [&](int64_t old) { return makeInteger(old); });
  case AttributeProto::FLOAT:
    return attribute.set_f(makeFloat());
  case AttributeProto::FLOATS:
    return mutateList(*attribute.mutable_floats(),
                      [&](float) { return makeFloat(); });
  case AttributeProto::STRING:
    return attribute.set_s(changeText(attribute.s()));
  case AttributeProto::STRINGS:
    return mutateList(*attribute.mutable_strings(), changeText);
  case AttributeProto::TENSOR:
    return mutateTensor(*attribute.mutable_t());
  default:
    return;
  }
}

void ModelMutator::mutateNode(NodeProto &node, GraphProto &graph) {
  static const std::vector<SupportedOperator> kOperators =
      getSupportedOperators();
  if (node.op_type().empty() || oneIn(6)) {
    node.set_op_type(kOperators[below(kOperators.size())].name);
  } else if (!node.attribute().empty() && !oneIn(3)) {
    if (oneIn(8))
      node.mutable_attribute()->DeleteSubrange(below(node.attribute_size()), 1);
    else
      mutateAttribute(pick(*node.mutable_attribute()));
  } else if (oneIn(8)) {
    mutateList(*node.mutable_output(),
               [&](const std::string &) { return oneIn(2) ? "" : makeName(); });
  } else {
    mutateList(*node.mutable_input(), [&](const std::string &) {
      if (oneIn(10))
        return std::string();
      return oneIn(3) ? addConstant(graph) : pickValue(graph);
    });
  }
}

/// Puts the node before an input of another or before an output, since a node
/// that nothing reads is never imported.
void ModelMutator::insertNode(NodeProto node, GraphProto &graph) {
  std::string &reader =
      graph.node().empty() || oneIn(2)
          ? *pick(*graph.mutable_output()).mutable_name()
          : pick(*pick(*graph.mutable_node()).mutable_input());
  for (std::string &input : *node.mutable_input())
    if (!input.empty())
      input = oneIn(3)   ? addConstant(graph)
              : oneIn(2) ? reader
                         : pickValue(graph);
  if (!node.input().empty())
    node.set_input(0, reader);
  for (std::string &output : *node.mutable_output())
    output = makeName();
  reader = pick(*node.mutable_output());
  *graph.add_node() = std::move(node);
}

void ModelMutator::mutate() {
  GraphProto &graph = pickGraph(*model.mutable_graph());
  const int choice = below(32);
  if (choice < 12) {
    const bool inFunction = !model.functions().empty() && oneIn(2);
    mutateNode(pick(inFunction
                        ? *pick(*model.mutable_functions()).mutable_node()
                        : *graph.mutable_node()),
               graph);
  } else if (choice < 17 && !graph.initializer().empty()) {
    mutateTensor(pick(*graph.mutable_initializer()));
  } else if (choice < 23) {
    mutateInput(pick(*model.mutable_graph()->mutable_input()));
  } else if (choice < 26) {
    freezeInput(*model.mutable_graph());
  } else if (choice < 29) {
    NodeProto node;
    mutateNode(node, graph);
    for (int count = choose({1, 1, 2, 2, 3}); count > 0; --count)
      node.add_input("any");
    node.add_output();
    insertNode(std::move(node), graph);
  } else if (choice < 31) {
    mutateList(oneIn(4) ? *graph.mutable_input() : *graph.mutable_output(),
               [&](onnx::ValueInfoProto port) {
                 port.set_name(pickValue(graph));
                 return port;
               });
  } else {
    pick(*model.mutable_opset_import()).set_version(below(26));
  }
}

//===----------------------------------------------------------------------===//
// Crossing
//===----------------------------------------------------------------------===//

static void addPrefixToNames(GraphProto &graph, const std::string &prefix) {
  auto rename = [&](std::string &name) {
    if (!name.empty())
      name.insert(0, prefix);
  };
  for (auto *ports : {graph.mutable_input(), graph.mutable_output()})
    for (onnx::ValueInfoProto &port : *ports)
      rename(*port.mutable_name());
  for (TensorProto &tensor : *graph.mutable_initializer())
    rename(*tensor.mutable_name());
  for (NodeProto &node : *graph.mutable_node()) {
    llvm::for_each(*node.mutable_input(), rename);
    llvm::for_each(*node.mutable_output(), rename);
    for (AttributeProto &attribute : *node.mutable_attribute())
      if (attribute.has_g())
        addPrefixToNames(*attribute.mutable_g(), prefix);
  }
}

void ModelMutator::chain(GraphProto &graph, GraphProto donor) {
  addPrefixToNames(donor, std::string(1, static_cast<char>('a' + below(26))));
  const int joined = below(donor.input_size() + 1) / 2;
  for (auto [index, input] : llvm::enumerate(donor.input())) {
    if (static_cast<int>(index) != joined) {
      *model.mutable_graph()->add_input() = input;
      continue;
    }
    NodeProto &link = *donor.add_node();
    link.set_op_type("Identity");
    link.add_input(pickValue(graph));
    link.add_output(input.name());
  }
  graph.mutable_initializer()->MergeFrom(donor.initializer());
  graph.mutable_node()->MergeFrom(donor.node());
  pick(*graph.mutable_output()) = pick(*donor.mutable_output());
}

void ModelMutator::cross(onnx::ModelProto donor) {
  GraphProto &graph = pickGraph(*model.mutable_graph());
  NodeProto &node = pick(*pickGraph(*donor.mutable_graph()).mutable_node());
  if (model.functions().empty())
    model.mutable_functions()->Swap(donor.mutable_functions());
  if (!node.attribute().empty() && oneIn(3))
    *pick(*graph.mutable_node()).add_attribute() =
        pick(*node.mutable_attribute());
  else if (oneIn(2))
    insertNode(node, graph);
  else
    chain(graph, donor.graph());
}

void mutateModel(onnx::ModelProto &model, unsigned seed) {
  ModelMutator mutator(model, seed);
  do
    mutator.mutate();
  while (mutator.below(4) == 0);
}

void crossModels(onnx::ModelProto &model, const onnx::ModelProto &donor,
                 unsigned seed) {
  ModelMutator(model, seed).cross(donor);
}

} // namespace rnnc
