// The files of GuitarML's plug-ins, such as Proteus and NeuralPi: the
// state_dict of a PyTorch module with a recurrent part `rec` and a dense layer
// `lin`.

#include "frontend/audio/Translators.h"

namespace rnnc {

Frames translateGuitarMl(const JsonField &file, AudioLayers &b) {
  const JsonField config = file["model_data"], stored = file["state_dict"];
  if (config["model"].getString() != "SimpleRNN")
    config["model"].refuseValue("only 'SimpleRNN' is supported");
  const StringRef cell = config["unit_type"].getString();
  if (cell != "LSTM" && cell != "GRU")
    config["unit_type"].refuseValue("only 'LSTM' and 'GRU' are supported");
  const StringRef gates = cell == "GRU" ? "rzn" : "ifgo";
  const int64_t units = config["hidden_size"].getSize();
  const int64_t rows = static_cast<int64_t>(gates.size()) * units;

  std::vector<std::string> keys;
  auto read = [&](const Twine &key, ArrayRef<int64_t> shape) {
    return stored[keys.emplace_back(key.str())].getFloats(shape);
  };
  const Frames input = b.addSignal(config["input_size"].getSize());
  Frames x = input;
  const JsonField layers = config["num_layers"];
  for (const int64_t index :
       llvm::seq(layers ? layers.getInteger(1, kMostAudioLayers) : 1)) {
    b.startLayer(cell + " layer " + Twine(index));
    x = b.recur(x, {gates, units,
                    read("rec.weight_ih_l" + Twine(index), {rows, x.width}),
                    read("rec.weight_hh_l" + Twine(index), {rows, units}),
                    read("rec.bias_ih_l" + Twine(index), rows),
                    read("rec.bias_hh_l" + Twine(index), rows)});
  }
  b.startLayer("head");
  const int64_t outputs = config["output_size"].getSize();
  const std::vector<float> matrix = read("lin.weight", {outputs, units});
  x = b.dense(x, outputs, matrix,
              stored["lin.bias"] ? read("lin.bias", outputs)
                                 : std::vector<float>());
  stored.expectKeys(llvm::to_vector_of<StringRef>(keys));

  // `skip` is the number of inputs that are added to the outputs.
  const int64_t skip = config["skip"].getInteger(0, input.width);
  if (skip > 1 && skip != outputs)
    config["skip"].refuseValue("must be 0, 1 or the number of outputs");
  return skip ? b.apply("Add", x, b.takeFirstColumns(input, skip).name) : x;
}

} // namespace rnnc
