#include "tools/rnnc/data/Wav.h"

#include "ir/Spelling.h"

#include "llvm/Support/Endian.h"

#include <cmath>
#include <dlfcn.h>
#include <sndfile.h>

using llvm::Expected;

namespace rnnc {

namespace {
/// The functions of libsndfile. Distributions have no static build of it, so it
/// is loaded only for a WAV file, and rnnc does all else without it.
struct Sndfile {
  /// Converts to a pointer to any function.
  struct Symbol {
    void *address;
    template <typename Function> operator Function *() const {
      return reinterpret_cast<Function *>(address);
    }
  };
  Symbol find(const char *name) const { return {dlsym(handle, name)}; }

  void *handle;
  decltype(&sf_open_virtual) open = find("sf_open_virtual");
  decltype(&sf_close) close = find("sf_close");
  decltype(&sf_strerror) explain = find("sf_strerror");
  decltype(&sf_command) command = find("sf_command");
  decltype(&sf_get_chunk_iterator) findChunk = find("sf_get_chunk_iterator");
  decltype(&sf_get_chunk_size) getChunkSize = find("sf_get_chunk_size");
  decltype(&sf_readf_float) readFloats = find("sf_readf_float");
  decltype(&sf_readf_double) readDoubles = find("sf_readf_double");
  decltype(&sf_writef_double) writeDoubles = find("sf_writef_double");
  decltype(&sf_writef_int) writeIntegers = find("sf_writef_int");
};

/// A file in memory: the bytes that are given, or else those that are written.
struct SoundBytes {
  StringRef bytes;
  std::string written = {};
  sf_count_t position = 0;

  static SoundBytes &of(void *file) { return *static_cast<SoundBytes *>(file); }
  static sf_count_t tell(void *file) { return of(file).position; }
  static sf_count_t getSize(void *file) {
    return static_cast<sf_count_t>(of(file).bytes.size());
  }
  static sf_count_t seek(sf_count_t offset, int whence, void *file) {
    const sf_count_t base = whence == SEEK_SET   ? 0
                            : whence == SEEK_CUR ? tell(file)
                                                 : getSize(file);
    if (offset < -base || offset > SF_COUNT_MAX - base)
      return -1;
    return of(file).position = base + offset;
  }
  static sf_count_t read(void *to, sf_count_t count, void *file) {
    const StringRef part = of(file).bytes.substr(tell(file), count);
    llvm::copy(part, static_cast<char *>(to));
    of(file).position += static_cast<sf_count_t>(part.size());
    return static_cast<sf_count_t>(part.size());
  }
  static sf_count_t write(const void *from, sf_count_t count, void *file) {
    SoundBytes &self = of(file);
    self.written.resize(std::max(getSize(file), self.position + count));
    std::copy_n(static_cast<const char *>(from), count,
                &self.written[self.position]);
    self.bytes = self.written;
    self.position += count;
    return count;
  }
};

using SoundHandle = std::unique_ptr<SNDFILE, decltype(&sf_close)>;
} // namespace

static Expected<Sndfile> loadSndfile() {
  if (void *handle = dlopen("libsndfile.so.1", RTLD_NOW))
    return Sndfile{handle};
  return makeError("WAV files need libsndfile, which cannot be loaded: {0}",
                   dlerror()); // NOLINT(concurrency-mt-unsafe): one thread.
}

static SoundHandle openSound(const Sndfile &library, SoundBytes &file, int mode,
                             SF_INFO &info) {
  SF_VIRTUAL_IO io{SoundBytes::getSize, SoundBytes::seek, SoundBytes::read,
                   SoundBytes::write, SoundBytes::tell};
  return {library.open(&io, mode, &info, &file), library.close};
}

/// The bytes of a sample, or 0 if they are compressed.
static int getSampleBytes(int code) {
  switch (code & SF_FORMAT_SUBMASK) {
  case SF_FORMAT_PCM_U8:
    return 1;
  case SF_FORMAT_PCM_16:
    return 2;
  case SF_FORMAT_PCM_24:
    return 3;
  case SF_FORMAT_PCM_32:
  case SF_FORMAT_FLOAT:
    return 4;
  case SF_FORMAT_DOUBLE:
    return 8;
  default:
    return 0;
  }
}

int WavFormat::getIntegerBits() const {
  const int kind = code & SF_FORMAT_SUBMASK;
  if (kind == SF_FORMAT_FLOAT || kind == SF_FORMAT_DOUBLE)
    return 0;
  return getSampleBytes(code) ? 8 * getSampleBytes(code) : 16;
}

std::string WavFormat::describeSamples() const {
  return getIntegerBits() ? std::to_string(getIntegerBits()) + "-bit"
                          : "float" + std::to_string(8 * getSampleBytes(code));
}

bool isWav(StringRef bytes) {
  return llvm::is_contained({"RIFF", "RIFX", "RF64"}, bytes.take_front(4)) &&
         bytes.substr(8).starts_with("WAVE");
}

/// The samples that the header promises. libsndfile itself reads a file that is
/// cut short without complaint.
static int64_t countPromisedSamples(const Sndfile &library, SNDFILE *file,
                                    const SF_INFO &info) {
  // A program that writes to a pipe cannot know the size, and gives a huge one.
  constexpr unsigned kUnknownSize = 0x7fff0000;
  SF_CHUNK_INFO chunk{"data", 4, 0, nullptr};
  const SF_CHUNK_ITERATOR *data = library.findChunk(file, &chunk);
  const int64_t bytes = int64_t{getSampleBytes(info.format)} * info.channels;
  if (!data || !bytes || library.getChunkSize(data, &chunk) ||
      chunk.datalen >= kUnknownSize)
    return 0;
  return chunk.datalen / bytes;
}

/// Whether samples seem to follow the end that the header gives, as they do if
/// the recorder was stopped before it could correct that. Padding, a tag or a
/// further chunk may follow too.
static bool hasUnfinishedHeader(StringRef bytes) {
  constexpr size_t kLeastBytes = 64;
  const StringRef rest = bytes.substr(
      size_t{8} + llvm::support::endian::read32le(bytes.data() + 4));
  return bytes.starts_with("RIFF") && rest.trim('\0').size() >= kLeastBytes &&
         !llvm::all_of(rest.ltrim('\0').take_front(3), llvm::isAlnum);
}

Expected<Wav> parseWav(StringRef bytes) {
  if (!isWav(bytes))
    return makeError("this is not a WAV file, whatever its name says; convert "
                     "it to one");
  Expected<Sndfile> library = loadSndfile();
  if (!library)
    return library.takeError();
  SoundBytes source{bytes};
  SF_INFO info{};
  const SoundHandle file = openSound(*library, source, SFM_READ, info);
  if (!file)
    return makeError("the WAV file is damaged, or cut short: {0}",
                     library->explain(nullptr));
  const int64_t promised = countPromisedSamples(*library, file.get(), info);
  if (promised > info.frames)
    return makeError("the WAV file is cut short: its header promises {0} "
                     "samples, but it holds {1}",
                     promised, info.frames);
  if (promised == info.frames && hasUnfinishedHeader(bytes))
    return makeError("the WAV file goes on after the {0} samples that its "
                     "header gives; repair it, as with sox --ignore-length",
                     promised);
  if (info.frames <= 0)
    return makeError("the WAV file's header gives it no samples");
  // No codec packs a sample into less than half a bit.
  if (info.frames > 16 * SoundBytes::getSize(&source) / info.channels)
    return makeError("the WAV file is damaged: it is too small for {0} samples",
                     info.frames);

  const WavFormat format{info.samplerate, info.format};
  const bool isWide =
      format.getIntegerBits() == 32 || getSampleBytes(info.format) == 8;
  HostTensor samples = HostTensor::zeros(
      isWide ? DType::Float64 : DType::Float32, {info.frames, info.channels});
  void *to = samples.bytes.data();
  const sf_count_t count =
      isWide ? library->readDoubles(file.get(), static_cast<double *>(to),
                                    info.frames)
             : library->readFloats(file.get(), static_cast<float *>(to),
                                   info.frames);
  if (count != info.frames)
    return makeError("the WAV file is damaged after {0} of its {1} samples",
                     count, info.frames);
  return Wav{format, std::move(samples)};
}

/// Rounds with the scale that reading uses, so that a sample which passes
/// through a model unchanged keeps its bits. libsndfile wants them at the top.
static std::vector<int> roundSamples(const HostTensor &samples, int bits,
                                     int64_t &clipped) {
  const double limit = std::ldexp(1, bits - 1), top = std::ldexp(1, 32 - bits);
  std::vector<int> integers;
  for (const int64_t at : llvm::seq(samples.getNumElements())) {
    const double value = std::nearbyint(samples.getDouble(at) * limit);
    const double kept =
        std::isnan(value) ? 0 : std::clamp(value, -limit, limit - 1);
    clipped += kept != value;
    integers.push_back(static_cast<int>(kept * top));
  }
  return integers;
}

Expected<int64_t> writeWav(const Wav &wav, raw_ostream &os) {
  Expected<Sndfile> library = loadSndfile();
  if (!library)
    return library.takeError();
  SF_INFO info{};
  info.samplerate = static_cast<int>(wav.format.rate);
  info.channels = static_cast<int>(wav.samples.shape[1]);
  info.format = getSampleBytes(wav.format.code)
                    ? wav.format.code
                    : SF_FORMAT_WAV | SF_FORMAT_PCM_16;
  // The sizes in a plain header have 32 bits, and some bytes go to the header.
  if (wav.samples.getNumElements() * getSampleBytes(info.format) > 0xffff0000)
    info.format = SF_FORMAT_RF64 | (info.format & SF_FORMAT_SUBMASK);
  SoundBytes target;
  SoundHandle file = openSound(*library, target, SFM_WRITE, info);
  if (!file)
    return makeError("{0}", library->explain(nullptr));
  // That chunk holds the time of day, so no two files would be the same.
  library->command(file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);

  const int64_t length = wav.samples.shape[0];
  int64_t clipped = 0, count = 0;
  if (const int bits = wav.format.getIntegerBits()) {
    count = library->writeIntegers(
        file.get(), roundSamples(wav.samples, bits, clipped).data(), length);
  } else {
    std::vector<double> floats;
    for (const int64_t at : llvm::seq(wav.samples.getNumElements()))
      floats.push_back(wav.samples.getDouble(at));
    count = library->writeDoubles(file.get(), floats.data(), length);
  }
  if (count != length)
    return makeError("{0}", library->explain(file.get()));
  file.reset();
  os << target.bytes;
  return clipped;
}

} // namespace rnnc
