#include "tools/rnnc/data/UserData.h"

#include "ir/dialect/Constant.h"
#include "tools/rnnc/AxisNames.h"
#include "tools/rnnc/data/Collector.h"

namespace rnnc {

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

Error UserData::checkFlagsWithout(StringRef source) const {
  if (areIndependent)
    return usageError("--independent describes data, so it needs " + source);
  return checkColumnsWereUsed();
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
  if (Error error = Examples::find(model, inputs.tensors,
                                   {areIndependent, /*haveOutputs=*/false,
                                    inputs.channels})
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

DataSet takePart(const Examples &examples, const SomeTensors &arguments,
                 int64_t part) {
  DataSet set{"", examples.takeArguments(arguments, part)};
  set.part = examples.namePart(part);
  set.seedOffset = Examples::getSeedOffset(part);
  set.filling = examples.getFilling(part);
  return set;
}

SomeTensors toSome(Tensors tensors) {
  return {std::make_move_iterator(tensors.begin()),
          std::make_move_iterator(tensors.end())};
}

/// What `NAME_reset` stores.
static HostTensor getResetValue(const State &state) {
  HostTensor value =
      HostTensor::zeros(state.input.dtype, *tryStatic(state.input.shape));
  if (state.initial) {
    // A splat stores one element.
    const ArrayRef<char> stored = getRawData(state.initial);
    for (auto [at, byte] : llvm::enumerate(value.bytes))
      byte = stored[at % stored.size()];
  }
  return value;
}

static Tensors addStates(SomeTensors given, const Interface &interface,
                         ArrayRef<HostTensor> initial) {
  given.resize(interface.inputs.size() + interface.states.size());
  for (auto [state, value] : llvm::zip(interface.states, initial))
    if (!given[state.input.index])
      given[state.input.index] = value;
  Tensors arguments;
  for (std::optional<HostTensor> &tensor : given)
    arguments.push_back(std::move(*tensor));
  return arguments;
}

Tensors completeArguments(SomeTensors given, const Executable &executable) {
  return addStates(std::move(given), executable.getModel().interface,
                   executable.getInitialState());
}

Tensors completeArguments(SomeTensors given, const Interface &interface) {
  return addStates(std::move(given), interface,
                   llvm::map_to_vector<0>(interface.states, getResetValue));
}

} // namespace rnnc
