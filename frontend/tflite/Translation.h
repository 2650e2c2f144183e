// The state of one translation from TFLite to ONNX, and the walk over a
// subgraph. The first failure is kept and ends the walk. Until then, functions
// that fail return harmless values, so that their callers need no tests.

#ifndef RNNC_FRONTEND_TFLITE_TRANSLATION_H
#define RNNC_FRONTEND_TFLITE_TRANSLATION_H

#include "frontend/onnx/GraphBuilder.h"
#include "frontend/tflite/Model.h"

#include <map>

namespace rnnc::tflite {

/// What a tensor stands for in the ONNX graph. A quantised one stays integers.
struct Binding {
  /// The ONNX value. Empty for a handle, and for a variable without a value.
  std::string name = {};
  /// The tensor that first had this value, which may be a constant.
  const TensorInfo *origin = nullptr;
  /// For the handle of a resource variable, that variable's index.
  std::optional<unsigned> variable = std::nullopt;
  /// Whether it follows from constants and shapes alone.
  bool isKnown = false;

  std::optional<Ints> findInts() const {
    return origin ? origin->findInts() : std::nullopt;
  }
};

/// A variable tensor or a resource variable.
struct Variable {
  StringRef name;
  /// Its value at the operator that is being translated.
  Binding value = {};
  /// The ONNX value that it has when a call starts, if it has one.
  std::string start = {};
  /// What it holds before the first call. A variable tensor is its own origin.
  Binding initial = {};
};

/// The operands of QuantizeLinear and DequantizeLinear for one tensor.
struct Quantizer {
  std::string scale, zeroPoint;
  int64_t axis = 0;

  /// Each is the identity for a tensor that is not quantised.
  std::string toReal(GraphBuilder &b, const std::string &integers) const;
  std::string toIntegers(GraphBuilder &b, const std::string &reals) const;
};

class Translation {
public:
  Translation(const Model &model, size_t fileBytes);

  /// `where` names an operator, or is empty.
  void fail(StringRef where, const Twine &message);
  bool hasFailed() const { return !error.empty(); }

  /// Counts what `checkCalls` cannot foresee: further nodes, and the bytes of a
  /// buffer, which is copied for each tensor that has it.
  void spend(size_t entries, size_t bytes = 0);

  DType getDType(const TensorInfo &tensor);
  /// Adds a constant's elements to the main graph, under a new name.
  std::string addElements(const TensorInfo &tensor, StringRef stem);
  /// The same, but only once for each tensor.
  std::string getConstant(const TensorInfo &tensor);
  const Quantizer &getQuantizer(const TensorInfo &tensor);
  /// Scales are weights, which another training changes. One is a scalar.
  std::string addScales(const TensorInfo &owner, ArrayRef<float> scales);
  /// Returns the new variable's index.
  unsigned addVariable(StringRef name);

  const Model &model;
  GraphBuilder main;
  std::string error;

  std::vector<Variable> variables;
  DenseMap<const TensorInfo *, unsigned> variableTensors;
  /// By container and name.
  std::map<std::pair<StringRef, StringRef>, unsigned> resources;

private:
  size_t numEntries = 0, numBytes = 0, mostBytes;
  DenseMap<const TensorInfo *, std::string> constants;
  std::map<const TensorInfo *, Quantizer> quantizers;
};

/// One use of a subgraph, whose nodes go to `b`.
class Frame {
public:
  Frame(Translation &translation, const Subgraph &graph, GraphBuilder &b)
      : translation(translation), graph(graph), b(b) {}

  /// Translates all operators, and returns one binding for each output. There
  /// must be one argument for each input.
  SmallVector<Binding> run(ArrayRef<Binding> arguments);

  /// `where` names the reader, for messages.
  Binding get(int tensor, StringRef where);
  void set(int tensor, Binding binding);

  Translation &translation;
  const Subgraph &graph;
  GraphBuilder &b;

private:
  DenseMap<int, Binding> bindings;
};

} // namespace rnnc::tflite

#endif // RNNC_FRONTEND_TFLITE_TRANSLATION_H
