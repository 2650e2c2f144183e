// The part of `UserData` that reads the sets of `verify --data`.

#include "tools/rnnc/data/Collector.h"
#include "tools/rnnc/data/GivenInputs.h"

#include "llvm/Support/FileSystem.h"

namespace fs = llvm::sys::fs;

namespace rnnc {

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

Error UserData::addParts(const std::string &name, Collector &inputs,
                         Collector &outputs, std::vector<DataSet> &sets) const {
  const func::FuncOp compiled = inputs.compiled;
  DataSet whole{name, std::move(inputs.tensors), std::move(outputs.tensors),
                outputs.soundStep, inputs.isCutShort};
  const bool haveOutputs = llvm::any_of(
      whole.results, [](const auto &result) { return result.has_value(); });
  std::optional<Examples> set;
  if (Error error =
          Examples::find(compiled, whole.arguments,
                         {areIndependent, haveOutputs, inputs.channels})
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
  for (const int64_t index : llvm::seq(set->countParts())) {
    DataSet &part = sets.emplace_back(takePart(*set, whole.arguments, index));
    part.name = name + ", " + set->describe();
    part.results.resize(whole.results.size());
    part.soundStep = whole.soundStep;
    part.isCutShort = whole.isCutShort;
    for (const Port &port : outputs.ports)
      if (const std::optional<HostTensor> &all = whole.results[port.index])
        if (Error error = set->takeResult(*all, port, index)
                              .moveInto(part.results[port.index]))
          return error;
  }
  return Error::success();
}

Expected<std::vector<DataSet>>
UserData::readSets(ArrayRef<std::string> flags, func::FuncOp model,
                   func::FuncOp compiled, ArrayRef<std::string> inputOrder) {
  const bool isByName = namesTensors(flags);
  Expected<NumberedPaths> places =
      isByName ? NumberedPaths{{0, llvm::join(flags, " ")}}
               : listDataSets(flags[0]);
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
    const Port *missing = inputs.findMissingInput();
    const std::string remedy =
        !missing ? "; or choose each array, as in --data NAME=FILE:ARRAY"
        : inputs.interface.inputs.size() == 1
            ? ("; choose the input's array with --data " + place + ":ARRAY")
                  .str()
            : "; choose each input's array with --data IN=FILE:ARRAY";
    SmallVector<StringRef> known = outputs.getNames();
    llvm::append_range(known, inputOrder);
    for (const StringRef name : unused)
      if (!llvm::is_contained(known, name))
        return refusal(place, "the model has no tensor '" + name + "'",
                       suggestName(name, "tensors", known) + remedy);
    return Error::success();
  };

  auto readFlags = [&](Collector &inputs, Collector &outputs) -> Error {
    // The inputs come first, since they decide whether channels are split.
    for (Collector *side : {&inputs, &outputs}) {
      outputs.splitsChannels = !inputs.channels.empty();
      for (const StringRef flag : flags) {
        const bool isOutput = !inputs.split(flag).first &&
                              (outputs.split(flag).first ||
                               outputs.find(splitArrayName(flag).second));
        if (isOutput == (side == &outputs))
          if (Error error = side->takeFlag(flag))
            return error;
      }
    }
    return Error::success();
  };

  std::vector<DataSet> sets;
  for (const std::string &place : llvm::make_second_range(*places)) {
    Collector inputs(*this, model, /*isInput=*/true);
    Collector outputs(*this, model, /*isInput=*/false);
    inputs.compiled = outputs.compiled = compiled;
    const auto outputOrder = llvm::map_to_vector(
        outputs.ports, [](const Port &port) { return port.name; });
    if (isByName) {
      if (Error error = readFlags(inputs, outputs))
        return error;
    } else if (fs::is_regular_file(place)) {
      if (Error error = readArchive(place, inputs, outputs))
        return error;
    } else {
      if (Error error = inputs.takeNumbered(place, inputOrder))
        return error;
      outputs.splitsChannels = !inputs.channels.empty();
      if (Error error = outputs.takeNumbered(place, outputOrder))
        return error;
    }
    if (const Port *port = inputs.findMissingInput())
      return refusal(place, "no file holds input '" + port->name + "'",
                     isByName ? "add --data " + port->cName + "=FILE" : layout);
    if (Error error = addParts(place, inputs, outputs, sets))
      return refusal(place, std::move(error));
  }
  if (Error error = checkColumnsWereUsed())
    return error;
  return sets;
}

} // namespace rnnc
