#include "tools/rnnc/Executable.h"

#include "codegen/emit/WeightsBlob.h"
#include "runtime/rnnc_runtime.h"
#include "tools/rnnc/AxisNames.h"

namespace rnnc {

Expected<SmallVector<int64_t>> findExtents(const Interface &interface,
                                           const Tensors &arguments) {
  llvm::StringMap<int64_t> values;
  for (const Port &port : getArgumentPorts(interface)) {
    const Shape given = toShape(arguments[port.index].shape);
    std::string detail;
    bool fits = given.size() == port.shape.size();
    for (auto [extent, size] : llvm::zip(port.shape, given)) {
      std::optional<StringRef> symbol = extent.trySymbol();
      if (!symbol) {
        fits &= extent == size;
      } else if (const int64_t known =
                     values.try_emplace(*symbol, size.getStatic())
                         .first->second;
                 size != known) {
        fits = false;
        detail = llvm::formatv(", and {0} is {1} elsewhere",
                               dropZeroMarks(nameAxes(extent, interface).str()),
                               known);
      }
    }
    if (!fits)
      return makeError(
          "input '{0}' is given as {1}, but the model takes {2}{3}", port.name,
          formatShape(given), formatNamedShape(port.shape, interface), detail);
  }
  return llvm::map_to_vector(interface.dims, [&](const Dim &dim) {
    return values.try_emplace(dim.getSymbol(), dim.min).first->second;
  });
}

Expected<Executable> Executable::load(CompiledModel model,
                                      double timeoutSeconds) {
  Executable result;
  result.model = std::make_unique<CompiledModel>(std::move(model));
  result.runner = findRunner(result.model->target)->make(*result.model);
  if (Error error = result.runner->start(timeoutSeconds))
    return error;
  const Interface &interface = result.model->interface;
  if (interface.states.empty())
    return result;
  Call call(result);
  const Address state = call.allocate(interface.getStateOffsets().back());
  call.attempt([&] {
    return call.runner.call(Runner::Entry::Reset, state, 1).takeError();
  });
  result.initialState = call.fetchState(state);
  if (Error error = call.getFailure())
    return error;
  return result;
}

static Error checkStatus(const CompiledModel &model,
                         Expected<uint64_t> result) {
  if (!result)
    return result.takeError();
  const auto status = static_cast<int>(*result);
  if (status == RNNC_OK)
    return Error::success();
  std::string text = rnnc_status_text(status);
  if (status == RNNC_ERROR_BOUND && !model.givenBounds.empty())
    text += "; by --dim, " + llvm::join(model.givenBounds, ", and ");
  return makeError("the call is refused: {0}", text);
}

Call::~Call() {
  for (const Address block : blocks)
    runner.release(block);
}

bool Call::attempt(function_ref<Error()> step) {
  if (failure.empty())
    failure = toString(step());
  return failure.empty();
}

Error Call::getFailure() const {
  return failure.empty() ? Error::success() : llvm::createStringError(failure);
}

Address Call::allocate(uint64_t bytes, char fill) {
  Address block = 0;
  if (attempt([&] { return runner.allocate(bytes, fill).moveInto(block); }))
    blocks.push_back(block);
  return block;
}

void Call::read(Address from, MutableArrayRef<char> bytes) {
  attempt([&] { return runner.read(from, bytes); });
}

Address Call::place(ArrayRef<char> bytes) {
  const Address block = allocate(bytes.size());
  attempt([&] { return runner.write(block, bytes); });
  return block;
}

// This machine and every target are little-endian.
Address Call::placeWords(ArrayRef<uint64_t> words) {
  std::vector<char> bytes;
  for (const uint64_t &word : words)
    llvm::append_range(bytes, ArrayRef(reinterpret_cast<const char *>(&word),
                                       model.target.pointerBits / 8));
  return place(bytes);
}

Address Call::placeOutputs(Address inputs) {
  constexpr size_t kShapeWords = 1 + RNNC_MAX_RANK;
  const size_t wordBytes = model.target.pointerBits / 8;
  std::vector<char> shapes(model.interface.outputs.size() * kShapeWords *
                           wordBytes);
  const Address to = allocate(shapes.size());
  attempt([&] {
    return checkStatus(
        model, runner.call(Runner::Entry::OutputShapes, {inputs, to}, 1));
  });
  read(to, shapes);

  SmallVector<uint64_t> fields;
  for (const Port &port : model.interface.outputs) {
    SmallVector<int64_t> shape(port.shape.size(), 0);
    for (auto [axis, extent] : llvm::enumerate(shape))
      std::memcpy(&extent,
                  &shapes[(fields.size() * kShapeWords + 1 + axis) * wordBytes],
                  wordBytes);
    const Extent bytes = product(toShape(shape)) * getBytes(port.dtype) *
                         static_cast<int64_t>(streamCount);
    // NaNs show up what a call fails to write.
    fields.push_back(allocate(bytes.staticOr(INT64_MAX), '\xff'));
    outputs.emplace_back(fields.back(), shape);
  }
  return placeWords(fields);
}

Address Call::placeContext(Address inputs, uint64_t seed) {
  uint64_t bytes = 0;
  attempt([&] {
    return (entry == Runner::Entry::StepBatch
                ? runner.call(Runner::Entry::BatchWorkspaceSize,
                              {inputs, streamCount}, 1)
                : runner.call(Runner::Entry::WorkspaceSize, inputs, 1))
        .moveInto(bytes);
  });
  bytes &= llvm::maskTrailingOnes<uint64_t>(model.target.pointerBits);
  const auto [threads, weights] = runner.getContext();
  // NaNs show up any read of workspace that the call has not written.
  SmallVector<uint64_t> fields{allocate(bytes, '\xff'), bytes, threads,
                               model.blob && !weights ? place(model.blob->bytes)
                                                      : weights,
                               /*stream*/ 0};
  if (model.target.pointerBits == 64)
    fields.push_back(seed);
  else
    llvm::append_values(fields, /*padding*/ 0, seed, seed >> 32);
  constexpr size_t kFieldsAfterSeed = 8;
  fields.append(kFieldsAfterSeed, 0);
  if (!model.layers.empty())
    fields.back() = clocks = allocate(model.layers.size() * sizeof(uint64_t));
  return placeWords(fields);
}

static Error checkBounds(const Interface &interface,
                         ArrayRef<int64_t> extents) {
  for (auto [dim, extent] : llvm::zip_equal(interface.dims, extents))
    if (extent < dim.min || extent > dim.max)
      return makeError("the call is refused: the axis {0} has the length {1}, "
                       "but the model is compiled for {2} {3}",
                       quote(dim.name), extent,
                       extent < dim.min ? "at least" : "at most",
                       std::clamp(extent, dim.min, dim.max));
  return Error::success();
}

void Call::placeOperands(ArrayRef<const Tensors *> streams, uint64_t seed) {
  const Interface &interface = model.interface;
  streamCount = streams.size();
  SmallVector<int64_t> extents;
  if (!attempt([&] {
        return findExtents(interface, *streams[0]).moveInto(extents);
      }) ||
      !attempt([&] { return checkBounds(interface, extents); }))
    return;
  SmallVector<uint64_t> fields;
  for (const Port &port : interface.inputs) {
    const size_t bytes = (*streams[0])[port.index].bytes.size();
    fields.push_back(allocate(bytes * streamCount));
    for (const size_t stream : llvm::seq(streamCount))
      attempt([&] {
        return runner.write(fields.back() + stream * bytes,
                            (*streams[stream])[port.index].bytes);
      });
  }
  llvm::append_range(fields, extents);
  const Address inputs = placeWords(fields);
  operands = {inputs, placeOutputs(inputs), placeContext(inputs, seed)};
  if (interface.states.empty())
    return;
  const SmallVector<int64_t> offsets = interface.getStateOffsets();
  for (const Tensors *arguments : streams) {
    std::vector<char> bytes(offsets.back());
    for (auto [state, offset] : llvm::zip(interface.states, offsets))
      llvm::copy((*arguments)[state.input.index].bytes, bytes.begin() + offset);
    states.push_back(place(bytes));
  }
  if (entry == Runner::Entry::StepBatch)
    operands.insert(operands.begin(), {placeWords(states), streamCount});
  else
    operands.insert(operands.begin(), states[0]);
}

Call::Call(const Executable &executable, const Tensors &arguments,
           uint64_t seed)
    : Call(executable) {
  placeOperands(&arguments, seed);
}

Call::Call(const Executable &executable, ArrayRef<Tensors> streams,
           uint64_t seed)
    : Call(executable) {
  entry = Runner::Entry::StepBatch;
  placeOperands(llvm::to_vector(llvm::make_pointer_range(streams)), seed);
}

Tensors Call::fetchState(Address state) {
  Tensors fields;
  for (auto [pair, offset] :
       llvm::zip(model.interface.states, model.interface.getStateOffsets())) {
    fields.push_back(
        HostTensor::zeros(pair.input.dtype, *tryStatic(pair.input.shape)));
    read(state + offset, fields.back().bytes);
  }
  return fields;
}

Error Call::repeat(uint64_t times) {
  attempt(
      [&] { return checkStatus(model, runner.call(entry, operands, times)); });
  return getFailure();
}

Expected<std::optional<CallCount>> Call::countInstructions() {
  return failure.empty() ? runner.countInstructions(entry, operands)
                         : getFailure();
}

std::vector<uint64_t> Call::takeClocks() {
  std::vector<uint64_t> ticks(model.layers.size());
  if (clocks) {
    const std::vector<char> zeros(ticks.size() * sizeof(uint64_t));
    read(clocks, {reinterpret_cast<char *>(ticks.data()), zeros.size()});
    attempt([&] { return runner.write(clocks, zeros); });
  }
  return ticks;
}

Tensors Call::fetchResults(size_t stream) {
  const Interface &interface = model.interface;
  Tensors results(interface.outputs.size() + interface.states.size());
  for (auto [port, output] : llvm::zip_equal(interface.outputs, outputs)) {
    HostTensor &result = results[port.index];
    result = HostTensor::zeros(port.dtype, output.second);
    read(output.first + stream * result.bytes.size(), result.bytes);
  }
  if (states.empty())
    return results;
  Tensors fields = fetchState(states[stream]);
  for (auto [state, field] : llvm::zip_equal(interface.states, fields)) {
    field.shape = *tryStatic(state.output.shape);
    results[state.output.index] = std::move(field);
  }
  return results;
}

Expected<Tensors> Call::invoke(bool isLast) {
  const auto called = isLast ? Runner::Entry::Flush : entry;
  if (!attempt(
          [&] { return checkStatus(model, runner.call(called, operands, 1)); }))
    return getFailure();
  Tensors results = fetchResults(0);
  if (Error error = getFailure())
    return error;
  return results;
}

Expected<std::vector<Tensors>> Call::invokeBatch() {
  if (Error error = repeat(1))
    return error;
  std::vector<Tensors> results;
  for (const size_t stream : llvm::seq(streamCount))
    results.push_back(fetchResults(stream));
  if (Error error = getFailure())
    return error;
  return results;
}

} // namespace rnnc
