// Lays the samples of a WAV file out as a model's tensor, and back again.

#ifndef RNNC_TOOLS_RNNC_DATA_SOUND_H
#define RNNC_TOOLS_RNNC_DATA_SOUND_H

#include "tools/rnnc/data/Wav.h"

namespace rnnc {

/// A WAV file, as one of a model's ports takes it.
struct Sound {
  WavFormat format;
  /// `length` counts the file's samples in one channel.
  int64_t length = 0, channels = 1;
  /// How many the tensor holds, which differs if the last block is not full.
  int64_t taken = 0;
  /// The port's extent along time. It is 1 if the port has no such axis.
  Extent steps = 1;
  /// Whether the file makes a series of calls, each of `steps` samples. A port
  /// of `--stream` takes it as one sequence instead.
  bool isInBlocks = false;
};

/// What becomes of a last block that the file does not fill. Only a port of
/// `--stream` can keep it as it is.
enum class LastBlock : uint8_t { Pad, Drop, Keep };

/// Finds the port's axes for time and for the channels. With `isInBlocks`, the
/// tensor has one more axis in front. It holds floats, or int16 for such a
/// port.
llvm::Expected<std::pair<Sound, HostTensor>>
layOutSound(const Wav &wav, const Port &port, const Interface &interface,
            LastBlock lastBlock);

/// Whether the port has room for only one of the file's channels.
bool takesOneChannel(const Wav &wav, const Port &port);
/// Lays out each channel by itself, along one more axis in front.
llvm::Expected<std::pair<Sound, HostTensor>>
layOutChannels(const Wav &wav, const Port &port, const Interface &interface,
               LastBlock lastBlock);
/// Adds the channels of `more`, which has the same length, to a file.
void appendChannels(Wav &wav, const Wav &more);

/// The output as a file with the format and the length of `input`, if it has a
/// sample for each of the input's. `results` are those of `callInTurns`.
std::optional<Wav> gatherSound(const Sound &input, const Port &output,
                               const Interface &interface,
                               ArrayRef<HostTensor> results);

/// Undoes the padding of `gatherSound`: cuts `recorded` down to `shape`, if
/// that loses only zeros.
void dropSilentEnd(HostTensor &recorded, ArrayRef<int64_t> shape);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_SOUND_H
