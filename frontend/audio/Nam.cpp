// Neural Amp Modeler's files, and its LSTM.

#include "frontend/audio/Translators.h"

#include "llvm/Support/VersionTuple.h"

namespace rnnc {

NamWeights::NamWeights(const JsonField &list)
    : list(list),
      values(list.getFloats(static_cast<int64_t>(list.getLength(INT32_MAX)))) {}

ArrayRef<float> NamWeights::take(int64_t count) {
  taken = llvm::SaturatingAdd<uint64_t>(taken, count);
  return taken <= values.size() ? ArrayRef(values).slice(taken - count, count)
                                : ArrayRef<float>();
}

void NamWeights::finish() const {
  if (taken != values.size())
    list.refuse(llvm::formatv("has {0:N} numbers, but the config needs {1:N}",
                              values.size(), taken));
}

static Frames translateNamLstm(const JsonField &config, NamWeights &weights,
                               AudioLayers &b) {
  config.expectKeys({"input_size", "hidden_size", "num_layers", "in_channels",
                     "out_channels"});
  Frames x = b.addSignal(config["input_size"].getSize());
  if (const JsonField channels = config["in_channels"])
    channels.getInteger(x.width, x.width);
  const int64_t units = config["hidden_size"].getSize();
  for (const int64_t index :
       llvm::seq(config["num_layers"].getInteger(1, kMostAudioLayers))) {
    b.startLayer("LSTM layer " + Twine(index));
    RecurrentWeights layer{"ifgo", units};
    // Each row has its weights for x, and then those for h.
    for (ArrayRef<float> rows = weights.take(4 * units * (x.width + units));
         !rows.empty(); rows = rows.drop_front(x.width + units)) {
      llvm::append_range(layer.input, rows.take_front(x.width));
      llvm::append_range(layer.recurrent, rows.slice(x.width, units));
    }
    layer.inputBias = weights.take(4 * units);
    layer.h0 = weights.take(units);
    layer.c0 = weights.take(units);
    x = b.recur(x, layer);
  }
  b.startLayer("head");
  const JsonField channels = config["out_channels"];
  const int64_t outputs = channels ? channels.getSize() : 1;
  const ArrayRef<float> matrix = weights.take(outputs * units);
  return b.dense(x, outputs, matrix, weights.take(outputs));
}

/// A container holds one capture in several sizes, each a whole model. Players
/// start with the last, which is the largest.
static JsonField findFullModel(const JsonField &file) {
  if (file["architecture"].getString() != "SlimmableContainer")
    return file;
  file["config"].expectKeys({"submodels"});
  const JsonField sizes = file["config"]["submodels"];
  return sizes.at(std::max<size_t>(sizes.getLength(INT32_MAX), 1) - 1)["model"];
}

static void checkNamVersion(const JsonField &version) {
  if (llvm::VersionTuple number; number.tryParse(version.getString()) ||
                                 number < llvm::VersionTuple(0, 5) ||
                                 number >= llvm::VersionTuple(0, 8))
    version.refuseValue("only versions 0.5 to 0.7 are supported");
}

Frames translateNam(const JsonField &file, AudioLayers &b) {
  const JsonField model = findFullModel(file);
  checkNamVersion(file["version"]);
  checkNamVersion(model["version"]);
  const JsonField architecture = model["architecture"];
  const bool isLstm = architecture.getString() == "LSTM";
  if (!isLstm && architecture.getString() != "WaveNet")
    architecture.refuseValue("only 'LSTM' and 'WaveNet' are supported");

  NamWeights weights(model["weights"]);
  Frames y = isLstm ? translateNamLstm(model["config"], weights, b)
                    : translateWaveNet(model["config"], weights, b);
  weights.finish();
  return y;
}

} // namespace rnnc
