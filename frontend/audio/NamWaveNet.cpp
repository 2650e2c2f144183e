// Neural Amp Modeler's WaveNet. It is arrays of layers, each of which computes
//
//   z = activation(dilated convolution of x + matrix * the model's input)
//   x = x + dense(z)
//   head = head + z
//
// An array ends with a convolution of `head`, which the next array adds to.

#include "frontend/audio/Translators.h"

namespace rnnc {

/// Options that later versions write for every model, with `active` false for a
/// classic one.
constexpr StringRef kWaveNetExtensions[] = {"head1x1",
                                            "conv_pre_film",
                                            "conv_post_film",
                                            "input_mixin_pre_film",
                                            "input_mixin_post_film",
                                            "activation_pre_film",
                                            "activation_post_film",
                                            "layer1x1_post_film",
                                            "head1x1_post_film"};
constexpr StringRef kNotClassic = "is not supported, since it is no part of "
                                  "the classic WaveNet";

namespace {
struct WaveNet {
  void addArray(const JsonField &array, size_t index);
  Frames addLayer(const JsonField &array, size_t index, int64_t width);

  NamWeights &weights;
  AudioLayers &b;
  Frames input, x;
  std::optional<Frames> head = {};
};
} // namespace

/// A rational function that differs from tanh by a few parts in 10,000.
static Frames addFastTanh(AudioLayers &b, const Frames &x) {
  const Frames size = b.apply("Abs", x), square = b.apply("Mul", x, x.name);
  auto line = [&](float offset, float slope) {
    return b.apply("Add", b.apply("Mul", size, b.addFloat(slope)),
                   b.addFloat(offset));
  };
  auto times = [&](const Frames &left, const Frames &right) {
    return b.apply("Mul", left, right.name);
  };
  const Frames odd =
      times(x, b.apply("Add", line(2.4555075F, 2.4555075F),
                       times(line(0.89322985F, 0.82122667F), square).name));
  const std::string base = b.addFloat(2.4450663F);
  const Frames even =
      times(b.apply("Add", square, base), times(size, line(1, 0.81464273F)));
  return b.apply("Div", odd, b.apply("Add", even, base).name);
}

/// `activation` is a name, or an object with a `type` and its parameters.
static Frames addNamActivation(AudioLayers &b, const Frames &x,
                               const JsonField &activation) {
  const bool isObject = activation.isObject();
  const JsonField type = isObject ? activation["type"] : activation;
  const StringRef name = type.getString();
  auto expectKeys = [&](ArrayRef<StringRef> keys) {
    if (isObject)
      activation.expectKeys(keys);
  };
  auto get = [&](StringRef key, float usual) {
    return isObject && activation[key] ? activation[key].getFloat() : usual;
  };
  auto clip = [&](float least, float most) {
    return b.apply("Clip", x, {b.addFloat(least), b.addFloat(most)});
  };

  if (name == "LeakyReLU") {
    expectKeys({"type", "negative_slope"});
    return b.apply("LeakyRelu", x, {},
                   floatAttribute("alpha", get("negative_slope", 0.01F)));
  }
  if (name == "PReLU") {
    expectKeys({"type", "negative_slope", "negative_slopes"});
    std::vector<float> slopes(x.width, get("negative_slope", 0.01F));
    if (isObject && !activation["negative_slope"])
      if (const JsonField list = activation["negative_slopes"])
        slopes = list.countElements() == 1
                     ? std::vector(x.width, list.at(0).getFloat())
                     : list.getFloats(x.width);
    return b.apply("PRelu", x, b.addWeights("slopes", x.width, slopes));
  }
  if (name == "LeakyHardtanh" || name == "LeakyHardTanh") {
    expectKeys({"type", "min_val", "max_val", "min_slope", "max_slope"});
    const Frames inside = clip(get("min_val", -1), get("max_val", 1));
    const Frames beyond = b.apply("Sub", x, inside.name);
    auto side = [&](StringRef part, StringRef slope) {
      return b.apply("Mul", b.apply(part, beyond, b.addFloat(0)),
                     b.addFloat(get(slope, 0.01F)));
    };
    return b.apply(
        "Sum", inside,
        {side("Min", "min_slope").name, side("Max", "max_slope").name});
  }

  expectKeys({"type"});
  if (name == "Hardtanh")
    return clip(-1, 1);
  if (name == "Fasttanh")
    return addFastTanh(b, x);
  if (name == "SiLU")
    return b.apply("Mul", x, b.apply("Sigmoid", x).name);
  if (name == "ReLU" || name == "Hardswish")
    return b.apply(name == "ReLU" ? "Relu" : "HardSwish", x);
  if (!llvm::is_contained({"Tanh", "Sigmoid", "Softsign"}, name))
    type.refuseValue("that activation is not supported");
  return b.apply(name, x);
}

/// An option has one value for all of an array's layers, or a list of them.
static JsonField getLayerOption(const JsonField &array, StringRef key,
                                size_t layer) {
  JsonField option = array[key];
  if (!option.isList())
    return option;
  if (option.countElements() != array["dilations"].countElements())
    option.refuseValue("must have an entry for each of the dilations");
  return option.at(layer);
}

/// Returns `z`, which is `width` wide.
Frames WaveNet::addLayer(const JsonField &array, size_t index, int64_t width) {
  auto option = [&](StringRef key) {
    return getLayerOption(array, key, index);
  };
  StringRef gating =
      array["gated"] && array["gated"].getBool() ? "gated" : "none";
  if (const JsonField mode = option("gating_mode")) {
    gating = mode.getString();
    if (!llvm::is_contained({"none", "gated", "blended"}, gating))
      mode.refuseValue("must be 'none', 'gated' or 'blended'");
  }
  const AudioLayers::Taps taps{
      option(array["kernel_sizes"] ? "kernel_sizes" : "kernel_size").getSize(),
      option("dilations").getInteger(1, kMostDilation)};

  // With a gate, the second half of each list of weights is the gate's.
  const int64_t halves = gating == "none" ? 1 : 2;
  const ArrayRef<float> kernel =
      weights.take(halves * width * x.width * taps.count);
  const ArrayRef<float> bias = weights.take(halves * width);
  const ArrayRef<float> mixer = weights.take(halves * width * input.width);
  auto addSum = [&](size_t half) {
    auto part = [&](ArrayRef<float> all) {
      return all.slice(half * (all.size() / halves), all.size() / halves);
    };
    const Frames past = b.convolve(x, width, taps, part(kernel), part(bias));
    return b.apply("Add", past, b.dense(input, width, part(mixer)).name);
  };
  const Frames sum = addSum(0);
  Frames z = addNamActivation(b, sum, option("activation"));
  if (halves == 2) {
    const JsonField secondary = option("secondary_activation");
    const Frames gate = secondary ? addNamActivation(b, addSum(1), secondary)
                                  : b.apply("Sigmoid", addSum(1));
    if (gating == "blended")
      z = b.apply("Add", b.apply("Mul", b.apply("Sub", z, sum.name), gate.name),
                  sum.name);
    else
      z = b.apply("Mul", z, gate.name);
  }
  const ArrayRef<float> matrix = weights.take(x.width * width);
  x = b.apply("Add", b.dense(z, x.width, matrix, weights.take(x.width)),
              x.name);
  return z;
}

static void checkArrayOptions(const JsonField &array) {
  SmallVector<StringRef> known{
      "input_size", "condition_size", "channels",
      "bottleneck", "kernel_size",    "kernel_sizes",
      "dilations",  "activation",     "secondary_activation",
      "gated",      "gating_mode",    "head_size",
      "head_bias",  "head",           "groups_input",
      "layer1x1",   "slimmable",      "groups_input_mixin"};
  llvm::append_range(known, kWaveNetExtensions);
  array.expectKeys(known);
  for (const StringRef key : kWaveNetExtensions)
    if (const JsonField option = array[key];
        option.isObject() ? !option["active"] || option["active"].getBool()
                          : option && option.getBool())
      option.refuse(kNotClassic);
  if (const JsonField slimmable = array["slimmable"])
    slimmable.refuse(kNotClassic);
  for (const JsonField &groups :
       {array["groups_input"], array["groups_input_mixin"],
        array["layer1x1"]["groups"]})
    if (groups && groups.getSize() != 1)
      groups.refuseValue("grouped convolutions are not supported");
  if (const JsonField active = array["layer1x1"]["active"];
      active && !active.getBool())
    active.refuseValue("a layer without its 1x1 convolution is not supported");
  if (array["kernel_size"] && array["kernel_sizes"])
    array.refuse("has both kernel_size and kernel_sizes");
}

void WaveNet::addArray(const JsonField &array, size_t index) {
  checkArrayOptions(array);
  array["input_size"].getInteger(x.width, x.width);
  array["condition_size"].getInteger(input.width, input.width);
  const int64_t channels = array["channels"].getSize();
  const JsonField inner =
      array[array["bottleneck"] ? "bottleneck" : "channels"];
  const int64_t width = inner.getSize();
  if (head && head->width != width)
    inner.refuseValue("the array before it has a head of " +
                      Twine(head->width));

  const std::string name = "array " + std::to_string(index);
  b.startLayer(name);
  x = b.dense(x, channels, weights.take(channels * x.width));
  for (const size_t layer :
       llvm::seq(array["dilations"].getLength(kMostAudioLayers))) {
    b.startLayer(name + ", layer " + Twine(layer));
    const Frames z = addLayer(array, layer, width);
    head = head ? b.apply("Add", z, head->name) : z;
  }

  b.startLayer(name + ", head");
  const JsonField end = array["head"];
  if (end)
    end.expectKeys({"out_channels", "kernel_size", "head_dilation", "bias"});
  const int64_t outputs =
      (end ? end["out_channels"] : array["head_size"]).getSize();
  const int64_t taps = end ? end["kernel_size"].getSize() : 1;
  const int64_t dilation =
      end["head_dilation"] ? end["head_dilation"].getInteger(1, kMostDilation)
                           : 1;
  const bool hasBias = (end ? end["bias"] : array["head_bias"]).getBool();
  const ArrayRef<float> kernel = weights.take(outputs * width * taps);
  head = b.convolve(head.value_or(x), outputs, {taps, dilation}, kernel,
                    weights.take(hasBias ? outputs : 0));
}

Frames translateWaveNet(const JsonField &config, NamWeights &weights,
                        AudioLayers &b) {
  config.expectKeys(
      {"layers", "head", "head_scale", "in_channels", "condition_dsp"});
  for (const StringRef key : {"head", "condition_dsp"})
    if (config[key])
      config[key].refuse(kNotClassic);
  const JsonField arrays = config["layers"];
  const size_t count = arrays.getLength(kMostAudioLayers);
  size_t layers = 0;
  for (const size_t index : llvm::seq(count))
    layers += arrays.at(index)["dilations"].countElements();
  if (layers > kMostAudioLayers) {
    arrays.refuse("has more than the limit of " + Twine(kMostAudioLayers) +
                  " layers");
    return b.addSignal(1);
  }

  const JsonField channels = config["in_channels"];
  const Frames input =
      b.addSignal((channels ? channels : arrays.at(0)["input_size"]).getSize());
  WaveNet net{weights, b, input, input};
  for (const size_t index : llvm::seq(count))
    net.addArray(arrays.at(index), index);
  // The last weight is the scale. Neural Amp Modeler ignores the config's copy.
  b.startLayer("head");
  return b.apply("Mul", net.head.value_or(input),
                 b.addWeights("scale", 1, weights.take(1)));
}

} // namespace rnnc
