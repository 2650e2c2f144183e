#include "tools/rnnc/data/Examples.h"

#include "ir/Spelling.h"
#include "tools/rnnc/AxisNames.h"
#include "tools/rnnc/Comparison.h"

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

static SmallVector<int64_t> listRange(int64_t first, int64_t end) {
  return llvm::to_vector(llvm::seq(first, end));
}

/// Whether `given` is the shape of one call, but for axes of 1 in front.
static bool isOneCall(ArrayRef<int64_t> given, const Port &port) {
  const auto shape = tryStatic(port.shape);
  auto isOne = [](int64_t extent) { return extent == 1; };
  return shape && given.drop_while(isOne) == ArrayRef(*shape).drop_while(isOne);
}

/// Gives a series of calls the very axes of the port, behind its first.
static void shapeAsCalls(HostTensor &series, const Port &port) {
  series.shape.truncate(1);
  llvm::append_range(series.shape, *tryStatic(port.shape));
}

std::optional<Examples::Place> Examples::findPlace(const Port &port,
                                                   ArrayRef<int64_t> given,
                                                   bool areIndependent) const {
  const size_t rank = port.shape.size();
  if (given.empty() || llvm::is_contained(given, 0))
    return std::nullopt;
  SmallVector<Place> tooLong;
  if (given.size() == rank) {
    for (const unsigned axis : llvm::seq(rank)) {
      const std::optional<StringRef> symbol = port.shape[axis].trySymbol();
      const Dim *dim = symbol ? findDim(interface.dims, *symbol) : nullptr;
      const int64_t most =
          port.shape[axis].staticOr(dim ? dim->max : kMaxExtent);
      if (axis != port.timeAxis && most > 0 && given[axis] > most)
        tooLong.push_back({axis, /*isAdded=*/false, most});
    }
    if (tooLong.empty())
      return std::nullopt;
  }
  if (areIndependent && !interface.states.empty() && !port.timeAxis &&
      given.size() >= 2 && !isOneCall(given.drop_front(), port) &&
      isOneCall(given.drop_front(2), port))
    return Place{0, /*isAdded=*/true, 1, /*holdsCalls=*/true};
  if (given.size() == rank + 1)
    return Place{0, /*isAdded=*/true};
  // A batch of one comes first, or behind the steps as in ONNX's own layers. A
  // last axis that is too long is more likely to hold too many features.
  if (tooLong.size() == 1 && (tooLong[0].batch > 1 || tooLong[0].axis == 0 ||
                              (tooLong[0].axis == 1 && rank > 2)))
    return tooLong[0];
  return std::nullopt;
}

/// No shape tells a batch of 32 from a sequence of 32 steps, so this tries it.
/// If the rows of the arguments move up by one, and a new row follows, then the
/// rows of each result must move with them and keep their values.
bool Examples::findBatchAxes(func::FuncOp model, const SomeTensors &arguments) {
  SmallVector<int64_t> rows;
  for (const int64_t at : llvm::seq(batch + 1))
    rows.push_back(at * (count - 1) / batch);
  SmallVector<Tensors, 2> results;
  for (const ArrayRef<int64_t> part :
       {ArrayRef(rows).drop_back(), ArrayRef(rows).drop_front()}) {
    Tensors given;
    for (std::optional<HostTensor> &tensor : pick(arguments, part))
      given.push_back(std::move(*tensor));
    if (llvm::errorToBool(findExtents(interface, given).takeError()) ||
        llvm::errorToBool(evaluate(model, given, /*seed=*/0)
                              .moveInto(results.emplace_back())))
      return false;
  }
  for (const size_t index : llvm::seq(results[0].size())) {
    const HostTensor &before = results[0][index], &after = results[1][index];
    const auto axes = llvm::seq<unsigned>(before.shape.size());
    const auto found = llvm::find_if(axes, [&](unsigned axis) {
      return before.shape == after.shape && before.shape[axis] == batch &&
             !compare(pickRows(after, axis, listRange(0, batch - 1)),
                      pickRows(before, axis, listRange(1, batch)), 1e-6)
                  .wrong;
    });
    if (found == axes.end())
      return false;
    batchAxes.push_back(*found);
  }
  return true;
}

Expected<std::optional<Examples>> Examples::find(func::FuncOp model,
                                                 const SomeTensors &arguments,
                                                 bool areIndependent) {
  Examples set;
  set.interface = Interface::read(model);
  set.places.resize(arguments.size());
  const bool hasState = !set.interface.states.empty();
  const auto ports = llvm::filter_to_vector<0>(
      getArgumentPorts(set.interface), [&](const Port &port) {
        return port.index < arguments.size() && arguments[port.index];
      });
  bool isCertain = areIndependent || !hasState;
  for (const Port &port : ports) {
    const std::optional<Place> &place = set.places[port.index] =
        set.findPlace(port, arguments[port.index]->shape, areIndependent);
    isCertain |= place && !place->isAdded && port.timeAxis;
  }
  if (!isCertain)
    return std::nullopt;

  const Port *first = nullptr;
  for (const Port &port : ports) {
    const std::optional<Place> &place = set.places[port.index];
    if (!place) {
      set.shared.push_back(port.name);
      continue;
    }
    const int64_t count = arguments[port.index]->shape[place->axis];
    if (!first)
      std::tie(first, set.count, set.batch) =
          std::tuple(&port, count, place->batch);
    if (place->batch != set.batch)
      return std::nullopt;
    if (count != set.count && set.batch > 1)
      return std::nullopt;
    if (count != set.count)
      return makeError("input '{0}' is given for {1} examples, but '{2}' for "
                       "{3}",
                       port.name, count, first->name, set.count);
  }
  // The state would run on through what the user means to keep apart.
  if (areIndependent && hasState && (!first || set.batch > 1) && !ports.empty())
    return makeError("--independent needs examples along a first axis, but "
                     "'{0}' is given as {1} for the model's {2}",
                     ports[0].name,
                     formatShape(toShape(arguments[ports[0].index]->shape)),
                     formatNamedShape(ports[0].shape, set.interface));
  if (!first ||
      (set.batch > 1 && (hasState || !set.findBatchAxes(model, arguments))))
    return std::nullopt;
  return set;
}

SmallVector<int64_t> Examples::listRows(int64_t part) const {
  SmallVector<int64_t> rows = listRange(part * batch, (part + 1) * batch);
  for (int64_t &row : rows)
    row = std::min(row, count - 1);
  return rows;
}

std::string Examples::namePart(int64_t part) const {
  const SmallVector<int64_t> rows = listRows(part);
  if (rows.front() == rows.back())
    return llvm::formatv("example {0}", rows.front());
  return llvm::formatv("examples {0} to {1}", rows.front(), rows.back());
}

std::string Examples::describe() const {
  std::string text =
      llvm::formatv("{0} independent example{1}", count, count == 1 ? "" : "s");
  if (batch > 1)
    text += llvm::formatv(", {0} in a call", batch);
  if (!interface.states.empty())
    text += ", each from the initial state";
  if (!shared.empty())
    text += ", all with the same " +
            listNames(SmallVector<StringRef>(shared.begin(), shared.end()));
  return text;
}

SomeTensors Examples::pick(const SomeTensors &all,
                           ArrayRef<int64_t> rows) const {
  SomeTensors picked(all.size());
  for (const Port &port : getArgumentPorts(interface)) {
    if (port.index >= all.size())
      continue;
    std::optional<HostTensor> &tensor = picked[port.index];
    const std::optional<Place> &place = places[port.index];
    if (!place) {
      tensor = all[port.index];
      continue;
    }
    tensor = pickRows(*all[port.index], place->axis, rows);
    if (place->isAdded)
      tensor->shape.erase(tensor->shape.begin());
    if (place->holdsCalls)
      shapeAsCalls(*tensor, port);
  }
  return picked;
}

SomeTensors Examples::takeArguments(const SomeTensors &all,
                                    int64_t part) const {
  return pick(all, listRows(part));
}

Expected<HostTensor> Examples::takeResult(const HostTensor &all,
                                          const Port &port,
                                          int64_t part) const {
  const bool hasCalls = llvm::any_of(
      places, [](const auto &place) { return place && place->holdsCalls; });
  const ArrayRef<int64_t> shape = all.shape;
  const bool comeFirst = batch == 1 && !shape.empty() && shape[0] == count;
  const bool holdsCalls =
      comeFirst && hasCalls && shape.size() >= 2 &&
      isOneCall(shape.drop_front(2), port) &&
      llvm::none_of(interface.states, [&](const State &state) {
        return state.output.index == port.index;
      });
  if (holdsCalls || (comeFirst && shape.size() == port.shape.size() + 1)) {
    HostTensor result = pickRows(all, 0, part);
    result.shape.erase(result.shape.begin());
    if (holdsCalls)
      shapeAsCalls(result, port);
    return result;
  }
  if (shape.size() == port.shape.size())
    for (const unsigned axis : llvm::seq(shape.size()))
      if (shape[axis] == count &&
          (batch > 1 ? axis == batchAxes[port.index]
                     : port.shape[axis].staticOr(1) == 1))
        return pickRows(all, axis, listRows(part));
  return makeError("'{0}' is given as {1}, which is not the model's {2} for "
                   "each of {3} examples",
                   port.name, formatShape(toShape(shape)),
                   formatNamedShape(port.shape, interface), count);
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
      (llvm::any_of(
           places,
           [](const auto &place) { return place && !place->isAdded; }) &&
       !port.shape.empty() && port.shape[0] == 1 && port.timeAxis != 0U &&
       joined.shape.size() == port.shape.size());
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
