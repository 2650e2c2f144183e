#include "tools/rnnc/data/Sound.h"

#include "ir/Spelling.h"
#include "ir/eval/HostArray.h"

#include "llvm/Support/Regex.h"

#include <cmath>

using llvm::Expected;

namespace rnnc {

/// Where nothing else tells, a fixed axis up to this size counts channels, and
/// a longer one counts samples.
constexpr int64_t kMostChannels = 8;
constexpr double kInt16Scale = 32768;
/// An output that is within one part in so many of the input's length is taken
/// to have its rate. Those of 44.1 and 48 kHz are further apart.
constexpr int64_t kSlackShare = 16;

using SoundAxes = SmallVector<unsigned, 4>;

static SoundAxes findAxes(const Port &port,
                          function_ref<bool(const Extent &)> matches) {
  return llvm::filter_to_vector<4>(
      llvm::seq<unsigned>(port.shape.size()),
      [&](unsigned axis) { return matches(port.shape[axis]); });
}

static bool isNamedLike(const Extent &extent, StringRef pattern) {
  return !extent.isStatic() &&
         llvm::Regex(pattern, llvm::Regex::IgnoreCase).match(extent.str());
}

static std::string describeSoundPort(const Port &port) {
  return llvm::formatv("{0} {1}", quote(port.name), formatShape(port.shape));
}

/// There is none in a model that takes one sample a call.
static Expected<std::optional<unsigned>> findSampleAxis(const Port &port,
                                                        int64_t length) {
  if (port.timeAxis)
    return port.timeAxis;
  const SoundAxes named = findAxes(port, [](const Extent &extent) {
    return isNamedLike(extent, "time|sample|len|step|seq|frame|^[tl]$");
  });
  if (named.size() == 1)
    return named[0];
  const SoundAxes fixed = findAxes(port, [](const Extent &extent) {
    return extent.staticOr(0) > kMostChannels;
  });
  for (const unsigned axis : fixed)
    if (port.shape[axis] == length)
      return axis;
  const SoundAxes open = findAxes(port, [](const Extent &extent) {
    return !extent.isStatic() && !isNamedLike(extent, "batch|chan");
  });
  // Samples come last in audio models, but recurrent layers have two layouts.
  if (open.size() > 1 && open.back() + 1 != port.shape.size())
    return makeError("more than one axis of {0} could be time; call one 'time' "
                     "with --shape",
                     describeSoundPort(port));
  if (!open.empty())
    return open.back();
  return fixed.empty() ? std::nullopt : std::optional(fixed.back());
}

static std::string countChannels(int64_t count) {
  return llvm::formatv("{0} channel{1}", count, count == 1 ? "" : "s");
}

/// The shape of one call's tensor. A free axis takes the channels if no fixed
/// one does, so a batch runs each channel by itself.
static Expected<SmallVector<int64_t>>
fitChannels(const Port &port, std::optional<unsigned> time, int64_t channels) {
  SmallVector<int64_t> shape;
  std::optional<unsigned> open;
  for (auto [axis, extent] : llvm::enumerate(port.shape)) {
    shape.push_back(axis == time ? 1 : extent.staticOr(1));
    if (axis != time && !extent.isStatic() &&
        (!open || isNamedLike(extent, "chan|^c$")))
      open = axis;
  }
  if (open && llvm::product_of(shape) == 1)
    shape[*open] = channels;
  const int64_t taken = llvm::product_of(shape);
  if (taken > kMostChannels && taken != channels)
    return makeError("the file has {0}, but {1} takes {2} values at each step, "
                     "so it seems to want features and not samples",
                     countChannels(channels), describeSoundPort(port), taken);
  if (taken != channels)
    return makeError("the file has {0}, but {1} takes {2}",
                     countChannels(channels), describeSoundPort(port), taken);
  return shape;
}

/// The elements of one call's tensor as `[time, channels]`. All axes but that
/// of time count channels.
static HostArray putTimeFirst(HostArray array, std::optional<unsigned> time) {
  if (!time) {
    array.shape.insert(array.shape.begin(), 1);
    array.strides.insert(array.strides.begin(), 0);
    return array;
  }
  for (SmallVector<int64_t> *list : {&array.shape, &array.strides})
    std::rotate(list->begin(), list->begin() + *time,
                list->begin() + *time + 1);
  return array;
}

Expected<std::pair<Sound, HostTensor>> layOutSound(const Wav &wav,
                                                   const Port &port,
                                                   const Interface &interface,
                                                   LastBlock lastBlock) {
  if (!isFloat(port.dtype) && port.dtype != DType::Int16)
    return makeError("{0} is {1}, but samples need floats or int16",
                     quote(port.name), getName(port.dtype));
  const int64_t length = wav.samples.shape[0];
  Expected<std::optional<unsigned>> found = findSampleAxis(port, length);
  if (!found)
    return found.takeError();
  const std::optional<unsigned> time = *found;
  Expected<SmallVector<int64_t>> shape =
      fitChannels(port, time, wav.samples.shape[1]);
  if (!shape)
    return shape.takeError();

  const Extent steps = time ? port.shape[*time] : 1;
  const int64_t block =
      lastBlock == LastBlock::Keep ? length : steps.staticOr(length);
  if (block < 1 || (interface.states.empty() && block != length) ||
      (lastBlock == LastBlock::Drop && block > length))
    return makeError("the file has {0} samples, but {1} takes {2}; --stream or "
                     "--state lets a model take any number",
                     length, describeSoundPort(port), block);
  const int64_t taken = static_cast<int64_t>(
      lastBlock == LastBlock::Pad ? llvm::alignTo(length, block)
                                  : llvm::alignDown(length, block));
  const bool isInBlocks =
      steps.isStatic() && !interface.states.empty() && !port.timeAxis;
  const Sound sound{wav.format, length, wav.samples.shape[1],
                    taken,      steps,  isInBlocks};
  const int64_t calls = isInBlocks ? taken / block : 1;
  if (time)
    (*shape)[*time] = taken / calls;
  shape->insert(shape->begin(), calls);

  HostTensor tensor = HostTensor::zeros(
      isFloat(port.dtype) ? wav.samples.dtype : port.dtype, *shape);
  const int64_t count = wav.samples.getNumElements();
  int64_t next = 0;
  for (const int64_t call : llvm::seq(calls)) {
    const HostArray part = putTimeFirst(HostArray::borrow(tensor)[call], time);
    Cursor cursor(part);
    for (int64_t left = part.getNumElements(); left && next < count; --left) {
      double value = wav.samples.getDouble(next++);
      if (!isFloat(port.dtype))
        value = std::clamp(std::nearbyint(value * kInt16Scale), -kInt16Scale,
                           kInt16Scale - 1);
      tensor.setDouble(cursor.nextOffset(), value);
    }
  }
  if (!sound.isInBlocks)
    tensor.shape.erase(tensor.shape.begin());
  return std::pair(sound, std::move(tensor));
}

bool takesOneChannel(const Wav &wav, const Port &port) {
  const auto time =
      llvm::expectedToOptional(findSampleAxis(port, wav.samples.shape[0]));
  return time && llvm::all_of(llvm::seq<unsigned>(port.shape.size()),
                              [&](unsigned axis) {
                                return axis == *time || port.shape[axis] == 1;
                              });
}

Expected<std::pair<Sound, HostTensor>>
layOutChannels(const Wav &wav, const Port &port, const Interface &interface,
               LastBlock lastBlock) {
  const int64_t channels = wav.samples.shape[1];
  std::pair<Sound, HostTensor> all;
  for (const int64_t channel : llvm::seq(channels)) {
    HostArray column = HostArray::borrow(wav.samples);
    column.offset += channel * column.strides[1];
    column.shape[1] = 1;
    auto one = layOutSound({wav.format, column.copy(wav.samples.dtype)}, port,
                           interface, lastBlock);
    if (!one)
      return one;
    if (channel == 0)
      all = std::move(*one);
    else
      llvm::append_range(all.second.bytes, one->second.bytes);
  }
  all.second.shape.insert(all.second.shape.begin(), channels);
  return all;
}

void appendChannels(Wav &wav, const Wav &more) {
  const int64_t length = wav.samples.shape[0];
  HostTensor joined{wav.samples.dtype,
                    {length, wav.samples.shape[1] + more.samples.shape[1]},
                    {}};
  for (const int64_t step : llvm::seq(length))
    for (const HostTensor *part :
         {&std::as_const(wav.samples), &more.samples}) {
      const int64_t bytes = part->shape[1] * getBytes(part->dtype);
      llvm::append_range(joined.bytes,
                         ArrayRef(part->bytes).slice(step * bytes, bytes));
    }
  wav.samples = std::move(joined);
}

/// Whether an output's axis grows by one with each sample of the input. It may
/// be a little shorter or longer, as when it holds only whole frames.
static bool followsSamples(const Extent &extent, const Sound &input) {
  if (const std::optional<int64_t> steps = input.steps.tryStatic())
    return extent.isStatic() &&
           std::abs(extent.getStatic() - *steps) <=
               (input.isInBlocks ? 0 : *steps / kSlackShare);
  constexpr int64_t kLong = 1 << 28;
  const int64_t size =
      extent
          .substitute([&](StringRef symbol) {
            return Extent(input.steps.mentions(symbol) ? kLong : 1);
          })
          .staticOr(0);
  return std::abs(size - kLong) < kLong / 1000;
}

/// The same for the joined frames of a stream. The shape of a fixed chunk does
/// not tell, since it has room for whole strides and for what is flushed.
static bool followsStream(const Port &output, const HostTensor &frames,
                          const Sound &input, const Interface &interface) {
  if (!input.steps.isStatic())
    return followsSamples(output.shape[*output.timeAxis], input);
  return std::abs(frames.shape[*output.timeAxis] - input.taken) <=
         input.taken / kSlackShare +
             (interface.flushes() ? interface.lag->latency : 0);
}

std::optional<Wav> gatherSound(const Sound &input, const Port &output,
                               const Interface &interface,
                               ArrayRef<HostTensor> results) {
  if (!isFloat(output.dtype) && output.dtype != DType::Int16)
    return std::nullopt;
  const HostTensor &tensor = results[output.index];
  std::optional<unsigned> time = output.timeAxis;
  if (llvm::any_of(interface.inputs,
                   [](const Port &port) { return port.timeAxis; })) {
    if (!time || input.isInBlocks ||
        !followsStream(output, tensor, input, interface))
      return std::nullopt;
  } else if (input.steps != 1) {
    const SoundAxes axes = findAxes(output, [&](const Extent &extent) {
      return followsSamples(extent, input);
    });
    if (axes.size() != 1)
      return std::nullopt;
    time = axes[0];
  }

  const bool hasCalls = tensor.shape.size() > output.shape.size();
  SmallVector<int64_t> others(ArrayRef(tensor.shape).drop_front(hasCalls));
  if (time)
    others.erase(others.begin() + *time);
  const int64_t channels = llvm::product_of(others);
  if (channels < 1 || channels > std::max(kMostChannels, input.channels))
    return std::nullopt;

  Wav wav{input.format,
          HostTensor::zeros(output.dtype == DType::Float64 ? DType::Float64
                                                           : DType::Float32,
                            {input.length, channels})};
  const double scale = isFloat(output.dtype) ? 1 : 1 / kInt16Scale;
  const HostArray all = HostArray::borrow(tensor);
  const Port *used = interface.findLength(output);
  int64_t next = 0;
  for (const int64_t call : llvm::seq(hasCalls ? tensor.shape[0] : 1)) {
    HostArray part = putTimeFirst(hasCalls ? all[call] : all, time);
    if (used)
      part.shape[0] =
          std::min(part.shape[0], results[used->index].getInt(call));
    Cursor cursor(part);
    for (int64_t left = part.getNumElements();
         left && next < input.length * channels; --left)
      wav.samples.setDouble(next++,
                            tensor.getDouble(cursor.nextOffset()) * scale);
  }
  return wav;
}

void dropSilentEnd(HostTensor &recorded, ArrayRef<int64_t> shape) {
  if (recorded.shape.size() != shape.size() ||
      !llvm::equal(recorded.shape, shape, std::greater_equal()))
    return;
  auto countSound = [](const HostArray &array) {
    return llvm::count_if(array.getReals(), [](double x) { return x != 0; });
  };
  const HostArray whole = HostArray::borrow(recorded);
  HostArray kept = whole;
  kept.shape.assign(shape.begin(), shape.end());
  if (isFloat(recorded.dtype) && countSound(kept) == countSound(whole))
    recorded = kept.copy(recorded.dtype);
}

} // namespace rnnc
