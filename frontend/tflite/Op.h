// One TFLite operator, as its translator sees it.

#ifndef RNNC_FRONTEND_TFLITE_OP_H
#define RNNC_FRONTEND_TFLITE_OP_H

#include "frontend/tflite/Translation.h"

namespace rnnc::tflite {

using schema::Activation;

/// Converters join the names of all that they have fused. This keeps the first.
StringRef abbreviate(StringRef tensorName);

/// Inputs and outputs go by their position. Asking for one that the operator
/// lacks is a failure of the translation.
class Op {
public:
  Op(Frame &frame, const OperatorInfo &info);

  /// Runs the operator's row of the table.
  void translate();

  template <typename... Args> void fail(const char *format, Args &&...args) {
    translation.fail(where, llvm::formatv(format, std::forward<Args>(args)...));
  }
  bool hasFailed() const { return translation.hasFailed(); }
  template <typename Options> const Options &options() const {
    return getOptions<Options>(info);
  }

  unsigned getNumInputs() const { return info.inputs.size(); }
  unsigned getNumOutputs() const { return info.outputs.size(); }
  bool has(unsigned index) const {
    return index < getNumInputs() && info.inputs[index] >= 0;
  }
  const TensorInfo &input(unsigned index);
  const TensorInfo &output(unsigned index = 0);
  /// The declared shape of an input, which must have this rank. No extent is 0.
  Ints getShape(unsigned index, int64_t rank);

  Binding get(unsigned index);
  /// An input's elements as they are stored.
  std::string raw(unsigned index);
  /// The numbers that an input stands for.
  std::string real(unsigned index);
  /// The same for bytes in an operator on floats, which TFLite calls hybrid.
  std::string symmetric(unsigned index);
  /// The same for weights, which multiply the input `factor`.
  std::string weights(unsigned index, unsigned factor = 0);
  /// The same for a bias. One of integers counts in steps of the products of
  /// `factor` and the input `weights`.
  std::string bias(unsigned index, const TensorInfo &factor, unsigned weights);
  /// An input of integers as int64, which ONNX wants for shapes and axes.
  std::string indices(unsigned index);
  /// The same as a list, whatever its rank.
  std::string list(unsigned index);
  /// An input that must be a constant.
  Ints getInts(unsigned index);
  int64_t getInt(unsigned index);

  /// Gives an output the elements that it stores.
  void setRaw(const std::string &value, unsigned index = 0);
  /// The same for elements that come unchanged from the input `source`.
  void setMoved(const std::string &value, unsigned index = 0,
                unsigned source = 0);
  /// Gives an output the numbers that it stands for, which were computed from
  /// those of the input `source`.
  void setReal(const std::string &value, unsigned index = 0,
               unsigned source = 0);
  /// The same for the first output, after a fused activation.
  void setActivated(const std::string &value, Activation activation,
                    unsigned source = 0);
  /// Casts plain integers to the output's type.
  void setCast(const std::string &value, unsigned index = 0);
  /// Stores into an input that must be a variable tensor.
  void update(unsigned index, const std::string &value);

  /// Applies a function in `graph`, which is `b` or a subgraph of it.
  std::string activate(GraphBuilder &graph, const std::string &value,
                       Activation activation);

  Frame &frame;
  Translation &translation;
  GraphBuilder &b;
  const OperatorInfo &info;
  /// As in "CONV_2D 'encoder/conv'".
  std::string where;
  /// Whether the outputs follow from constants and shapes alone.
  bool isKnown = true;
  /// Whether the translator knows that a complex tensor has one more axis, for
  /// the real and the imaginary part.
  bool takesComplex = false;
};

/// Shorthands for ONNX nodes.
std::string castTo(GraphBuilder &b, const std::string &value, DType dtype);
std::string clip(GraphBuilder &b, const std::string &value, float low,
                 float high);
std::string transpose(GraphBuilder &b, const std::string &value,
                      ArrayRef<int64_t> order);
std::string reshape(GraphBuilder &b, const std::string &value,
                    ArrayRef<int64_t> shape);
std::string concat(GraphBuilder &b, ArrayRef<std::string> values, int64_t axis);
/// The positions from `start` up to `end` of one axis.
std::string slice(GraphBuilder &b, const std::string &value, int64_t axis,
                  int64_t start, int64_t end);
/// The extents of the axes from `start` up to `end`.
std::string measure(GraphBuilder &b, const std::string &value, int64_t start,
                    int64_t end = INT32_MAX);
/// `x` times the transpose of `weights`, which is how TFLite stores them.
std::string multiply(GraphBuilder &b, const std::string &x,
                     const std::string &weights);

} // namespace rnnc::tflite

#endif // RNNC_FRONTEND_TFLITE_OP_H
