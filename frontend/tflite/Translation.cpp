#include "frontend/tflite/Translation.h"

#include "frontend/tflite/Operators.h"
#include "ir/Limits.h"

namespace rnnc::tflite {

/// The first with Gelu.
constexpr int64_t kOnnxOpset = 20;

std::string Quantizer::toReal(GraphBuilder &b,
                              const std::string &integers) const {
  return scale.empty() ? integers
                       : b.add("DequantizeLinear", {integers, scale, zeroPoint},
                               intAttribute("axis", axis));
}

std::string Quantizer::toIntegers(GraphBuilder &b,
                                  const std::string &reals) const {
  return scale.empty() ? reals
                       : b.add("QuantizeLinear", {reals, scale, zeroPoint},
                               intAttribute("axis", axis));
}

Translation::Translation(const Model &model, size_t fileBytes)
    : model(model), main(kOnnxOpset),
      mostBytes(limits::kFoldedBytes + 4 * fileBytes) {}

void Translation::fail(StringRef where, const Twine &message) {
  if (!hasFailed())
    error = (where.empty() ? message : where + ": " + message).str();
}

void Translation::spend(size_t entries, size_t bytes) {
  numEntries += entries;
  numBytes += bytes;
  if (numEntries > limits::kNodes)
    fail("", llvm::formatv(
                 "the operators stand for more than the limit of {0:N} nodes",
                 limits::kNodes));
  if (numBytes > mostBytes)
    fail("", llvm::formatv("the tensors share their buffers so often that they "
                           "pass the limit of {0} MiB",
                           mostBytes >> 20));
}

DType Translation::getDType(const TensorInfo &tensor) {
  const std::optional<DType> dtype = tensor.getDType();
  if (!dtype)
    fail("", "the tensor " + quote(tensor.name) + " has the element type " +
                 describeType(tensor.type) + ", which is not supported there");
  return dtype.value_or(DType::Float32);
}

/// The low half of a byte comes first.
static std::string unpackNibbles(StringRef packed, int64_t count) {
  std::string bytes(count, 0);
  for (auto [index, byte] : llvm::enumerate(bytes))
    byte = static_cast<char>(llvm::SignExtend32<4>(
        packed.bytes_begin()[index / 2] >> (index % 2 * 4)));
  return bytes;
}

std::string Translation::addElements(const TensorInfo &tensor, StringRef stem) {
  const DType dtype = getDType(tensor);
  spend(0, tensor.bytes.size());
  if (hasFailed())
    return {};
  if (tensor.type == ElementType::Int4)
    return main.addTensor(stem, dtype, tensor.shape,
                          unpackNibbles(tensor.bytes, tensor.countElements()));
  return main.addTensor(stem, dtype, tensor.shape, tensor.bytes);
}

std::string Translation::getConstant(const TensorInfo &tensor) {
  std::string &name = constants[&tensor];
  if (name.empty())
    name = addElements(tensor, abbreviate(tensor.name));
  return name;
}

static Ints getScaleShape(size_t count) {
  return count == 1 ? Ints() : Ints{static_cast<int64_t>(count)};
}

std::string Translation::addScales(const TensorInfo &owner,
                                   ArrayRef<float> scales) {
  spend(0, scales.size() * sizeof(float));
  return main.addFloats(abbreviate(owner.name) + " scale",
                        getScaleShape(scales.size()), scales);
}

const Quantizer &Translation::getQuantizer(const TensorInfo &tensor) {
  auto [entry, isNew] = quantizers.try_emplace(&tensor);
  if (!isNew || !tensor.isQuantized())
    return entry->second;
  const DType dtype = getDType(tensor);
  std::string zeros;
  for (const int64_t &zero : tensor.zeroPoints)
    zeros.append(reinterpret_cast<const char *>(&zero), getBytes(dtype));
  return entry->second = {
             addScales(tensor, tensor.scales),
             main.addTensor(abbreviate(tensor.name) + " zero point", dtype,
                            getScaleShape(tensor.scales.size()), zeros),
             tensor.axis};
}

unsigned Translation::addVariable(StringRef name) {
  // Each is an input and an output.
  if (variables.size() == limits::kPorts / 2)
    fail("", "the model has more than the limit of " +
                 Twine(limits::kPorts / 2) + " variables");
  variables.push_back({name});
  return variables.size() - 1;
}

Binding Frame::get(int index, StringRef where) {
  const TensorInfo &tensor = graph.tensors[index];
  if (const auto found = bindings.find(index); found != bindings.end())
    return found->second;
  if (tensor.isVariable)
    return translation.variables[translation.variableTensors.at(&tensor)].value;
  if (tensor.isConstant)
    return {translation.getConstant(tensor), &tensor, std::nullopt, true};
  translation.fail(where, "the tensor " + quote(tensor.name) +
                              " is read, but has no value");
  return {"", &tensor};
}

void Frame::set(int index, Binding binding) {
  if (!binding.origin)
    binding.origin = &graph.tensors[index];
  bindings[index] = std::move(binding);
}

SmallVector<Binding> Frame::run(ArrayRef<Binding> arguments) {
  for (auto [input, argument] : llvm::zip_equal(graph.inputs, arguments))
    set(input, argument);
  for (const OperatorInfo &info : graph.operators) {
    if (translation.hasFailed())
      break;
    Op op(*this, info);
    op.translate();
  }
  return llvm::map_to_vector(graph.outputs,
                             [&](int output) { return get(output, ""); });
}

} // namespace rnnc::tflite
