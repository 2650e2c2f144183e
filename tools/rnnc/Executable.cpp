#include "tools/rnnc/Executable.h"

#include "codegen/emit/WeightsBlob.h"
#include "runtime/rnnc_runtime.h"

#include "llvm/Support/FormatVariadic.h"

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
        detail = llvm::formatv(", and {0} is {1} elsewhere", *symbol, known);
      }
    }
    if (!fits)
      return llvm::createStringError(llvm::formatv(
          "input '{0}' is given as {1}, but the model takes {2}{3}", port.name,
          formatShape(given), formatShape(port.shape), detail));
  }
  return llvm::map_to_vector(interface.dims, [&](const Dim &dim) {
    return values.try_emplace(dim.cName, dim.min).first->second;
  });
}

Expected<Executable> Executable::load(CompiledModel model,
                                      const RunOptions &options) {
  Executable result;
  result.model = std::make_unique<CompiledModel>(std::move(model));
  if (Error error = findRunner(result.model->target)
                        ->start(*result.model, options)
                        .moveInto(result.runner))
    return error;
  if (!result.model->interface.states.empty())
    if (Error error =
            Call(result).fetchInitialState().moveInto(result.initialState))
      return error;
  return result;
}

static Error checkStatus(Expected<uint64_t> result) {
  if (!result)
    return result.takeError();
  const auto status = static_cast<int>(*result);
  if (status == RNNC_OK)
    return Error::success();
  return llvm::createStringError(Twine("the call is refused: ") +
                                 rnnc_status_text(status));
}

Call::~Call() {
  for (const Address block : blocks)
    runner.release(block);
}

Expected<Address> Call::allocate(uint64_t bytes, char fill) {
  Expected<Address> block = runner.allocate(bytes, fill);
  if (block)
    blocks.push_back(*block);
  return block;
}

Expected<Address> Call::place(ArrayRef<char> bytes) {
  Expected<Address> block = allocate(bytes.size());
  if (Error error = block ? runner.write(*block, bytes) : block.takeError())
    return error;
  return block;
}

// This machine and every target are little-endian.
Expected<Address> Call::placeWords(ArrayRef<uint64_t> words) {
  std::vector<char> bytes;
  for (const uint64_t &word : words)
    llvm::append_range(bytes, ArrayRef(reinterpret_cast<const char *>(&word),
                                       model.target.pointerBits / 8));
  return place(bytes);
}

Expected<Address> Call::placeInputs(const Tensors &arguments) {
  Expected<SmallVector<int64_t>> extents =
      findExtents(model.interface, arguments);
  if (!extents)
    return extents.takeError();
  SmallVector<uint64_t> fields;
  for (const Port &port : model.interface.inputs)
    if (Error error =
            place(arguments[port.index].bytes).moveInto(fields.emplace_back()))
      return error;
  llvm::append_range(fields, *extents);
  return placeWords(fields);
}

Expected<Address> Call::placeOutputs(Address inputs) {
  constexpr size_t kShapeWords = 1 + RNNC_MAX_RANK;
  const size_t wordBytes = model.target.pointerBits / 8;
  std::vector<char> shapes(model.interface.outputs.size() * kShapeWords *
                           wordBytes);
  Expected<Address> address = allocate(shapes.size());
  if (!address)
    return address;
  if (Error error = checkStatus(
          runner.call(Runner::Entry::OutputShapes, {inputs, *address}, 1)))
    return error;
  if (Error error = runner.read(*address, shapes))
    return error;

  SmallVector<uint64_t> fields;
  for (const Port &port : model.interface.outputs) {
    SmallVector<int64_t> shape(port.shape.size(), 0);
    for (auto [axis, extent] : llvm::enumerate(shape))
      std::memcpy(&extent,
                  &shapes[(fields.size() * kShapeWords + 1 + axis) * wordBytes],
                  wordBytes);
    const Extent bytes = product(toShape(shape)) * getBytes(port.dtype);
    // NaNs show up what a call fails to write.
    if (Error error = allocate(bytes.staticOr(INT64_MAX), '\xff')
                          .moveInto(fields.emplace_back()))
      return error;
    outputs.emplace_back(fields.back(), shape);
  }
  return placeWords(fields);
}

Expected<Address> Call::placeContext(Address inputs, uint64_t seed) {
  Expected<uint64_t> bytes =
      runner.call(Runner::Entry::WorkspaceSize, inputs, 1);
  if (!bytes)
    return bytes;
  *bytes &= llvm::maskTrailingOnes<uint64_t>(model.target.pointerBits);
  // NaNs show up any read of workspace that the call has not written.
  Expected<Address> workspace = allocate(*bytes, '\xff');
  if (!workspace)
    return workspace;
  Runner::Context context = runner.getContext();
  if (model.blob)
    if (Error error = place(model.blob->bytes).moveInto(context.weights))
      return error;
  SmallVector<uint64_t> fields{*workspace, *bytes, context.threads,
                               context.weights, context.stream};
  if (model.target.pointerBits == 64)
    fields.push_back(seed);
  else
    llvm::append_values(fields, /*padding*/ 0, seed, seed >> 32);
  constexpr size_t kFieldsAfterSeed = 8;
  fields.append(kFieldsAfterSeed, 0);
  if (!model.layers.empty())
    if (Error error =
            allocate(model.layers.size() * sizeof(uint64_t)).moveInto(clocks))
      return error;
  fields.back() = clocks;
  return placeWords(fields);
}

Expected<Address> Call::placeState(const Tensors &arguments) {
  const SmallVector<int64_t> offsets = model.interface.getStateOffsets();
  std::vector<char> bytes(offsets.back());
  for (auto [state, offset] : llvm::zip(model.interface.states, offsets))
    llvm::copy(arguments[state.input.index].bytes, bytes.begin() + offset);
  return place(bytes);
}

Expected<Tensors> Call::fetchState(Address state) {
  Tensors fields;
  for (auto [pair, offset] :
       llvm::zip(model.interface.states, model.interface.getStateOffsets())) {
    fields.push_back(
        HostTensor::zeros(pair.input.dtype, *tryStatic(pair.input.shape)));
    if (Error error = runner.read(state + offset, fields.back().bytes))
      return error;
  }
  return fields;
}

Expected<Tensors> Call::fetchInitialState() {
  Expected<Address> state = allocate(model.interface.getStateOffsets().back());
  if (!state)
    return state.takeError();
  if (Error error = runner.call(Runner::Entry::Reset, *state, 1).takeError())
    return error;
  return fetchState(*state);
}

Expected<Call> Call::prepare(const Executable &executable,
                             const Tensors &arguments, uint64_t seed) {
  Call call(executable);
  Address inputs = 0, outputs = 0, context = 0;
  if (Error error = call.placeInputs(arguments).moveInto(inputs))
    return error;
  if (Error error = call.placeOutputs(inputs).moveInto(outputs))
    return error;
  if (Error error = call.placeContext(inputs, seed).moveInto(context))
    return error;
  if (!call.model.interface.states.empty())
    if (Error error =
            call.placeState(arguments).moveInto(call.operands.emplace_back()))
      return error;
  llvm::append_values(call.operands, inputs, outputs, context);
  return call;
}

Error Call::repeat(uint64_t times) {
  return checkStatus(runner.call(Runner::Entry::Run, operands, times));
}

Expected<std::vector<uint64_t>> Call::takeClocks() {
  std::vector<uint64_t> ticks(model.layers.size());
  const std::vector<char> zeros(ticks.size() * sizeof(uint64_t));
  if (Error error = runner.read(
          clocks, {reinterpret_cast<char *>(ticks.data()), zeros.size()}))
    return error;
  if (Error error = runner.write(clocks, zeros))
    return error;
  return ticks;
}

Error Call::invoke() {
  if (Error error = repeat(1))
    return error;
  const Interface &interface = model.interface;
  results.assign(interface.outputs.size() + interface.states.size(), {});
  for (auto [port, output] : llvm::zip_equal(interface.outputs, outputs)) {
    results[port.index] = HostTensor::zeros(port.dtype, output.second);
    if (Error error = runner.read(output.first, results[port.index].bytes))
      return error;
  }
  Expected<Tensors> fields = fetchState(operands[0]);
  if (!fields)
    return fields.takeError();
  for (auto [state, field] : llvm::zip_equal(interface.states, *fields)) {
    field.shape = *tryStatic(state.output.shape);
    results[state.output.index] = std::move(field);
  }
  return Error::success();
}

Expected<Tensors> callOnce(const Executable &executable,
                           const Tensors &arguments, uint64_t seed) {
  Expected<Call> call = Call::prepare(executable, arguments, seed);
  if (Error error = call ? call->invoke() : call.takeError())
    return error;
  return call->takeResults();
}

} // namespace rnnc
