#include "tools/rnnc/data/UserData.h"

#include "ir/dialect/Repeats.h"
#include "tools/rnnc/AxisNames.h"
#include "tools/rnnc/data/GivenInputs.h"
#include "tools/rnnc/data/TensorFile.h"

#include "llvm/Support/FileSystem.h"

#include <cmath>

namespace fs = llvm::sys::fs;

namespace rnnc {

/// Gathers the tensors of one side of a model: its arguments, or its results.
class UserData::Collector {
public:
  Collector(UserData &data, func::FuncOp model, bool isInput)
      : interface(Interface::read(model)),
        ports(isInput ? getArgumentPorts(interface)
                      : getResultPorts(interface)),
        tensors(ports.size()), kind(isInput ? "input" : "output"), data(data),
        model(model) {}

  /// Goes by the name in the model, and then by that in C.
  const Port *find(StringRef name) const;
  /// Splits `IN=TEXT`, either side of which may hold a further `=`.
  std::pair<const Port *, StringRef> split(StringRef flag) const;
  SmallVector<StringRef> getNames() const;
  const Port *findMissingInput() const;

  Error take(const TensorFile &file, size_t index, const Port &port);
  /// Takes the arrays that are named as ports, and erases those from `unused`.
  Error takeByName(const TensorFile &file, SmallVector<StringRef> &unused);
  Error takeFlag(StringRef flag);
  Error takeNumbered(StringRef folder, ArrayRef<std::string> order);
  /// Fails if an array that was not used would fit a state that is not given.
  Error checkStatesWereNotMisnamed() const;

  const Interface interface;
  const SmallVector<Port, 0> ports;
  SomeTensors tensors;
  /// Set for the sets that `verify` reads; see `readSets`.
  func::FuncOp compiled;
  std::optional<double> soundStep;
  bool isCutShort = false;

private:
  Expected<HostTensor> readSound(const TensorFile &file, Port port);
  Error takeUnnamed(StringRef path);
  std::vector<std::string> findColumns(const Port &port);

  /// The archives that have arrays which no input took, with their names.
  std::vector<std::pair<TensorFile, llvm::StringSet<>>> leftovers;
  const StringRef kind;
  UserData &data;
  func::FuncOp model;
};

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
  auto result = layOutSound(wav, port, taker, lastBlock);
  if (!result)
    return refusal(file.path, result.takeError());
  auto &[sound, tensor] = *result;
  std::string summary =
      llvm::formatv("Read {0} as '{1}' {2}: {3} samples of {4} at {5} Hz",
                    file.path, port.name, formatShape(toShape(tensor.shape)),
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

//===----------------------------------------------------------------------===//
// --input
//===----------------------------------------------------------------------===//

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
    return usageError("--input " + path + " does not say which input it is",
                      "write IN=FILE; the inputs are " + listNames(getNames()));
  return refusal(path,
                 "its arrays are " + listNames(unused) +
                     ", but the inputs are " + listNames(getNames()),
                 "name them in numpy.savez, or write --input IN=FILE:ARRAY");
}

Error UserData::Collector::takeFlag(StringRef flag) {
  auto [port, path] = split(flag);
  if (!port && flag.contains('=') && !fs::exists(flag))
    return usageError("--input " + flag + " names no input of the model",
                      suggestName(flag.split('=').first, "inputs", getNames()));
  if (!port)
    return takeUnnamed(path);
  if (tensors[port->index])
    return usageError("input '" + port->name + "' is given twice");

  StringRef array;
  if (const size_t at = path.rfind_insensitive(".npz:");
      at != StringRef::npos && !fs::exists(path))
    std::tie(path, array) =
        std::pair(path.take_front(at + 4), path.substr(at + 5));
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
                 "choose one with --input IN=FILE:ARRAY");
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

Expected<SomeTensors> UserData::readAllInputs(ArrayRef<std::string> flags,
                                              func::FuncOp model) {
  Collector inputs(*this, model, /*isInput=*/true);
  for (StringRef flag : flags)
    if (Error error = inputs.takeFlag(flag))
      return error;
  if (const Port *port = inputs.findMissingInput())
    return usageError(
        "input '" + port->name + "' is not given",
        llvm::formatv("add --input {0}=FILE, with {1} {2}", port->cName,
                      getName(port->dtype),
                      formatNamedShape(port->shape, inputs.interface)));
  if (Error error = inputs.checkStatesWereNotMisnamed())
    return error;
  if (Error error = checkColumnsWereUsed())
    return error;
  if (Error error = Examples::find(model, inputs.tensors, areIndependent)
                        .moveInto(examples))
    return refusal(paths.back(), std::move(error));
  return std::move(inputs.tensors);
}

Expected<SomeTensors> UserData::readInputs(ArrayRef<std::string> flags,
                                           func::FuncOp model) {
  Expected<SomeTensors> all = readAllInputs(flags, model);
  if (!all || !examples)
    return all;
  llvm::errs() << "Taking " << examples->namePart(0) << " of "
               << examples->getCount() << '\n';
  return examples->takeArguments(*all, 0);
}

//===----------------------------------------------------------------------===//
// --data
//===----------------------------------------------------------------------===//

Error UserData::Collector::takeNumbered(StringRef folder,
                                        ArrayRef<std::string> order) {
  auto paths = listNumbered(folder, kind.str() + "_");
  if (!paths)
    return paths.takeError();
  for (const auto &[number, path] : *paths) {
    Expected<TensorFile> file = TensorFile::open(path);
    if (!file)
      return file.takeError();
    if (file->getNames().size() > 1 || paths->count(number) > 1)
      return refusal(
          path, "more than one tensor is " + kind + " number " + Twine(number),
          "keep one file for it, with one array");
    std::string name = file->isArchive() ? "" : file->getNames()[0];
    if (name.empty() && number < order.size())
      name = order[number];
    if (!llvm::is_contained(order, name))
      return refusal(path,
                     "the model has no " + kind + " " +
                         (name.empty() ? "number " + std::to_string(number)
                                       : "'" + name + "'"),
                     "it has " + listNames(getNames()));
    const Port *port = find(name);
    if (!port || port->name != name)
      continue;
    // An output that is listed twice has a file for each time.
    if (llvm::count(order, name) > 1)
      tensors[port->index].reset();
    if (Error error = take(*file, 0, *port))
      return error;
  }
  return Error::success();
}

Error UserData::addParts(DataSet whole, ArrayRef<Port> results,
                         func::FuncOp compiled,
                         std::vector<DataSet> &sets) const {
  std::optional<Examples> set;
  if (Error error = Examples::find(compiled, whole.arguments, areIndependent)
                        .moveInto(set))
    return error;
  if (!set) {
    const Interface interface = Interface::read(compiled);
    if (!sound && !interface.states.empty() &&
        llvm::any_of(interface.inputs, [&](const Port &port) {
          return whole.arguments[port.index]->shape.size() > port.shape.size();
        }))
      llvm::errs() << "Taking " << toPrintable(whole.name)
                   << " as a series of calls that hand the state on; for "
                      "separate examples, add --independent\n";
    sets.push_back(std::move(whole));
    return Error::success();
  }
  const std::string name = whole.name + ", " + set->describe();
  for (const int64_t index : llvm::seq(set->countParts())) {
    DataSet &part = sets.emplace_back(
        DataSet{name, set->takeArguments(whole.arguments, index),
                SomeTensors(results.size()), whole.soundStep, whole.isCutShort,
                set->namePart(index)});
    for (const Port &port : results)
      if (const std::optional<HostTensor> &all = whole.results[port.index])
        if (Error error = set->takeResult(*all, port, index)
                              .moveInto(part.results[port.index]))
          return error;
  }
  return Error::success();
}

Expected<std::vector<DataSet>>
UserData::readSets(StringRef path, func::FuncOp model, func::FuncOp compiled,
                   ArrayRef<std::string> inputOrder) {
  Expected<NumberedPaths> places = listDataSets(path);
  if (!places)
    return places.takeError();

  const char *layout =
      "a data set is a folder of input_0.npy, input_1.npy... and "
      "output_0.npy... (or .pb, .csv or .wav), or an .npz with the model's "
      "names";
  auto readArchive = [&](StringRef place, Collector &inputs,
                         Collector &outputs) -> Error {
    Expected<TensorFile> file = TensorFile::open(place);
    if (!file)
      return file.takeError();
    if (!file->isArchive() && inputs.interface.inputs.size() == 1)
      return inputs.take(*file, 0, inputs.interface.inputs[0]);
    if (!file->isArchive())
      return refusal(place, "this is one tensor, not a data set", layout);
    SmallVector<StringRef> unused(file->getNames());
    for (Collector *side : {&inputs, &outputs})
      if (Error error = side->takeByName(*file, unused))
        return error;
    // An output under a wrong name would otherwise go unchecked.
    SmallVector<StringRef> known = outputs.getNames();
    llvm::append_range(known, inputOrder);
    for (const StringRef name : unused)
      if (!llvm::is_contained(known, name))
        return refusal(place, "the model has no tensor '" + name + "'",
                       suggestName(name, "tensors", known));
    return Error::success();
  };

  std::vector<DataSet> sets;
  for (const std::string &place : llvm::make_second_range(*places)) {
    Collector inputs(*this, model, /*isInput=*/true);
    Collector outputs(*this, model, /*isInput=*/false);
    inputs.compiled = outputs.compiled = compiled;
    const auto outputOrder = llvm::map_to_vector(
        outputs.ports, [](const Port &port) { return port.name; });
    if (fs::is_regular_file(place)) {
      if (Error error = readArchive(place, inputs, outputs))
        return error;
    } else {
      if (Error error = inputs.takeNumbered(place, inputOrder))
        return error;
      if (Error error = outputs.takeNumbered(place, outputOrder))
        return error;
    }
    if (const Port *port = inputs.findMissingInput())
      return refusal(place, "no file holds input '" + port->name + "'", layout);
    if (Error error = addParts({place, std::move(inputs.tensors),
                                std::move(outputs.tensors), outputs.soundStep,
                                inputs.isCutShort},
                               outputs.ports, compiled, sets))
      return refusal(place, std::move(error));
  }
  if (Error error = checkColumnsWereUsed())
    return error;
  return sets;
}

UserData::UserData(CommandLine &line)
    : columns(line.flag("columns IN=C[,C...]",
                        "The columns of IN's CSV file to take, by name or\n"
                        "from 1, as in x=ax,ay,az or x=2-4")),
      areIndependent(
          line.flag("independent",
                    "The first axis of the data counts examples, and each\n"
                    "starts from the initial state")) {}

Error UserData::checkColumnsWereUsed() const {
  for (const std::string &flag : columns)
    if (!usedColumns.contains(flag))
      return usageError("--columns " + flag +
                            " names no tensor that a CSV file gives",
                        "write IN=C,C..., with IN as for --input");
  return Error::success();
}

SomeTensors toSome(Tensors tensors) {
  return {std::make_move_iterator(tensors.begin()),
          std::make_move_iterator(tensors.end())};
}

Tensors completeArguments(SomeTensors given, const Executable &executable) {
  const Interface &interface = executable.getModel().interface;
  given.resize(interface.inputs.size() + interface.states.size());
  for (auto [state, initial] :
       llvm::zip(interface.states, executable.getInitialState()))
    if (!given[state.input.index])
      given[state.input.index] = initial;
  Tensors arguments;
  for (std::optional<HostTensor> &tensor : given)
    arguments.push_back(std::move(*tensor));
  return arguments;
}

} // namespace rnnc
