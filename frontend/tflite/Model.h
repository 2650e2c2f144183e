// A TFLite file, verified and with all of its indices checked. Only the code in
// this folder sees FlatBuffers.

#ifndef RNNC_FRONTEND_TFLITE_MODEL_H
#define RNNC_FRONTEND_TFLITE_MODEL_H

#include "ir/Spelling.h"
#include "ir/dialect/Interface.h"

#include "Schema_generated.h"

namespace rnnc::tflite {

using schema::Builtin;
using schema::ElementType;
using Ints = SmallVector<int64_t>;

/// As in "int8" or "complex64".
std::string describeType(ElementType type);

struct TensorInfo {
  StringRef name;
  ElementType type = ElementType::Float32;
  /// The shape that TFLite starts with, and the same with -1 for each free
  /// axis. The import works out the true shape of what operators compute.
  Ints shape, freeShape;
  /// A constant's elements. Those of int4 come two to a byte.
  StringRef bytes;
  bool isConstant = false;
  /// Whether a recurrent operator may update it in place.
  bool isMutable = false;
  /// Whether that lasts to the next call. It does not if the caller or an
  /// operator, such as a FILL, first gives the tensor a value.
  bool isVariable = false;
  /// One for the tensor, or one for each position along `axis`. A real number
  /// is `scale * (integer - zeroPoint)`.
  std::vector<float> scales;
  Ints zeroPoints;
  int64_t axis = 0;
  /// The operator that computes it, or -1.
  int writer = -1;
  /// How often operators read it or the graph returns it.
  unsigned readers = 0;

  /// The type that holds its elements, if rnnc has one.
  std::optional<DType> getDType() const;
  int64_t getRank() const { return static_cast<int64_t>(shape.size()); }
  int64_t countElements() const;
  bool isQuantized() const { return !scales.empty(); }
  bool isFloat() const;
  /// The elements of a constant of int32 or int64, if it has only a few.
  std::optional<Ints> findInts() const;
};

struct OperatorInfo {
  Builtin code;
  /// TFLite's name, or a custom operator's own.
  std::string name;
  /// Indices of tensors. An input may be -1.
  SmallVector<int> inputs, outputs, intermediates;
  /// For the options.
  const schema::Operator *table;
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  SmallVector<int> inputs, outputs;
  std::vector<OperatorInfo> operators;

  /// Null for an input, a constant or a variable.
  const OperatorInfo *findWriter(int tensor) const {
    const int writer = tensors[tensor].writer;
    return writer < 0 ? nullptr : &operators[writer];
  }
};

/// It points into the bytes that it was parsed from.
struct Model {
  /// The first is the main one.
  std::vector<Subgraph> graphs;
  /// For each input and output of the main graph, its name in the signature, or
  /// else its tensor's.
  SmallVector<StringRef> inputNames, outputNames;

  /// `file` must be aligned to 8 bytes.
  static llvm::Expected<Model> parse(StringRef file);
};

/// An operator's options. Without any, they have their defaults.
template <typename Options> const Options &getOptions(const OperatorInfo &op) {
  // A list of no fields, and after it a table that points back at that list.
  alignas(4) static constexpr uint8_t kEmpty[] = {4, 0, 4, 0, 4, 0, 0, 0};
  const Options *options = nullptr;
  if constexpr (std::is_same_v<Options, schema::CompositeOptions>)
    options = op.table->later_options_as_CompositeOptions();
  else
    options = op.table->options_as<Options>();
  return options ? *options : *reinterpret_cast<const Options *>(kEmpty + 4);
}

inline StringRef toText(const flatbuffers::String *text) {
  return text ? StringRef(text->c_str(), text->size()) : StringRef();
}

/// A list of numbers, which may be absent. Old files do not align theirs.
template <typename Number>
SmallVector<Number> toList(const flatbuffers::Vector<Number> *stored) {
  SmallVector<Number> list(stored ? stored->size() : 0);
  if (!list.empty())
    std::memcpy(list.data(), stored->Data(), list.size() * sizeof(Number));
  return list;
}

} // namespace rnnc::tflite

#endif // RNNC_FRONTEND_TFLITE_MODEL_H
