// The layers that the audio formats have in common, as ONNX nodes.

#ifndef RNNC_FRONTEND_AUDIO_LAYERS_H
#define RNNC_FRONTEND_AUDIO_LAYERS_H

#include "frontend/onnx/GraphBuilder.h"

namespace rnnc {

/// Of one model, or of one array of a WaveNet's.
constexpr size_t kMostAudioLayers = 1000;
constexpr int64_t kMostDilation = 1 << 20;

/// A value of the shape `[time, width]`.
struct Frames {
  std::string name;
  int64_t width;
};

/// The weights of an LSTM or a GRU, with one row for each unit of each gate.
struct RecurrentWeights {
  /// A letter for each gate, in the order of the rows: an LSTM's are `ifgo`,
  /// and a GRU's `zrn`.
  StringRef gates;
  int64_t units;
  std::vector<float> input = {}, recurrent = {};
  /// Each of these is zero if empty.
  std::vector<float> inputBias = {}, recurrentBias = {}, h0 = {}, c0 = {};
  /// Whether a GRU applies its reset gate to the product, and not to h.
  bool resetsAfter = true;
};

/// Swaps the first `rows` of a row-major array with all its other axes.
std::vector<float> transposeRows(ArrayRef<float> values, int64_t rows);

/// Builds a model from `x[time, inputs]` to `y[time, outputs]`. Any list of
/// weights may be empty after the file had a problem, since such a model is
/// thrown away.
class AudioLayers : public GraphBuilder {
public:
  AudioLayers();

  Frames addSignal(int64_t width);
  /// What messages call the nodes and the weights that follow.
  void startLayer(const Twine &name);
  std::string addWeights(StringRef role, ArrayRef<int64_t> shape,
                         ArrayRef<float> values);

  /// An operator whose result has the shape of `x`, its first input.
  Frames apply(StringRef type, const Frames &x,
               ArrayRef<std::string> others = {},
               ArrayRef<NodeAttribute> attributes = {});
  Frames takeFirstColumns(const Frames &x, int64_t count);
  /// `matrix` is `[outputs, inputs]`. `bias` may be empty.
  Frames dense(const Frames &x, int64_t outputs, ArrayRef<float> matrix,
               ArrayRef<float> bias = {});

  struct Taps {
    int64_t count, dilation = 1, groups = 1;
  };
  /// A causal convolution. `kernel` is `[outputs, inputs of a group, taps]`,
  /// with the present frame's tap last. `bias` may be empty.
  Frames convolve(const Frames &x, int64_t outputs, Taps taps,
                  ArrayRef<float> kernel, ArrayRef<float> bias);
  Frames recur(const Frames &x, const RecurrentWeights &weights);

private:
  std::string layerName;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_AUDIO_LAYERS_H
