// Each translator adds the input and the layers of one format's file, and
// returns the output.

#ifndef RNNC_FRONTEND_AUDIO_TRANSLATORS_H
#define RNNC_FRONTEND_AUDIO_TRANSLATORS_H

#include "frontend/audio/Json.h"
#include "frontend/audio/Layers.h"

namespace rnnc {

Frames translateNam(const JsonField &file, AudioLayers &b);
Frames translateRtNeural(const JsonField &file, AudioLayers &b);
Frames translateGuitarMl(const JsonField &file, AudioLayers &b);

/// A .nam file has all its weights in one list, which the layers take in turn.
class NamWeights {
public:
  explicit NamWeights(const JsonField &list);
  /// Gives none if too few are left.
  ArrayRef<float> take(int64_t count);
  /// Refuses the list unless exactly all of it was taken.
  void finish() const;

private:
  JsonField list;
  std::vector<float> values;
  uint64_t taken = 0;
};

Frames translateWaveNet(const JsonField &config, NamWeights &weights,
                        AudioLayers &b);

} // namespace rnnc

#endif // RNNC_FRONTEND_AUDIO_TRANSLATORS_H
