#include "tools/rnnc/data/Collector.h"

#include "ir/dialect/Repeats.h"
#include "tools/rnnc/AxisNames.h"
#include "tools/rnnc/data/GivenInputs.h"

#include "llvm/Support/FileSystem.h"

#include <cmath>

namespace fs = llvm::sys::fs;

namespace rnnc {

const Port *UserData::Collector::find(StringRef name) const {
  for (auto member : {&Port::name, &Port::cName})
    for (const Port &port : ports)
      if (port.*member == name && !name.empty())
        return &port;
  return nullptr;
}

std::pair<const Port *, StringRef>
UserData::Collector::split(StringRef flag) const {
  for (size_t at = flag.find('='); at != StringRef::npos;
       at = flag.find('=', at + 1))
    if (const Port *port = find(flag.take_front(at)))
      return {port, flag.substr(at + 1)};
  return {nullptr, flag};
}

SmallVector<StringRef> UserData::Collector::getNames() const {
  SmallVector<StringRef> names;
  for (const Port &port : ports)
    if (!port.name.empty())
      names.push_back(port.name);
  return names;
}

const Port *UserData::Collector::findMissingInput() const {
  for (const Port &port : interface.inputs)
    if (!tensors[port.index])
      return &port;
  return nullptr;
}

std::vector<std::string> UserData::Collector::findColumns(const Port &port) {
  std::vector<std::string> names;
  for (const std::string &flag : data.columns) {
    auto [named, list] = split(flag);
    if (named ? named != &port : kind != "input" || interface.inputs.size() > 1)
      continue;
    data.usedColumns.insert(flag);
    for (StringRef name : llvm::split(list, ','))
      names.push_back(name.trim().str());
  }
  return names;
}

Expected<HostTensor> UserData::Collector::readSound(const TensorFile &file,
                                                    Port port) {
  const Wav &wav = *file.getWav();
  const int64_t rate = wav.format.rate;
  if (interface.sampleRate && rate != interface.sampleRate)
    return refusal(file.path,
                   llvm::formatv("the sample rate is {0} Hz, but the model is "
                                 "for {1} Hz",
                                 rate, interface.sampleRate),
                   llvm::formatv("resample it, as with sox IN.wav -r {0} "
                                 "OUT.wav",
                                 interface.sampleRate));
  if (kind == "input" && data.sound && !compiled &&
      rate != data.sound->format.rate)
    return refusal(
        file.path,
        llvm::formatv("the sample rate is {0} Hz, but that of {1} is {2} Hz",
                      rate, data.soundPath, data.sound->format.rate));

  // A stream knows its time axis, and takes more than the model was made for.
  const Interface taker = compiled ? Interface::read(compiled) : interface;
  for (const Port &own : kind == "input" ? taker.inputs : taker.outputs)
    if (own.name == port.name)
      port = own;
  // What follows a recording's end is unknown, so there is no padding for it.
  LastBlock lastBlock = compiled ? LastBlock::Drop : LastBlock::Pad;
  // A stream with a fixed delay is given zeros after the end in any case.
  if (port.timeAxis && (kind != "input" || (taker.lag && !taker.flushes())))
    lastBlock = LastBlock::Keep;
  const int64_t count = wav.samples.shape[1];
  const bool splits = splitsChannels && count > 1 && takesOneChannel(wav, port);
  auto result = splits ? layOutChannels(wav, port, taker, lastBlock)
                       : layOutSound(wav, port, taker, lastBlock);
  if (!result)
    return refusal(file.path, result.takeError());
  auto &[sound, tensor] = *result;
  if (splits)
    channels.push_back(port.index);
  std::string summary = llvm::formatv(
      "Read {0} as {1}'{2}' {3}: {4} samples of {5} at {6} Hz", file.path,
      splits ? std::to_string(count) + " channels of " : "", port.name,
      formatShape(toShape(ArrayRef(tensor.shape).drop_front(splits))),
      sound.length, wav.format.describeSamples(), rate);
  isCutShort |= port.timeAxis && sound.taken < sound.length;
  if (sound.taken != sound.length)
    summary += compiled ? ", less the last block, which is not full"
                        : ", and zeros to fill the last block";
  llvm::errs() << toPrintable(summary) << '\n';

  const int bits = wav.format.getIntegerBits();
  soundStep = std::max(soundStep.value_or(0), bits ? std::ldexp(2, -bits) : 0);
  if (!data.sound)
    std::tie(data.sound, data.soundPath) = std::pair(sound, file.path);
  return std::move(tensor);
}

Error UserData::Collector::take(const TensorFile &file, size_t index,
                                const Port &port) {
  if (tensors[port.index])
    return refusal(file.path, kind + " '" + port.name + "' is given twice");
  data.paths.push_back(file.path);
  // A table fills an axis that may be repeated with the extent at which it is
  // not.
  Port usual = port;
  for (RequireOp op : model.getOps<RequireOp>())
    if (auto value = op->getAttrOfType<IntegerAttr>(kDefaultExtentAttr))
      for (Extent &extent : usual.shape)
        extent = extent.substitute(op.getRhs().str(), value.getInt());
  usual.shape = nameAxes(usual.shape, interface);
  Expected<HostTensor> tensor =
      file.getWav() ? readSound(file, port)
                    : file.read(index, usual,
                                file.isTable() ? findColumns(ports[port.index])
                                               : std::vector<std::string>(),
                                /*allowsCalls=*/true);
  if (!tensor)
    return tensor.takeError();
  // The windows of a table take the place of a batch of one.
  if (SmallVector<int64_t> &shape = tensor->shape;
      file.isTable() && interface.states.empty() && !port.shape.empty() &&
      port.shape[0] == 1 && shape.size() > port.shape.size())
    shape.erase(shape.begin() + 1);
  if (kind == "input")
    return refusal(file.path, convertForInput(std::move(*tensor), port)
                                  .moveInto(tensors[port.index]));
  // A model may list one tensor as several of its outputs.
  for (const Port &other : ports)
    if (other.name == port.name)
      tensors[other.index] = *tensor;
  return Error::success();
}

Error UserData::Collector::takeByName(const TensorFile &file,
                                      SmallVector<StringRef> &unused) {
  for (auto [index, name] : llvm::enumerate(file.getNames())) {
    const Port *port = find(name);
    if (!port)
      continue;
    if (Error error = take(file, index, *port))
      return error;
    llvm::erase(unused, name);
  }
  return Error::success();
}

/// Takes `--input FILE`, which leaves it to the file to say what it holds.
Error UserData::Collector::takeUnnamed(StringRef path) {
  Expected<TensorFile> file = TensorFile::open(path);
  if (!file)
    return file.takeError();
  ArrayRef<std::string> names = file->getNames();
  SmallVector<StringRef> unused(names.begin(), names.end());
  if (Error error = takeByName(*file, unused))
    return error;
  if (unused.size() < names.size()) {
    if (unused.empty())
      return Error::success();
    warn(path, "the model has no use for " + listNames(unused));
    llvm::StringSet<> left(llvm::from_range, unused);
    // An archive that was recorded for `verify` has the outputs too.
    for (const Port &port : getResultPorts(interface))
      for (const StringRef name : {port.name, port.cName})
        left.erase(name);
    leftovers.emplace_back(std::move(*file), std::move(left));
    return Error::success();
  }
  if (names.size() == 1 && interface.inputs.size() == 1)
    return take(*file, 0, interface.inputs[0]);
  if (!file->isArchive())
    return usageError(getFlagName() + " " + path +
                          " does not say which input it is",
                      "write IN=FILE; the inputs are " + listNames(getNames()));
  return refusal(path,
                 "its arrays are " + listNames(unused) +
                     ", but the inputs are " + listNames(getNames()),
                 "name them in numpy.savez, or write " + getFlagName() +
                     (interface.inputs.size() == 1 ? " " : " IN=") + path +
                     ":ARRAY");
}

Error UserData::Collector::takeFlag(StringRef flag) {
  auto [port, source] = split(flag);
  const auto [path, array] = splitArrayName(source);
  if (!port && path.contains('=') && !fs::exists(path)) {
    SmallVector<StringRef> names = getNames();
    if (compiled)
      for (const Port &output : interface.outputs)
        names.push_back(output.name);
    return usageError(getFlagName() + " " + flag + " names no " +
                          (compiled ? "tensor" : "input") + " of the model",
                      suggestName(flag.split('=').first,
                                  compiled ? "tensors" : "inputs", names));
  }
  if (!port && array.empty())
    return takeUnnamed(path);
  if (!port)
    port = find(array);
  if (!port && interface.inputs.size() != 1)
    return usageError(
        getFlagName() + " " + flag + " does not say which input it is",
        "write IN=FILE:ARRAY; the inputs are " + listNames(getNames()));
  if (!port)
    port = &interface.inputs[0];
  if (tensors[port->index])
    return usageError(kind + " '" + port->name + "' is given twice",
                      compiled ? "an output is given as --data OUT=FILE:ARRAY"
                               : "");

  Expected<TensorFile> file = TensorFile::open(path);
  if (!file)
    return file.takeError();
  const SmallVector<StringRef> names(file->getNames());
  if (array.empty() && names.size() == 1)
    return take(*file, 0, *port);
  for (auto [index, name] : llvm::enumerate(names))
    if (array.empty() ? find(name) == port : name == array)
      return take(*file, index, *port);
  const StringRef wanted = array.empty() ? port->name : array;
  return refusal(path,
                 "no array is named '" + wanted + "'; " +
                     suggestName(wanted, "arrays", names),
                 "choose one with " + getFlagName() + " IN=FILE:ARRAY");
}

Error UserData::Collector::checkStatesWereNotMisnamed() const {
  for (const State &state : interface.states) {
    const Port &port = state.input;
    for (const auto &[file, unused] : leftovers) {
      for (auto [index, name] : llvm::enumerate(file.getNames())) {
        if (tensors[port.index] || !unused.contains(name))
          continue;
        const std::optional<HostTensor> array = llvm::expectedToOptional(
            file.read(index, port, {}, /*allowsCalls=*/false));
        if (array && toShape(array->shape) == port.shape)
          return refusal(file.path,
                         "the array '" + name +
                             "' has the shape of the state '" + port.name +
                             "', which is not given",
                         "name it as the state, or give each input as --input "
                         "IN=FILE:ARRAY");
      }
    }
  }
  return Error::success();
}

} // namespace rnnc
