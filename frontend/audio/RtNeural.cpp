// RTNeural's JSON, which lists layers with their weights as Keras holds them,
// and the keys that AIDA-X adds to it.

#include "frontend/audio/Translators.h"

#include <cmath>

namespace rnnc {

/// The last number of a list, such as the width in `[null, null, 8]`.
static JsonField getLastEntry(const JsonField &list) {
  constexpr size_t kMostAxes = 3;
  return list.isNumber()
             ? list
             : list.at(std::max<size_t>(list.getLength(kMostAxes), 1) - 1);
}

static StringRef getActivationName(const JsonField &layer) {
  return layer["activation"] ? layer["activation"].getString() : "";
}

static Frames addKerasActivation(AudioLayers &b, const Frames &x,
                                 const JsonField &layer) {
  const StringRef name = getActivationName(layer);
  if (name.empty() || name == "linear")
    return x;
  for (const StringRef type : {"Tanh", "Relu", "Sigmoid", "Softmax", "Elu"})
    if (name == type.lower())
      return b.apply(type, x);
  layer["activation"].refuseValue(
      "RTNeural has only tanh, relu, sigmoid, softmax and elu");
  return x;
}

/// The bias is the last of `count` arrays, and is left out if Keras had none.
static std::vector<float> getKerasBias(const JsonField &weights, size_t count,
                                       int64_t size) {
  return weights.getLength(count) == count
             ? weights.at(count - 1).getFloats(size)
             : std::vector<float>();
}

/// Turns Keras's `[inputs, outputs]` into `[outputs, inputs]`.
static std::vector<float> getKerasMatrix(const JsonField &matrix,
                                         int64_t inputs, int64_t outputs) {
  return transposeRows(matrix.getFloats({inputs, outputs}), inputs);
}

static Frames addKerasConvolution(AudioLayers &b, const Frames &x,
                                  const JsonField &layer, int64_t outputs) {
  const AudioLayers::Taps taps{
      getLastEntry(layer["kernel_size"]).getSize(),
      getLastEntry(layer["dilation"]).getInteger(1, kMostDilation),
      layer["groups"] ? layer["groups"].getSize() : 1};
  for (const StringRef key : {"stride", "strides"})
    if (layer[key])
      getLastEntry(layer[key]).getInteger(1, 1);
  if (x.width % taps.groups != 0 || outputs % taps.groups != 0) {
    layer["groups"].refuseValue("must divide the inputs and the outputs");
    return x;
  }
  // From [taps, inputs, outputs] to [outputs, inputs, taps].
  const int64_t inputs = x.width / taps.groups;
  const std::vector<float> stored =
      layer["weights"].at(0).getFloats({taps.count, inputs, outputs});
  std::vector<float> kernel(stored.size());
  for (auto [index, weight] : llvm::enumerate(stored)) {
    const size_t row = index / outputs;
    kernel[(index % outputs * inputs + row % inputs) * taps.count +
           row / inputs] = weight;
  }
  return b.convolve(x, outputs, taps, kernel,
                    getKerasBias(layer["weights"], 2, outputs));
}

static Frames addKerasRecurrence(AudioLayers &b, const Frames &x,
                                 const JsonField &layer, StringRef gates,
                                 int64_t units) {
  // This is the activation within the cell, and not one after it.
  if (!llvm::is_contained({"", "tanh"}, getActivationName(layer)))
    layer["activation"].refuseValue(
        "RTNeural would compute tanh; export the model to ONNX instead");
  const JsonField stored = layer["weights"];
  const int64_t rows = static_cast<int64_t>(gates.size()) * units;
  RecurrentWeights weights{gates, units,
                           getKerasMatrix(stored.at(0), x.width, rows),
                           getKerasMatrix(stored.at(1), units, rows)};
  if (gates == "zrn" && stored.countElements() == 3 &&
      stored.at(2).at(0).isList()) {
    const std::vector<float> both = stored.at(2).getFloats({2, rows});
    weights.inputBias = ArrayRef(both).take_front(both.size() / 2);
    weights.recurrentBias = ArrayRef(both).take_back(both.size() / 2);
  } else {
    // Keras gives a GRU one bias only with reset_after=False.
    weights.inputBias = getKerasBias(stored, 3, rows);
    weights.resetsAfter = weights.inputBias.empty();
  }
  return b.recur(x, weights);
}

/// The arrays are gamma, beta, the mean and the variance, or only the last two.
static Frames addKerasBatchNorm(AudioLayers &b, const Frames &x,
                                const JsonField &layer) {
  const JsonField stored = layer["weights"];
  const size_t count = stored.countElements();
  if (count != 2 && count != 4)
    stored.refuseValue("must be a list of 2 or 4");
  auto get = [&](size_t index) { return stored.at(index).getFloats(x.width); };
  const bool isAffine = count == 4;
  return b.apply(
      "BatchNormalization", x,
      {b.addWeights("gamma", x.width,
                    isAffine ? get(0) : std::vector<float>(x.width, 1)),
       b.addWeights("beta", x.width,
                    isAffine ? get(1) : std::vector<float>(x.width, 0)),
       b.addWeights("mean", x.width, get(isAffine ? 2 : 0)),
       b.addWeights("variance", x.width, get(isAffine ? 3 : 1))},
      floatAttribute("epsilon", layer["epsilon"].getFloat()));
}

static Frames addKerasPRelu(AudioLayers &b, const Frames &x,
                            const JsonField &layer) {
  const JsonField stored = layer["weights"].at(0);
  const int64_t count = stored.at(0).countElements() == 1 ? 1 : x.width;
  return b.apply("PRelu", x,
                 b.addWeights("slopes", count, stored.getFloats({1, count})));
}

static Frames addKerasLayer(AudioLayers &b, const Frames &x,
                            const JsonField &layer) {
  const StringRef type = layer["type"].getString();
  auto getWidth = [&] { return getLastEntry(layer["shape"]).getSize(); };
  if (type == "lstm" || type == "gru")
    return addKerasRecurrence(b, x, layer, type == "gru" ? "zrn" : "ifgo",
                              getWidth());
  if (type == "batchnorm")
    return addKerasBatchNorm(b, x, layer);
  if (type == "prelu")
    return addKerasPRelu(b, x, layer);

  Frames sums = x;
  if (type == "dense" || type == "time-distributed-dense") {
    const int64_t width = getWidth();
    const std::vector<float> matrix =
        getKerasMatrix(layer["weights"].at(0), x.width, width);
    sums = b.dense(x, width, matrix, getKerasBias(layer["weights"], 2, width));
  } else if (type == "conv1d") {
    sums = addKerasConvolution(b, x, layer, getWidth());
  } else if (type == "unknown") {
    layer.refuse("is a layer that RTNeural's exporter did not know; delete it "
                 "from the file if it only serves training, as Dropout does");
  } else if (type != "activation") {
    layer["type"].refuseValue("only dense, lstm, gru, conv1d, batchnorm, prelu "
                              "and activation layers are supported");
  }
  return addKerasActivation(b, sums, layer);
}

/// AIDA-X states a gain in decibels, and takes -90 and below for silence.
static float getAidaGain(const JsonField &field) {
  constexpr float kSilence = -90, kLoudest = 300;
  const float decibels = field ? field.getFloat() : 0;
  if (decibels > kLoudest)
    field.refuseValue("that is too many decibels");
  return decibels > kSilence ? std::pow(10.0F, decibels / 20) : 0;
}

Frames translateRtNeural(const JsonField &file, AudioLayers &b) {
  const JsonField layers = file["layers"];
  const size_t count = layers.getLength(kMostAudioLayers);
  for (const size_t index : llvm::seq(count))
    if (const JsonField type = layers.at(index)["type"];
        type.getString().ends_with("2d"))
      type.refuseValue("layers with two axes are not supported");
  const Frames input = b.addSignal(getLastEntry(file["in_shape"]).getSize());

  // The first input is the sound, and any others are knobs. A model of AIDA-X's
  // form gets its gains and its skip as weights even if the file has none, so
  // that all captures of one size have the same structure.
  const bool hasSkip = file["in_skip"] && file["in_skip"].getBool();
  const bool hasGains =
      hasSkip || file["in_gain"] || file["out_gain"] ||
      (count == 2 &&
       llvm::is_contained({"lstm", "gru"}, layers.at(0)["type"].getString()) &&
       getLastEntry(layers.at(1)["shape"]).getSize() == 1);
  const float inGain = getAidaGain(file["in_gain"]);
  const float outGain = getAidaGain(file["out_gain"]);
  Frames x = input;
  if (hasGains) {
    std::vector<float> gains(x.width, 1);
    gains[0] = inGain;
    b.startLayer("input");
    x = b.apply("Mul", x, b.addWeights("gains", x.width, gains));
  }

  for (const size_t index : llvm::seq(count)) {
    const JsonField layer = layers.at(index);
    const StringRef type = layer["type"].getString();
    // Old exporters list Keras's InputLayer, whose shape is a list of shapes.
    if (index == 0 && type == "unknown" && layer["shape"].at(0).isList())
      continue;
    b.startLayer(type + " layer " + Twine(index));
    x = addKerasLayer(b, x, layer);
  }
  if (!hasGains)
    return x;

  b.startLayer("output");
  if (hasSkip && x.width != 1)
    file["in_skip"].refuseValue("that needs a model with one output");
  const Frames skipped =
      b.apply("Mul", b.takeFirstColumns(input, 1),
              b.addWeights("skip", 1, hasSkip ? inGain : 0.0F));
  return b.apply("Mul", b.apply("Add", x, skipped.name),
                 b.addWeights("gain", 1, outGain));
}

} // namespace rnnc
