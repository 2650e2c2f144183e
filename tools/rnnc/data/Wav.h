// Reads and writes WAV files, through libsndfile.

#ifndef RNNC_TOOLS_RNNC_DATA_WAV_H
#define RNNC_TOOLS_RNNC_DATA_WAV_H

#include "ir/eval/HostTensor.h"

#include "llvm/Support/Error.h"

namespace rnnc {

struct WavFormat {
  int64_t rate = 0;
  /// libsndfile's code for the kind of header and of sample.
  int code = 0;

  /// The bits of an integer sample, or 0 for floats. A compressed sample counts
  /// as 16 bits, and is written so.
  int getIntegerBits() const;
  /// As in "16-bit" or "float32".
  std::string describeSamples() const;
};

struct Wav {
  WavFormat format;
  /// Floats of the shape `[time, channels]`. Integers are scaled to [-1, 1).
  HostTensor samples;
};

bool isWav(StringRef bytes);
llvm::Expected<Wav> parseWav(StringRef bytes);

/// Gives the number of samples that were out of range, or NaN, for integers.
llvm::Expected<int64_t> writeWav(const Wav &wav, raw_ostream &os);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_WAV_H
