#include "tools/rnnc/data/Examples.h"

#include "ir/Spelling.h"
#include "tools/rnnc/AxisNames.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/data/BatchAxes.h"

namespace rnnc {

/// The bytes of one position along an axis, within one of the axes before it.
static int64_t getRowBytes(const HostTensor &tensor, unsigned axis) {
  return llvm::product_of(ArrayRef(tensor.shape).drop_front(axis + 1)) *
         getBytes(tensor.dtype);
}

static HostTensor pickRows(const HostTensor &tensor, unsigned axis,
                           ArrayRef<int64_t> rows) {
  HostTensor picked{tensor.dtype, tensor.shape, {}};
  picked.shape[axis] = static_cast<int64_t>(rows.size());
  const int64_t bytes = getRowBytes(tensor, axis);
  for (const int64_t outer :
       llvm::seq(llvm::product_of(ArrayRef(tensor.shape).take_front(axis))))
    for (const int64_t row : rows)
      llvm::append_range(
          picked.bytes,
          ArrayRef(tensor.bytes)
              .slice((outer * tensor.shape[axis] + row) * bytes, bytes));
  return picked;
}

void Filling::dropFrom(HostTensor &result, const Port &port) const {
  if (!axes.empty())
    keepFrames(result, axes[port.index], used);
}

/// Whether one call of a model without state takes the arguments as they are,
/// with independent examples along the first axis of an input.
static bool takesExamplesAtOnce(func::FuncOp model, const Interface &interface,
                                const SomeTensors &arguments) {
  const bool isOneExample =
      llvm::all_of(interface.inputs, [&](const Port &input) {
        const ArrayRef<int64_t> given = arguments[input.index]->shape;
        return given.empty() || given[0] == 1;
      });
  return isOneExample || llvm::any_of(interface.inputs, [&](const Port &input) {
           if (input.shape.empty() || input.shape[0] == 1)
             return false;
           const Extent &batch = input.shape[0];
           SmallVector<std::optional<unsigned>> axes;
           for (const Port &port : interface.inputs)
             if (const Extent *at = llvm::find(port.shape, batch);
                 at != port.shape.end())
               axes.push_back(at - port.shape.begin());
             else
               axes.emplace_back();
           return proveBatchAxes(model, axes).has_value();
         });
}

Expected<std::optional<Examples>> Examples::find(func::FuncOp model,
                                                 const SomeTensors &arguments,
                                                 const ExampleHints &hints) {
  Examples set;
  const Interface &interface = set.interface = Interface::read(model);
  set.isSound = !hints.channels.empty();
  if (Error error =
          placeExamples(interface, arguments, hints).moveInto(set.places))
    return error;
  const bool hasState = !interface.states.empty();
  SmallVector<Port, 0> given, placed;
  for (const Port &port : getArgumentPorts(interface)) {
    if (port.index >= arguments.size() || !arguments[port.index])
      continue;
    given.push_back(port);
    if (set.places[port.index])
      placed.push_back(port);
    else
      set.shared.push_back(port.name);
  }
  auto comesFirst = [&](const Port &port) {
    return set.places[port.index]->axis == 0;
  };
  const bool hasBatches = llvm::any_of(placed, [&](const Port &port) {
    return set.places[port.index]->batch > 1;
  });
  if (hasState && hasBatches)
    return makeError(
        "{0}; with a state, a set of examples needs a model whose batch is 1, "
        "so set that with --dim or --shape, or export the model again",
        describeMisfit(arguments[placed[0].index]->shape, placed[0],
                       interface));
  if (hints.areIndependent && !given.empty() &&
      llvm::none_of(placed, comesFirst) &&
      (hasState || !placed.empty() ||
       !takesExamplesAtOnce(model, interface, arguments)))
    return makeError("--independent needs examples along a first axis, but "
                     "'{0}' is given as {1} for the model's {2}; give them "
                     "along one more axis in front",
                     given[0].name,
                     formatShape(toShape(arguments[given[0].index]->shape)),
                     formatNamedShape(given[0].shape, interface));
  if (placed.empty())
    return std::nullopt;

  set.lead = placed[0];
  const ExamplePlace &lead = set.getLead();
  const ArrayRef<int64_t> shape = arguments[set.lead.index]->shape;
  set.count = shape[lead.axis];
  set.batch = lead.batch;
  if (llvm::any_of(placed, [&](const Port &port) {
        return set.places[port.index]->batch != set.batch;
      }))
    return std::nullopt;
  for (const Port &port : given)
    if (const ArrayRef<int64_t> own = arguments[port.index]->shape;
        !set.places[port.index] && !own.empty() && own[0] == set.count &&
        !fitsPort(own, port, interface))
      return makeError(
          "{0}; for {1} examples, give that shape with one more axis in front",
          describeMisfit(own, port, interface), set.count);
  if (!hasState && !hints.areIndependent && lead.into && !hasBatches &&
      makesOneStep(model))
    return makeError("{0}; for separate examples add --independent, and for "
                     "one sequence keep the state with --state or --stream",
                     describeMisfit(shape, set.lead, interface));
  if (!hasBatches)
    return set;

  SmallVector<std::optional<unsigned>> axes;
  for (const std::optional<ExamplePlace> &place : set.places)
    axes.push_back(place ? place->into : std::nullopt);
  const auto proved = proveBatchAxes(model, axes);
  if (!proved)
    return makeError(
        "{0}; axis {1} is not cut into several calls, because the positions "
        "along it may affect one another; a set of examples has one more axis "
        "in front, and a longer sequence needs --shape, --dim or --stream",
        describeMisfit(shape, set.lead, interface), lead.axis);
  set.batchAxes = *proved;
  return set;
}

SmallVector<int64_t> Examples::listRows(int64_t part) const {
  SmallVector<int64_t> rows;
  for (const int64_t row : llvm::seq(part * batch, (part + 1) * batch))
    rows.push_back(std::min(row, count - 1));
  return rows;
}

Filling Examples::getFilling(int64_t part) const {
  const int64_t left = count - part * batch;
  return left < batch ? Filling{left, batchAxes} : Filling();
}

std::string Examples::namePart(int64_t part) const {
  const SmallVector<int64_t> rows = listRows(part);
  if (rows.front() == rows.back())
    return llvm::formatv("{0} {1}", isSound ? "channel" : "example", rows[0]);
  return llvm::formatv("examples {0} to {1}", rows.front(), rows.back());
}

std::string Examples::describe() const {
  std::string text =
      llvm::formatv("{0} independent {1}{2}", count,
                    isSound ? "channel" : "example", count == 1 ? "" : "s");
  if (const ExamplePlace &place = getLead(); place.axis != 0) {
    Shape one = toShape(place.shape);
    one[place.axis] = 1;
    text += llvm::formatv(" of {0} along axis {1} of '{2}'", formatShape(one),
                          place.axis, lead.name);
  }
  if (batch > 1)
    text += llvm::formatv(", {0} in a call", batch);
  if (!interface.states.empty())
    text += ", each from the initial state";
  if (!shared.empty())
    text += ", all with the same " +
            listNames(SmallVector<StringRef>(shared.begin(), shared.end()));
  return text;
}

static HostTensor takePart(const HostTensor &all, const ExamplePlace &place,
                           ArrayRef<int64_t> rows) {
  HostTensor part = pickRows(all, place.axis, rows);
  part.shape.assign(place.shape.begin(), place.shape.end());
  return part;
}

SomeTensors Examples::takeArguments(const SomeTensors &all,
                                    int64_t part) const {
  SomeTensors picked;
  for (auto [tensor, place] : llvm::zip_equal(all, places))
    picked.push_back(place ? takePart(*tensor, *place, listRows(part))
                           : tensor);
  return picked;
}

Expected<HostTensor> Examples::takeResult(const HostTensor &all,
                                          const Port &port,
                                          int64_t part) const {
  const ArrayRef<int64_t> shape = all.shape;
  const bool hasCalls =
      llvm::any_of(interface.inputs,
                   [&](const Port &input) {
                     const auto &place = places[input.index];
                     return place && place->shape.size() > input.shape.size();
                   }) &&
      llvm::none_of(interface.states, [&](const State &state) {
        return state.output.index == port.index;
      });
  std::optional<ExamplePlace> place;
  if (batch == 1 && !shape.empty() && shape[0] == count) {
    if (hasCalls)
      place = placeSeries(shape, port);
    if (!place && (shape.size() == port.shape.size() + 1 ||
                   (hasCalls && shape.size() == port.shape.size() + 2)))
      place = {0, std::nullopt, llvm::to_vector(shape.drop_front())};
    if (!place)
      place = placeByInsertion(shape, port, interface);
  }
  // If a result can be read in two ways, it is laid out as the inputs are.
  if (shape.size() == port.shape.size() &&
      (!place || (place->into && getLead().into == getLead().axis)))
    for (const unsigned axis : llvm::seq(shape.size()))
      if (shape[axis] == count &&
          (batch > 1 ? axis == batchAxes[port.index]
                     : getMostAlong(port, axis, interface) == 1))
        return pickRows(all, axis, listRows(part));
  if (place)
    return takePart(all, *place, part);
  return makeError("'{0}' is given as {1}, which is not the model's {2} for "
                   "each of {3} {4}",
                   port.name, formatShape(toShape(shape)),
                   formatNamedShape(port.shape, interface), count,
                   isSound ? "channels" : "examples");
}

Expected<HostTensor> Examples::join(Tensors parts, const Port &port) const {
  HostTensor joined{parts[0].dtype, parts[0].shape, {}};
  for (auto [index, part] : llvm::enumerate(parts))
    if (part.shape != joined.shape)
      return makeError("'{0}' is {1} for {2} and {3} for {4}, so the results "
                       "do not fit one array",
                       port.name, formatShape(toShape(joined.shape)),
                       namePart(0), formatShape(toShape(part.shape)),
                       namePart(static_cast<int64_t>(index)));
  // Examples that took the place of an input's batch take that of an output's.
  const bool isInPlace =
      batch > 1 ||
      (getLead().into && !port.shape.empty() && port.shape[0] == 1 &&
       port.timeAxis != 0U && joined.shape.size() == port.shape.size());
  if (!isInPlace)
    joined.shape.insert(joined.shape.begin(), 1);
  const unsigned axis = batch > 1 ? batchAxes[port.index] : 0;
  const int64_t bytes = getRowBytes(joined, axis);
  for (const int64_t outer :
       llvm::seq(llvm::product_of(ArrayRef(joined.shape).take_front(axis))))
    for (const int64_t row : llvm::seq(count))
      llvm::append_range(
          joined.bytes,
          ArrayRef(parts[row / batch].bytes)
              .slice((outer * batch + row % batch) * bytes, bytes));
  joined.shape[axis] = count;
  return joined;
}

} // namespace rnnc
