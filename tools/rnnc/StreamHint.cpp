#include "tools/rnnc/StreamHint.h"

#include "passes/stream/Advice.h"
#include "passes/stream/TimeAxes.h"

namespace rnnc {

/// The streamed inputs, with their axes.
using TimeGuess = SmallVector<std::pair<const Port *, unsigned>>;

/// Guesses which axis of which input is time, the likeliest first. That is a
/// free axis along which a layer moves, or else a fixed one of a recurrence, or
/// the only free axis that is no batch, or the one axis of the convolutions.
static TimeGuess guessTimeAxes(func::FuncOp model, const Interface &interface,
                               ArrayRef<const Port *> inputs) {
  TimeGuess recurrent, sliding, free, freeSliding;
  for (const Port *port : inputs) {
    const AxisTrace trace(model, *port);
    const AxisTrace::Axes axes = trace.getTimeAxes();
    for (const unsigned axis : axes)
      if (!trace.recurrences.empty())
        (port->shape[axis].isStatic() ? recurrent : free)
            .emplace_back(port, axis);
      else if (axes.size() == 1)
        sliding.emplace_back(port, axis);
    for (auto [axis, extent] : llvm::enumerate(port->shape))
      if (!extent.isStatic() && trace.movesAlong(axis))
        freeSliding.emplace_back(port, axis);
  }
  if (!free.empty())
    return free;
  if (freeSliding.size() == 1)
    return freeSliding;
  if (!recurrent.empty())
    return recurrent;
  const auto lengths = llvm::filter_to_vector(interface.dims, [](const Dim &d) {
    return !StringRef(d.name).contains_insensitive("batch");
  });
  if (lengths.size() == 1)
    for (const Port *port : inputs)
      for (auto [axis, extent] : llvm::enumerate(port->shape))
        if (extent.trySymbol() == lengths[0].getSymbol())
          free.emplace_back(port, axis);
  return free.empty() ? sliding : free;
}

std::optional<StreamHint>
findStream(Loader &loader, ArrayRef<std::pair<Port, Port>> statePairs) {
  const Interface interface = Interface::read(loader.getFunction());
  SmallVector<const Port *> inputs;
  for (const Port &port : interface.inputs)
    if (llvm::none_of(statePairs, [&](const auto &pair) {
          return pair.first.index == port.index;
        }))
      inputs.push_back(&port);
  const TimeGuess guesses =
      guessTimeAxes(loader.getFunction(), interface, inputs);
  if (guesses.empty())
    return std::nullopt;
  const Extent length = guesses[0].first->shape[guesses[0].second];
  if (length == 1)
    return std::nullopt;

  StreamHint hint;
  ImportOptions &options = loader.importOptions;
  for (const Port *port : inputs) {
    // An input that no layer runs along, as a mask, is known by its length.
    const auto *guess = llvm::find_if(guesses, [&](auto own) {
      return own.first == port && port->shape[own.second] == length;
    });
    if (guess == guesses.end() && llvm::count(port->shape, length) != 1)
      continue;
    const int64_t axis =
        guess == guesses.end()
            ? llvm::find(port->shape, length) - port->shape.begin()
            : guess->second;
    options.streams.push_back({port->name, axis});
    loader.streamRequest.inputs.push_back({port->name, axis});
    llvm::append_values(hint.flags, "--stream",
                        port->name + "=" + std::to_string(axis));
  }
  for (const Dim &dim : interface.dims) {
    if (length.trySymbol() == dim.getSymbol())
      continue;
    llvm::erase_if(options.dims,
                   [&](const auto &flag) { return flag.name == dim.name; });
    options.dims.push_back({dim.name, 1, false});
    llvm::append_values(hint.flags, "--dim", dim.name + "=1");
  }
  for (const auto &[input, output] : statePairs) {
    options.states.push_back({input.name, output.name});
    llvm::append_values(hint.flags, "--state", input.name + "=" + output.name);
  }

  bool forgets = false;
  const ScopedDiagnosticHandler quiet(
      loader.getFunction().getContext(), [&](Diagnostic &diagnostic) {
        forgets |= StringRef(diagnostic.str()).ends_with(kNothingIsRemembered);
      });
  if (llvm::errorToBool(loader.import()) || forgets)
    return std::nullopt;
  hint.interface = Interface::read(loader.getFunction());
  return hint;
}

/// The name that `--shape` or the file gives to an axis of an input, if any.
static std::string findAxisName(const Loader &loader, const Port &input,
                                unsigned axis) {
  for (const ImportOptions::ShapeFlag &flag : loader.importOptions.shapes)
    if (flag.input == input.name && axis < flag.axes.size())
      return flag.axes[axis].name;
  if (const auto file = llvm::expectedToOptional(loader.describe()))
    for (const auto &tensor : file->inputs)
      if (tensor.name == input.name && tensor.shape &&
          axis < tensor.shape->size())
        return (*tensor.shape)[axis].name;
  return "";
}

LogicalResult checkStreamedLengths(const Loader &loader) {
  func::FuncOp model = loader.getFunction();
  const Interface interface = Interface::read(model);
  for (const StreamRequest::Input &input : loader.streamRequest.inputs) {
    const auto [port, axis] = findStreamedAxis(interface, input);
    if (port->shape[axis].staticOr(2) >= 2)
      continue;
    InFlightDiagnostic error = emitError(model.getLoc());
    error << "cannot be streamed: axis " << axis << " of '" << port->name
          << "' is too short to follow; ";
    const std::optional<Crossing> crossing =
        findCrossing(model, loader.streamRequest);
    if (crossing && crossing->axis && !crossing->takesOneStep)
      return error << crossing->getAdvice();
    const std::string name = findAxisName(loader, *port, axis);
    if (name.empty())
      return error << "add " << spellFreedShape(interface, *port, axis);
    if (llvm::any_of(loader.importOptions.dims, [&](const auto &flag) {
          return flag.name == name && !flag.isBound;
        }))
      return error << "leave out the --dim for " << quote(name)
                   << ", and set the length of a chunk with --dim steps=N";
    return error << "the model's other shapes fix it, so export it again "
                 << kWithFreeTimeAxis;
  }
  return success();
}

} // namespace rnnc
