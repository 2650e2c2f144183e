#include "tools/rnnc/CallFlags.h"

#include "tools/rnnc/RandomInputs.h"
#include "tools/rnnc/data/GivenInputs.h"

namespace rnnc {

CallFlags::CallFlags(CommandLine &line)
    : at(line.flag("at NAME=N",
                   "The extent of a run-time axis; by default 32, or 1 for a\n"
                   "batch")),
      inputs(line.flag("input IN=FILE", kInputHelp)), data(line),
      seconds(
          line.flag("seconds S", "How long to take times for; by default 1"),
          cl::init(1)) {}

Error CallFlags::check() {
  if (!(seconds >= 0 && seconds <= 3600))
    return usageError("--seconds needs a number from 0 to 3600");
  if (!at.empty() && !inputs.empty())
    return usageError("--input decides the extents, so --at cannot");
  return inputs.empty() ? data.checkFlagsWithout("--input") : Error::success();
}

Error CallFlags::import(Loader &loader) const {
  loader.importOptions.givenInputs = findGivenInputs(inputs);
  return loader.import();
}

static Expected<SomeTensors> makeRandomArguments(const Loader &loader,
                                                 ArrayRef<std::string> flags) {
  const Interface interface = Interface::read(loader.getFunction());
  SmallVector<int64_t> wanted;
  for (const Dim &dim : interface.dims)
    wanted.push_back(StringRef(dim.name).contains_insensitive("batch") ? 1
                                                                       : 32);

  SmallVector<size_t> given;
  for (StringRef flag : flags) {
    const StringRef name = flag.rsplit('=').first;
    const Dim *dim = llvm::find_if(interface.dims, [&](const Dim &d) {
      return d.name == name || d.cName == name;
    });
    if (dim == interface.dims.end())
      return usageError(
          "--at " + flag + ": no axis '" + name + "' is chosen at run time",
          suggestName(name, "free axes",
                      llvm::map_to_vector(interface.dims, [](const Dim &d) {
                        return StringRef(d.name);
                      })));
    given.push_back(dim - interface.dims.begin());
    int64_t &value = wanted[given.back()];
    if (flag.rsplit('=').second.getAsInteger(10, value) || value < dim->min ||
        value > dim->max)
      return usageError(
          llvm::formatv("--at {0}: expected NAME=N, with N from {1} to {2}",
                        flag, dim->min, dim->max));
  }

  RandomInputs random(loader.getFunction(), /*seed=*/0);
  SmallVector<int64_t> extents = random.chooseExtents(wanted);
  for (const size_t index : given)
    extents[index] = wanted[index];
  Expected<Tensors> arguments = random.generate(extents);
  if (!arguments)
    return refusal(loader.path, arguments.takeError());
  return toSome(std::move(*arguments));
}

Expected<SomeTensors> CallFlags::makeArguments(const Loader &loader) {
  return areRandom() ? makeRandomArguments(loader, at)
                     : data.readInputs(inputs, loader.getFunction());
}

Error CallFlags::refuse(StringRef path, Error cause) const {
  return refusal(path, toString(std::move(cause)),
                 areRandom() ? "the inputs were random; see --input" : "");
}

} // namespace rnnc
