#include "tools/rnnc/data/ExamplePlaces.h"

#include "tools/rnnc/AxisNames.h"

namespace rnnc {

int64_t getMostAlong(const Port &port, unsigned axis,
                     const Interface &interface) {
  const std::optional<StringRef> symbol = port.shape[axis].trySymbol();
  const Dim *dim = symbol ? findDim(interface.dims, *symbol) : nullptr;
  return axis == port.timeAxis
             ? kMaxExtent
             : port.shape[axis].staticOr(dim ? dim->max : kMaxExtent);
}

bool fitsPort(ArrayRef<int64_t> given, const Port &port,
              const Interface &interface) {
  return given.size() == port.shape.size() &&
         llvm::all_of(llvm::seq<unsigned>(given.size()), [&](unsigned axis) {
           return port.shape[axis].isStatic() && axis != port.timeAxis
                      ? port.shape[axis] == given[axis]
                      : given[axis] <= getMostAlong(port, axis, interface);
         });
}

std::string describeMisfit(ArrayRef<int64_t> given, const Port &port,
                           const Interface &interface) {
  std::string text = llvm::formatv(
      "input '{0}' is given as {1}, but the model takes {2}", port.name,
      formatShape(toShape(given)), formatNamedShape(port.shape, interface));
  for (const Dim &dim : interface.dims)
    if (dim.isBounded() && !dim.countsChunk() &&
        llvm::is_contained(port.shape, Extent::symbol(dim.getSymbol())))
      text += llvm::formatv(", with {0} at most {1}", dim.name, dim.max);
  return text;
}

std::optional<ExamplePlace> placeByInsertion(ArrayRef<int64_t> given,
                                             const Port &port,
                                             const Interface &interface) {
  if (given.size() != port.shape.size())
    return std::nullopt;
  for (const unsigned axis : llvm::seq(given.size())) {
    SmallVector<int64_t> shape(given.drop_front());
    shape.insert(shape.begin() + axis, 1);
    if (getMostAlong(port, axis, interface) == 1 &&
        fitsPort(shape, port, interface))
      return ExamplePlace{0, axis, shape};
  }
  return std::nullopt;
}

/// Whether `given` is the shape of one call, but for axes of 1 in front.
static bool isOneCall(ArrayRef<int64_t> given, const Port &port) {
  const auto shape = tryStatic(port.shape);
  auto isOne = [](int64_t extent) { return extent == 1; };
  return shape && given.drop_while(isOne) == ArrayRef(*shape).drop_while(isOne);
}

std::optional<ExamplePlace> placeSeries(ArrayRef<int64_t> given,
                                        const Port &port) {
  if (given.size() < 2 || !isOneCall(given.drop_front(2), port))
    return std::nullopt;
  SmallVector<int64_t> shape{given[1]};
  llvm::append_range(shape, *tryStatic(port.shape));
  return ExamplePlace{0, std::nullopt, shape, 1, /*holdsCalls=*/true};
}

/// For an array in the model's own layout, in which one axis is too long.
static std::optional<ExamplePlace> placeInLayout(ArrayRef<int64_t> given,
                                                 const Port &port,
                                                 const Interface &interface) {
  if (given.size() != port.shape.size())
    return std::nullopt;
  for (const unsigned axis : llvm::seq(given.size())) {
    SmallVector<int64_t> shape(given);
    const int64_t most = shape[axis] = getMostAlong(port, axis, interface);
    // A batch of one comes first, or behind the steps as in ONNX's own layers.
    // A last axis that is too long is more likely to hold too many features.
    if (most > 0 && given[axis] > most && fitsPort(shape, port, interface) &&
        (most > 1 || axis == 0 || (axis == 1 && given.size() > 2)))
      return ExamplePlace{axis, axis, shape, most};
  }
  return std::nullopt;
}

/// The place of examples along the first axis of an array that does not fit.
static std::optional<ExamplePlace> placeFirst(ArrayRef<int64_t> given,
                                              const Port &port,
                                              const Interface &interface,
                                              bool areIndependent) {
  const bool isInput = llvm::any_of(interface.inputs, [&](const Port &input) {
    return input.index == port.index;
  });
  if (areIndependent && isInput && !interface.states.empty() &&
      !port.timeAxis && !isOneCall(given.drop_front(), port))
    if (std::optional<ExamplePlace> series = placeSeries(given, port))
      return series;
  if (given.size() == port.shape.size() + 1)
    return ExamplePlace{0, std::nullopt, llvm::to_vector(given.drop_front())};
  if (auto own = placeInLayout(given, port, interface); own && own->axis == 0)
    return own;
  std::optional<ExamplePlace> place = placeByInsertion(given, port, interface);
  // [100, 2] for [time, 1] is more likely to have a feature too many.
  const bool isUsual = place && place->into == 1U && given.size() > 2;
  return areIndependent || isUsual ? place : std::nullopt;
}

static Error checkCounts(const ExamplePlaces &places, ArrayRef<Port> ports,
                         const SomeTensors &arguments) {
  auto count = [&](const Port &port) {
    return arguments[port.index]->shape[places[port.index]->axis];
  };
  const auto placed = llvm::filter_to_vector<0>(
      ports, [&](const Port &port) { return places[port.index].has_value(); });
  for (const Port &port : placed)
    if (count(port) != count(placed[0]))
      return makeError("input '{0}' is given for {1} examples, but '{2}' for "
                       "{3}",
                       port.name, count(port), placed[0].name,
                       count(placed[0]));
  return Error::success();
}

Expected<ExamplePlaces> placeExamples(const Interface &interface,
                                      const SomeTensors &arguments,
                                      const ExampleHints &hints) {
  const auto ports = llvm::filter_to_vector<0>(
      getArgumentPorts(interface), [&](const Port &port) {
        return port.index < arguments.size() && arguments[port.index] &&
               !arguments[port.index]->shape.empty() &&
               !arguments[port.index]->bytes.empty();
      });
  // Two readings: one favours the first axis, and one the model's own layout.
  ExamplePlaces first(arguments.size()), own(arguments.size());
  for (const unsigned index : hints.channels) {
    const ArrayRef<int64_t> given = arguments[index]->shape;
    first[index] = {0, std::nullopt, llvm::to_vector(given.drop_front())};
  }
  if (!hints.channels.empty()) {
    if (Error error = checkCounts(first, ports, arguments))
      return error;
    return first;
  }

  // Without the flag, a model with state takes such arrays as a series of
  // calls, unless they are whole sequences for a stream.
  bool isCertain = hints.areIndependent || interface.states.empty();
  const Port *doubtful = nullptr;
  for (const Port &port : ports) {
    const ArrayRef<int64_t> given = arguments[port.index]->shape;
    if (fitsPort(given, port, interface))
      continue;
    std::optional<ExamplePlace> &a = first[port.index], &b = own[port.index];
    a = placeFirst(given, port, interface, hints.areIndependent);
    b = placeInLayout(given, port, interface);
    // A sequence that is too long would fit too, as many short ones.
    const bool isGuess = a && a->into > 0U && !port.shape[0].isStatic();
    if (isGuess || (a && b && a->axis != b->axis))
      doubtful = &port;
    if (!a)
      a = b;
    if (!b && !isGuess)
      b = a;
    isCertain |= a && a->into && port.timeAxis;
  }
  if (!isCertain)
    return ExamplePlaces(arguments.size());

  auto agrees = [&](const ExamplePlaces &places) {
    return !llvm::errorToBool(checkCounts(places, ports, arguments));
  };
  if (doubtful && !hints.areIndependent) {
    const ArrayRef<int64_t> given = arguments[doubtful->index]->shape;
    const std::optional<ExamplePlace> &later = own[doubtful->index];
    if (later && agrees(own) && (hints.haveOutputs || !agrees(first)))
      return own;
    std::string advice = "if its first axis counts examples, add --independent";
    if (later && agrees(own))
      advice += llvm::formatv(", and if axis {0} does, move that axis to the "
                              "front as well",
                              later->axis);
    if (agrees(first))
      return makeError("{0}; {1}", describeMisfit(given, *doubtful, interface),
                       advice);
  }
  if (Error error = checkCounts(first, ports, arguments))
    return error;
  return first;
}

} // namespace rnnc
