#include "tools/rnnc/report/Drift.h"

#include "ir/eval/HostArray.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Comparison.h"
#include "tools/rnnc/RandomInputs.h"

#include <map>

namespace rnnc {

constexpr int64_t kMostDriftPoints = 50;

/// Adds a call's inputs to those of a series, along its axis in front.
static void appendCall(SomeTensors &series, const Tensors &call,
                       const Interface &interface) {
  series.resize(call.size());
  for (const Port &port : interface.inputs) {
    const HostTensor &own = call[port.index];
    std::optional<HostTensor> &all = series[port.index];
    // A lone integer may decide the outputs' shapes, so it serves every call.
    const bool varies =
        !own.bytes.empty() && (isFloat(port.dtype) || !port.shape.empty());
    if (!all) {
      all = own;
      if (varies)
        all->shape.insert(all->shape.begin(), 1);
    } else if (varies) {
      ++all->shape[0];
      llvm::append_range(all->bytes, own.bytes);
    }
  }
}

/// Makes one sequence of a series of chunks, so that only the frames in use
/// come out. Any other input keeps the value of its first call.
static void joinChunks(SomeTensors &series, const Interface &interface) {
  for (const Port &port : interface.inputs) {
    HostTensor &tensor = *series[port.index];
    if (tensor.shape.size() == port.shape.size())
      continue;
    HostArray array = HostArray::borrow(tensor);
    if (!port.timeAxis) {
      tensor = array[0].copy(tensor.dtype);
      continue;
    }
    const unsigned axis = *port.timeAxis;
    for (SmallVector<int64_t> *list : {&array.shape, &array.strides})
      std::rotate(list->begin(), list->begin() + 1, list->begin() + axis + 1);
    tensor = array.copy(tensor.dtype);
    tensor.shape[axis + 1] *= tensor.shape[axis];
    tensor.shape.erase(tensor.shape.begin() + axis);
  }
}

Expected<Trials> makeRandomTrials(func::FuncOp model, ArrayRef<int64_t> extents,
                                  int64_t calls) {
  const Interface interface = Interface::read(model);
  RandomInputs random(model, /*seed=*/0);
  Trials trials(interface.states.empty() ? 0 : 1);
  for (; calls > 0; --calls) {
    Expected<Tensors> arguments = random.generate(extents);
    if (!arguments)
      return arguments.takeError();
    if (interface.states.empty())
      trials.push_back({"", toSome(std::move(*arguments))});
    else
      appendCall(trials[0].arguments, *arguments, interface);
  }
  if (!interface.states.empty() &&
      llvm::any_of(interface.outputs, [&](const Port &port) {
        return port.timeAxis && interface.findLength(port);
      }))
    joinChunks(trials[0].arguments, interface);
  return trials;
}

/// The axis of a result along which time passes.
static std::optional<unsigned> findTimeAxis(const Port &port,
                                            const HostTensor &result,
                                            ArrayRef<Extent> steps,
                                            ArrayRef<Dim> dims) {
  if (result.shape.size() > port.shape.size())
    return 0;
  if (port.timeAxis)
    return port.timeAxis;
  std::optional<unsigned> longest;
  for (const unsigned axis : llvm::seq(port.shape.size())) {
    const Extent &extent = port.shape[axis];
    // After a stride, it has another extent, but grows with the same dim.
    const bool isTime = llvm::any_of(steps, [&](const Extent &count) {
      return extent == count || llvm::any_of(dims, [&](const Dim &dim) {
               return extent.mentions(dim.getSymbol()) &&
                      count.mentions(dim.getSymbol());
             });
    });
    if (isTime && (!longest || result.shape[axis] > result.shape[*longest]))
      longest = axis;
  }
  return longest;
}

/// One of so many equal parts of the tensor along an axis.
static HostTensor copyStretch(const HostTensor &tensor, unsigned axis,
                              int64_t part, int64_t parts) {
  const int64_t length = tensor.shape[axis], begin = length * part / parts;
  return copyFrames(tensor, axis, begin, length * (part + 1) / parts - begin,
                    /*timeFirst=*/false);
}

Error Drift::measure(const Executable &narrow, const Executable &wide,
                     const Trials &trials, ArrayRef<Extent> steps) {
  const Interface &interface = narrow.getModel().interface;
  // By the output, and by the last step of the stretch.
  std::map<std::pair<unsigned, int64_t>, Deviation> stretches;
  int64_t calls = 0;
  for (const DataSet &trial : trials)
    calls += countTurns(interface, completeArguments(trial.arguments, narrow));
  Progress progress("trying narrow weights", calls);
  for (const DataSet &trial : trials) {
    const Tensors arguments = completeArguments(trial.arguments, narrow);
    const bool isSeries = countTurns(interface, arguments) > 1;
    Tensors actual, expected;
    if (Error error = callInTurns(narrow, arguments, trial.seedOffset,
                                  Feed::AtOnce, isSeries ? &progress : nullptr)
                          .moveInto(actual))
      return error;
    if (Error error =
            callInTurns(wide, arguments, trial.seedOffset).moveInto(expected))
      return error;
    if (!isSeries)
      progress.advance();

    for (const Port &port : interface.outputs) {
      if (const Port *length = interface.findLength(port);
          length && expected[length->index].shape.empty())
        for (Tensors *results : {&actual, &expected})
          keepFrames((*results)[port.index], length->lengthAxis,
                     expected[length->index].getInt(0));
      HostTensor &given = actual[port.index], &right = expected[port.index];
      trial.filling.dropFrom(given, port);
      trial.filling.dropFrom(right, port);
      if (given.shape != right.shape)
        return makeError("'{0}' differs in its length", port.name);
      totals.add(port, given, right);
      const std::optional<unsigned> axis =
          findTimeAxis(port, given, steps, interface.dims);
      if (!axis || port.lengthOf || given.shape[*axis] < 2)
        continue;
      const int64_t frames = given.shape[*axis],
                    length =
                        std::max(frames, countFrames(interface, arguments)),
                    parts = std::min(frames, kMostDriftPoints);
      const HostTensor reals = toReals(given, port),
                       rightReals = toReals(right, port);
      const double scale = getErrorScale(rightReals);
      for (const int64_t part : llvm::seq(parts))
        stretches[{port.index, length * (part + 1) / parts}].add(
            copyStretch(reals, *axis, part, parts),
            copyStretch(rightReals, *axis, part, parts), scale);
    }
  }

  // Outputs need not have the same frames, so the curve follows the worst one.
  std::map<unsigned, double> sums;
  for (const auto &[place, deviation] : stretches)
    sums[place.first] += deviation.getTypical();
  const auto worst = llvm::max_element(sums, llvm::less_second());
  for (const auto &[place, deviation] : stretches)
    if (place.first == worst->first)
      curve.push_back(
          {place.second, deviation.getTypical(), deviation.getLargest()});
  return Error::success();
}

} // namespace rnnc
