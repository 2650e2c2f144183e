#include "frontend/audio/Layers.h"

namespace rnnc {

std::vector<float> transposeRows(ArrayRef<float> values, int64_t rows) {
  std::vector<float> result(values.size());
  const size_t columns = values.size() / rows;
  for (size_t index = 0; index < values.size(); ++index)
    result[index % columns * rows + index / columns] = values[index];
  return result;
}

AudioLayers::AudioLayers() : GraphBuilder(/*opset=*/17) { reserve("y"); }

Frames AudioLayers::addSignal(int64_t width) {
  return {addInput("x", DType::Float32, {{{{}, "time"}, {width, ""}}}), width};
}

void AudioLayers::startLayer(const Twine &name) {
  layerName = name.str();
  setOrigin(layerName);
}

std::string AudioLayers::addWeights(StringRef role, ArrayRef<int64_t> shape,
                                    ArrayRef<float> values) {
  return addFloats(layerName + ": " + role, shape, values);
}

Frames AudioLayers::apply(StringRef type, const Frames &x,
                          ArrayRef<std::string> others,
                          ArrayRef<NodeAttribute> attributes) {
  SmallVector<std::string> inputs{x.name};
  llvm::append_range(inputs, others);
  return {add(type, inputs, attributes), x.width};
}

Frames AudioLayers::takeFirstColumns(const Frames &x, int64_t count) {
  return {add("Slice", {x.name, addInts(0), addInts(count), addInts(1)}),
          count};
}

Frames AudioLayers::dense(const Frames &x, int64_t outputs,
                          ArrayRef<float> matrix, ArrayRef<float> bias) {
  const std::string weights =
      addWeights("matrix", {x.width, outputs}, transposeRows(matrix, outputs));
  if (bias.empty())
    return {add("MatMul", {x.name, weights}), outputs};
  return {add("Gemm", {x.name, weights, addWeights("bias", outputs, bias)}),
          outputs};
}

Frames AudioLayers::convolve(const Frames &x, int64_t outputs, Taps taps,
                             ArrayRef<float> kernel, ArrayRef<float> bias) {
  if (taps.count == 1 && taps.groups == 1)
    return dense(x, outputs, kernel, bias);
  const std::string batchAxis = addInts(0);
  const std::string sums =
      add("Conv",
          {add("Unsqueeze", {add("Transpose", x.name), batchAxis}),
           addWeights("kernel", {outputs, x.width / taps.groups, taps.count},
                      kernel),
           bias.empty() ? "" : addWeights("bias", outputs, bias)},
          {intsAttribute("dilations", taps.dilation),
           intsAttribute("pads", {(taps.count - 1) * taps.dilation, 0}),
           intAttribute("group", taps.groups)});
  return {add("Transpose", add("Squeeze", {sums, batchAxis})), outputs};
}

Frames AudioLayers::recur(const Frames &x, const RecurrentWeights &weights) {
  const bool isLstm = weights.gates.size() == 4;
  const StringRef onnxGates = isLstm ? "iofg" : "zrn";
  const int64_t units = weights.units, rows = (isLstm ? 4 : 3) * units;
  auto reorder = [&](ArrayRef<float> values) {
    const size_t size = values.size() / onnxGates.size();
    std::vector<float> result;
    for (const char gate : onnxGates)
      llvm::append_range(result,
                         values.slice(weights.gates.find(gate) * size, size));
    return result;
  };
  std::vector<float> bias = reorder(weights.inputBias);
  bias.resize(rows);
  llvm::append_range(bias, reorder(weights.recurrentBias));
  bias.resize(2 * rows);

  SmallVector<std::string> inputs{
      add("Unsqueeze", {x.name, addInts(1)}),
      addWeights("W", {1, rows, x.width}, reorder(weights.input)),
      addWeights("R", {1, rows, units}, reorder(weights.recurrent)),
      addWeights("bias", {1, 2 * rows}, bias)};
  if (!weights.h0.empty())
    inputs.append({"", addWeights("initial h", {1, 1, units}, weights.h0)});
  if (!weights.c0.empty())
    inputs.push_back(addWeights("initial c", {1, 1, units}, weights.c0));
  SmallVector<NodeAttribute, 2> attributes{intAttribute("hidden_size", units)};
  if (!isLstm)
    attributes.push_back(
        intAttribute("linear_before_reset", weights.resetsAfter));
  return {add("Squeeze", {add(isLstm ? "LSTM" : "GRU", inputs, attributes),
                          addInts({1, 2})}),
          units};
}

} // namespace rnnc
