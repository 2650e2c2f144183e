#include "frontend/tflite/Op.h"

#include "frontend/tflite/Operators.h"

namespace rnnc::tflite {

StringRef abbreviate(StringRef tensorName) {
  constexpr size_t kLongestName = 200;
  return tensorName.take_front(kLongestName).split(';').first;
}

Op::Op(Frame &frame, const OperatorInfo &info)
    : frame(frame), translation(frame.translation), b(frame.b), info(info),
      where(info.name) {
  if (!info.outputs.empty())
    where += " " + quote(abbreviate(output().name));
}

void Op::translate() {
  const OperatorRow &row = *findRow(info.code);
  if (getNumInputs() > row.maxInputs)
    return fail("has {0} inputs, but takes at most {1}", getNumInputs(),
                row.maxInputs);
  b.setOrigin(where);
  row.translate(*this);
}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

static const TensorInfo &getMissingTensor() {
  static const TensorInfo kMissing;
  return kMissing;
}

const TensorInfo &Op::input(unsigned index) {
  if (has(index))
    return frame.graph.tensors[info.inputs[index]];
  fail("input {0} is missing", index + 1);
  return getMissingTensor();
}

Ints Op::getShape(unsigned index, int64_t rank) {
  const TensorInfo &tensor = input(index);
  if (tensor.getRank() == rank && tensor.countElements() > 0)
    return tensor.shape;
  fail("{0} has the shape {1}, but must have rank {2} and not be empty",
       quote(tensor.name), formatShape(toShape(tensor.shape)), rank);
  return Ints(rank, 1);
}

Binding Op::get(unsigned index) {
  const TensorInfo &tensor = input(index);
  if (!has(index))
    return {"", &tensor};
  const Binding binding = frame.get(info.inputs[index], where);
  isKnown &= binding.isKnown;
  return binding;
}

std::string Op::raw(unsigned index) {
  const Binding binding = get(index);
  if (binding.variable)
    fail("{0} is the handle of a variable, but must be a tensor",
         quote(input(index).name));
  if (input(index).type == ElementType::Complex64 && !takesComplex)
    fail("complex numbers are not supported here");
  return binding.name;
}

std::string Op::real(unsigned index) {
  return translation.getQuantizer(input(index)).toReal(b, raw(index));
}

/// Hybrid kernels take the bytes as signed and without a zero point, even where
/// an old file calls them uint8. Their products round the floats too.
std::string Op::symmetric(unsigned index) {
  const TensorInfo &tensor = input(index);
  const Quantizer &quantizer = translation.getQuantizer(tensor);
  const std::string bytes = tensor.type == ElementType::UInt8
                                ? castTo(b, raw(index), DType::Int8)
                                : raw(index);
  return b.add("DequantizeLinear", {bytes, quantizer.scale},
               {intAttribute("axis", quantizer.axis),
                intAttribute(kRoundsOperandAttribute, 1)});
}

std::string Op::weights(unsigned index, unsigned factor) {
  const TensorInfo &tensor = input(index);
  const bool isHybrid = input(factor).isFloat() && tensor.isQuantized() &&
                        getBytes(translation.getDType(tensor)) == 1;
  return isHybrid ? symmetric(index) : real(index);
}

std::string Op::bias(unsigned index, const TensorInfo &factor,
                     unsigned weights) {
  const TensorInfo &tensor = input(index);
  if (tensor.isFloat() || !factor.isQuantized() ||
      !input(weights).isQuantized())
    return real(index);
  std::vector<float> scales = input(weights).scales;
  for (float &scale : scales)
    scale *= factor.scales[0];
  return b.add("DequantizeLinear",
               {raw(index), translation.addScales(tensor, scales)},
               intAttribute("axis", -1));
}

std::string Op::indices(unsigned index) {
  const ElementType type = input(index).type;
  if (type != ElementType::Int32 && type != ElementType::Int64 &&
      type != ElementType::Int16)
    fail("{0} is {1}, but must hold indices", quote(input(index).name),
         describeType(type));
  return castTo(b, raw(index), DType::Int64);
}

std::string Op::list(unsigned index) {
  if (const std::optional<Ints> known = get(index).findInts())
    return b.addInts(*known);
  return reshape(b, indices(index), -1);
}

Ints Op::getInts(unsigned index) {
  const std::optional<Ints> known = get(index).findInts();
  if (!known)
    fail("{0} must be a short list of constant integers",
         quote(input(index).name));
  return known.value_or(Ints());
}

int64_t Op::getInt(unsigned index) {
  const Ints values = getInts(index);
  if (values.size() == 1)
    return values[0];
  fail("{0} must be one number", quote(input(index).name));
  return 0;
}

//===----------------------------------------------------------------------===//
// Outputs
//===----------------------------------------------------------------------===//

const TensorInfo &Op::output(unsigned index) {
  if (index < getNumOutputs())
    return frame.graph.tensors[info.outputs[index]];
  fail("output {0} is missing", index + 1);
  return getMissingTensor();
}

void Op::setRaw(const std::string &value, unsigned index) {
  const TensorInfo &tensor = output(index);
  if (!hasFailed())
    frame.set(info.outputs[index], {value, &tensor, std::nullopt, isKnown});
}

static void failForTypes(Op &op, const TensorInfo &from, const TensorInfo &to) {
  auto describe = [](const TensorInfo &tensor) {
    return (tensor.isQuantized() ? "quantised " : "") +
           describeType(tensor.type);
  };
  op.fail("cannot give {0} for an input of {1}", describe(to), describe(from));
}

void Op::setMoved(const std::string &value, unsigned index, unsigned source) {
  if (input(source).getDType() != output(index).getDType())
    failForTypes(*this, input(source), output(index));
  setRaw(value, index);
}

void Op::setReal(const std::string &value, unsigned index, unsigned source) {
  auto getRealType = [](const TensorInfo &tensor) {
    return tensor.isQuantized() ? ElementType::Float32 : tensor.type;
  };
  const TensorInfo &tensor = output(index);
  if (getRealType(input(source)) != getRealType(tensor))
    failForTypes(*this, input(source), tensor);
  setRaw(translation.getQuantizer(tensor).toIntegers(b, value), index);
}

void Op::setActivated(const std::string &value, Activation activation,
                      unsigned source) {
  // Only TFLite's recurrent kernels apply it.
  if (activation == Activation::TANH)
    fail("the fused activation TANH is not supported");
  setReal(activate(b, value, activation), 0, source);
}

void Op::setCast(const std::string &value, unsigned index) {
  setRaw(castTo(b, value, translation.getDType(output(index))), index);
}

void Op::update(unsigned index, const std::string &value) {
  const TensorInfo &tensor = input(index);
  if (!tensor.isMutable)
    return fail("the state {0} must be a variable tensor", quote(tensor.name));
  const Binding next = {b.add("Reshape", {value, b.add("Shape", raw(index))}),
                        &tensor};
  if (tensor.isVariable)
    translation.variables[translation.variableTensors.at(&tensor)].value = next;
  else
    frame.set(info.inputs[index], next);
}

std::string Op::activate(GraphBuilder &graph, const std::string &value,
                         Activation activation) {
  switch (activation) {
  case Activation::NONE:
    return value;
  case Activation::RELU:
    return graph.add("Relu", value);
  case Activation::RELU_N1_TO_1:
    return clip(graph, value, -1, 1);
  case Activation::RELU6:
    return clip(graph, value, 0, 6);
  case Activation::TANH:
    return graph.add("Tanh", value);
  default:
    fail("the fused activation {0} is not supported",
         activation == Activation::SIGN_BIT
             ? "SIGN_BIT"
             : std::to_string(static_cast<int>(activation)));
    return value;
  }
}

//===----------------------------------------------------------------------===//
// Shorthands
//===----------------------------------------------------------------------===//

std::string castTo(GraphBuilder &b, const std::string &value, DType dtype) {
  return b.add("Cast", value, intAttribute("to", toOnnxType(dtype)));
}

std::string clip(GraphBuilder &b, const std::string &value, float low,
                 float high) {
  return b.add("Clip", {value, b.add("CastLike", {b.addFloat(low), value}),
                        b.add("CastLike", {b.addFloat(high), value})});
}

std::string transpose(GraphBuilder &b, const std::string &value,
                      ArrayRef<int64_t> order) {
  return b.add("Transpose", value, intsAttribute("perm", order));
}

std::string reshape(GraphBuilder &b, const std::string &value,
                    ArrayRef<int64_t> shape) {
  return b.add("Reshape", {value, b.addInts(shape)},
               intAttribute("allowzero", 1));
}

std::string concat(GraphBuilder &b, ArrayRef<std::string> values,
                   int64_t axis) {
  return b.add("Concat", values, intAttribute("axis", axis));
}

std::string slice(GraphBuilder &b, const std::string &value, int64_t axis,
                  int64_t start, int64_t end) {
  return b.add("Slice",
               {value, b.addInts(start), b.addInts(end), b.addInts(axis)});
}

std::string measure(GraphBuilder &b, const std::string &value, int64_t start,
                    int64_t end) {
  return b.add("Shape", value,
               {intAttribute("start", start), intAttribute("end", end)});
}

std::string multiply(GraphBuilder &b, const std::string &x,
                     const std::string &weights) {
  return b.add("MatMul", {x, transpose(b, weights, {1, 0})});
}

} // namespace rnnc::tflite
