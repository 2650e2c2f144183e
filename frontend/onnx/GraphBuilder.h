// Builds the ONNX graph that a file of another format stands for.

#ifndef RNNC_FRONTEND_ONNX_GRAPHBUILDER_H
#define RNNC_FRONTEND_ONNX_GRAPHBUILDER_H

#include "frontend/onnx/reader/Reader.h"

#include "llvm/ADT/StringMap.h"

namespace rnnc {

using NodeAttribute = onnx::AttributeProto;
NodeAttribute intAttribute(StringRef name, int64_t value);
NodeAttribute intsAttribute(StringRef name, ArrayRef<int64_t> values);
NodeAttribute floatAttribute(StringRef name, float value);
NodeAttribute floatsAttribute(StringRef name, ArrayRef<float> values);
NodeAttribute stringAttribute(StringRef name, StringRef value);
NodeAttribute stringsAttribute(StringRef name, ArrayRef<std::string> values);

/// On a DequantizeLinear of weights, this attribute of rnnc's own lets products
/// with them round their other factor to integers.
constexpr StringLiteral kRoundsOperandAttribute = "rnnc_rounds_operand";

/// ONNX's number for an element type, as Cast's `to` takes it.
int toOnnxType(DType dtype);

/// Values go by their names, and "" leaves an optional input out. The builder
/// checks nothing, since the import does.
///
///   GraphBuilder b(17);
///   b.reserve("y");
///   std::string x = b.addInput("x", DType::Float32);
///   b.setOrigin("layer 1 (dense)");
///   std::string w = b.addFloats("kernel", {4, 2}, values);
///   b.addOutput("y", b.add("MatMul", {x, w}), DType::Float32);
///   return b.finish("My format");
class GraphBuilder {
public:
  using Axes = std::optional<std::vector<DeclaredAxis>>;

  /// Starts a model, whose operators are those of ONNX's `opset`.
  explicit GraphBuilder(int64_t opset);
  /// Starts a body for If, Loop or Scan, which can read this graph's values.
  GraphBuilder startSubgraph() const;

  /// Keeps a name free for an input or output of the model that comes later.
  void reserve(StringRef name);
  /// `stem`, or `stem #2` and so on: a name that no graph of the model has.
  std::string makeName(const Twine &stem);

  /// Inputs and outputs get exactly `name`, which must be unique in the model.
  std::string addInput(StringRef name, DType dtype, const Axes &axes = {});
  void addOutput(StringRef name, StringRef value, DType dtype,
                 const Axes &axes = {});

  /// An initializer, which `--external-weights` takes for a weight if it holds
  /// floats or bytes. `bytes` are row-major.
  std::string addTensor(const Twine &stem, DType dtype, ArrayRef<int64_t> shape,
                        StringRef bytes);
  std::string addFloats(const Twine &stem, ArrayRef<int64_t> shape,
                        ArrayRef<float> values);
  /// Constants that are part of the model's structure, and never weights: a
  /// list of int64, as axes and shapes are, and scalars.
  std::string addInts(ArrayRef<int64_t> values);
  std::string addInt(int64_t value);
  std::string addFloat(float value);
  std::string addLiteral(DType dtype, ArrayRef<int64_t> shape, StringRef bytes);
  /// Gives a value to a name from `makeName`, which nodes may have read
  /// already.
  void define(StringRef name, StringRef value);

  /// What messages and plans call the nodes that are added from now on, in the
  /// words of the file's format, as in "FULLY_CONNECTED 'dense_1'".
  void setOrigin(const Twine &text) { origin = text.str(); }
  /// Adds a node, and returns its only output.
  std::string add(StringRef type, ArrayRef<std::string> inputs,
                  ArrayRef<NodeAttribute> attributes = {});
  SmallVector<std::string>
  addWithOutputs(StringRef type, ArrayRef<std::string> inputs, unsigned count,
                 ArrayRef<NodeAttribute> attributes = {});

  /// For the producer's name and the metadata.
  onnx::ModelProto &getModel() { return *shared->model; }

  /// Ends a subgraph, which becomes the attribute `name` of its node.
  NodeAttribute finishSubgraph(StringRef name);
  /// Ends the model. See `SourceModel::format`.
  SourceModel finish(StringRef format);

private:
  /// What all graphs of a model have in common.
  struct Shared {
    std::shared_ptr<onnx::ModelProto> model;
    /// The names in use, each with the last number that was put after it.
    llvm::StringMap<unsigned> names;
  };

  GraphBuilder() = default;
  onnx::NodeProto &addNode(StringRef type, ArrayRef<std::string> inputs);

  std::shared_ptr<Shared> shared;
  onnx::GraphProto graph;
  std::string origin;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_GRAPHBUILDER_H
