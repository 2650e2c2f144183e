#include "ir/eval/Evaluator.h"

#include "ir/Spelling.h"
#include "ir/eval/HostKernels.h"

#include "llvm/ADT/StringMap.h"

namespace rnnc {

using llvm::Error;

static SmallVector<Port, 0>
sortPorts(ArrayRef<Port> plain, ArrayRef<State> states, Port State::*side) {
  SmallVector<Port, 0> ports(plain);
  for (const State &state : states)
    ports.push_back(state.*side);
  llvm::sort(ports,
             [](const Port &a, const Port &b) { return a.index < b.index; });
  return ports;
}

SmallVector<Port, 0> getArgumentPorts(const Interface &interface) {
  return sortPorts(interface.inputs, interface.states, &State::input);
}

SmallVector<Port, 0> getResultPorts(const Interface &interface) {
  return sortPorts(interface.outputs, interface.states, &State::output);
}

namespace {

class Evaluator {
public:
  explicit Evaluator(uint64_t seed) : seed(seed) {}

  Error bindArguments(func::FuncOp model, ArrayRef<HostTensor> arguments,
                      bool isLast);
  Error run(Block &block);
  HostArray lookup(Value value) const { return arrays.at(value); }

private:
  Extent resolve(const Extent &extent) const;
  /// Valid for the results of an operation that `run` has begun.
  SmallVector<int64_t> resolveShape(Value array) const;
  HostTensor allocate(Value array) const;
  bool isTrue(Value scalar) const {
    return Cursor(lookup(scalar)).next().integer != 0;
  }
  Error checkLengths(Value lengths, int64_t steps) const;
  Error define(Value value, HostArray array);
  Error define(Value value, HostTensor tensor) {
    return define(value, HostArray::own(std::move(tensor)));
  }

  Error run(Operation *op);
  Error runRegion(Region &region);
  Error runRequire(RequireOp op);
  Error runBind(BindOp op);
  Error runDecide(DecideOp op);
  Error runExtents(ExtentsOp op);
  Error runView(ViewOp op);
  Error runScan(ScanOp op);
  Error runRecurrent(Operation *op, Value lengths);

  uint64_t seed;
  llvm::StringMap<int64_t> symbols;
  DenseMap<Value, HostArray> arrays;
};

} // namespace

Extent Evaluator::resolve(const Extent &extent) const {
  return extent.substitute([&](StringRef name) -> std::optional<Extent> {
    auto found = symbols.find(name);
    if (found == symbols.end())
      return std::nullopt;
    return found->second;
  });
}

SmallVector<int64_t> Evaluator::resolveShape(Value array) const {
  return llvm::map_to_vector(shapeOf(array), [&](const Extent &extent) {
    return resolve(extent).staticOr(-1);
  });
}

HostTensor Evaluator::allocate(Value array) const {
  return HostTensor::zeros(getHostType(elementTypeOf(array), Precision::Double),
                           resolveShape(array));
}

Error Evaluator::define(Value value, HostArray array) {
  arrays[value] = std::move(array);
  return Error::success();
}

Error Evaluator::bindArguments(func::FuncOp model,
                               ArrayRef<HostTensor> arguments, bool isLast) {
  if (arguments.size() != model.getNumArguments())
    return makeError("the model takes {0} tensors, but got {1}",
                     model.getNumArguments(), arguments.size());
  for (auto [value, tensor] : llvm::zip(model.getArguments(), arguments))
    for (auto [extent, size] : llvm::zip(shapeOf(value), tensor.shape))
      if (std::optional<StringRef> name = extent.trySymbol())
        symbols.try_emplace(*name, size);

  const Interface interface = Interface::read(model);
  for (const Dim &dim : interface.dims)
    if (auto found = symbols.find(dim.getSymbol());
        found != symbols.end() &&
        (found->second < dim.min || found->second > dim.max))
      return makeError("extent '{0}' is {1}, outside {2}..{3}", dim.name,
                       found->second, dim.min, dim.max);
  if (interface.flushes())
    symbols[kSpanSymbol] = interface.lag->steps.staticOr(
                               symbols.lookup(interface.lag->steps.str())) +
                           (isLast ? interface.lag->drain : 0);

  for (const Port &port : getArgumentPorts(interface)) {
    const HostTensor &tensor = arguments[port.index];
    const Value value = model.getArgument(port.index);
    if (tensor.shape != resolveShape(value))
      return makeError("input '{0}' has shape {1}, but should have {2}",
                       port.name, formatShape(toShape(tensor.shape)),
                       formatShape(port.shape));
    // Any float type will do, so that a float64 result can be fed back.
    HostArray array = HostArray::borrow(tensor);
    if (!isFloat(tensor.dtype) || !isFloat(port.dtype)) {
      if (tensor.dtype != port.dtype)
        return makeError("input '{0}' is {1}, but should be {2}", port.name,
                         getName(tensor.dtype), getName(port.dtype));
      array.dtype = getHostType(elementTypeOf(value));
    }
    arrays[value] = array;
  }
  return Error::success();
}

Error Evaluator::checkLengths(Value lengths, int64_t steps) const {
  if (!lengths)
    return Error::success();
  const HostArray array = lookup(lengths);
  Cursor cursor(array);
  for (int64_t count = array.getNumElements(); count > 0; --count)
    if (const int64_t length = cursor.next().integer;
        length < 0 || length > steps)
      return makeError("sequence length {0} is outside 0..{1}", length, steps);
  return Error::success();
}

Error Evaluator::runRequire(RequireOp op) {
  const Extent lhs = resolve(op.getLhs()), rhs = resolve(op.getRhs());
  if (lhs.isStatic() && rhs.isStatic() &&
      (op.getAtMost() ? provablyAtMost(lhs, rhs) : lhs == rhs))
    return Error::success();
  return makeError("an extent does not fit the model: {0}", op.getReason());
}

Error Evaluator::runBind(BindOp op) {
  const int64_t value = lookup(op.getSource())
                            .load(static_cast<int64_t>(op.getElement()))
                            .integer;
  if (value < getLeastValue(op.getSymbol()) || value > kMaxExtent)
    return makeError("extent '{0}' cannot be {1}",
                     dropZeroMarks(op.getSymbol().str()), value);
  symbols[op.getSymbol()] = value;
  return Error::success();
}

Error Evaluator::runDecide(DecideOp op) {
  const int64_t value = Cursor(lookup(op.getSource())).next().integer;
  const int64_t least = getLeastValue(op.getSymbol());
  const int64_t bound = resolve(op.getBound()).staticOr(-1);
  if (value < least || value > bound)
    return makeError("the data makes extent '{0}' {1}, outside {2}..{3}",
                     op.getDim().value_or(op.getSymbol()), value, least, bound);
  symbols[op.getSymbol()] = value;
  return runRegion(op.getRegion());
}

Error Evaluator::runExtents(ExtentsOp op) {
  HostTensor result = allocate(op);
  for (auto [index, extent] : llvm::enumerate(op.getValues())) {
    const std::optional<int64_t> value = resolve(extent).tryStatic();
    if (!value)
      return makeError("extent {0} has no value", extent);
    const auto at = static_cast<int64_t>(index);
    if (isFloat(result.dtype))
      result.setDouble(at, static_cast<double>(*value));
    else
      result.setInt(at, *value);
  }
  return define(op, std::move(result));
}

Error Evaluator::runView(ViewOp op) {
  const Shape indices = llvm::map_to_vector<4>(
      op.getIndices(), [&](const Extent &index) { return resolve(index); });
  std::optional<HostArray> view =
      lookup(op.getSource())
          .view(Access::fromIndices(indices, rankOf(op)), resolveShape(op));
  if (!view)
    return makeError("an extent puts a view outside its source");
  return define(op, *view);
}

Error Evaluator::runScan(ScanOp op) {
  const int64_t steps = resolve(op.getSteps()).staticOr(-1);
  if (steps < 0)
    return makeError("a loop cannot take {0} steps", resolve(op.getSteps()));
  if (Error error = checkLengths(op.getLengths(), steps))
    return error;
  // Copies the rows of the sequences that have a step at this position.
  auto copyActive = [&](int64_t position, Value value, HostTensor &target,
                        int64_t first) {
    const HostArray source = lookup(value);
    if (!op.getLengths())
      return source.copyTo(target, first);
    Cursor lengths(lookup(op.getLengths()));
    for (int64_t row = 0; row < source.shape[0]; ++row)
      if (position < lengths.next().integer)
        source[row].copyTo(target, first + row * source[row].getNumElements());
  };

  SmallVector<HostTensor> results = llvm::map_to_vector(
      op.getResults(), [&](Value result) { return allocate(result); });
  for (auto [init, state] : llvm::zip(op.getInits(), results))
    lookup(init).copyTo(state, 0);
  for (int64_t count = 0; count < steps; ++count) {
    if (op.getGuarded() && results[0].getInt(0) == 0)
      break;
    const int64_t position = op.getReverse() ? steps - 1 - count : count;
    for (auto [carry, state] : llvm::zip(op.getCarries(), results))
      arrays[carry] = HostArray::own(state);
    for (auto [slice, array] : llvm::zip(op.getSlices(), op.getSliced()))
      arrays.insert_or_assign(slice, lookup(array)[position]);
    if (Error error = run(*op.getBody()))
      return error;
    for (auto [next, state] : llvm::zip(op.getNextCarries(), results))
      copyActive(position, next, state, 0);
    for (auto [output, stack] :
         llvm::zip(op.getStepOutputs(),
                   llvm::drop_begin(results, op.getNumCarries())))
      copyActive(position, output, stack,
                 position * (stack.getNumElements() / steps));
  }
  for (auto [value, tensor] : llvm::zip(op.getResults(), results))
    arrays[value] = HostArray::own(std::move(tensor));
  return Error::success();
}

Error Evaluator::runRecurrent(Operation *op, Value lengths) {
  if (Error error = checkLengths(lengths, lookup(op->getOperand(0)).shape[0]))
    return error;
  SmallVector<HostTensor> results =
      runLayer(op, [&](Value value) { return lookup(value); });
  for (auto [value, tensor] : llvm::zip(op->getResults(), results))
    arrays[value] = HostArray::own(std::move(tensor));
  return Error::success();
}

/// Gives the results of the region's operation what the region yields.
Error Evaluator::runRegion(Region &region) {
  if (Error error = run(region.front()))
    return error;
  for (auto [result, yielded] : llvm::zip(region.getParentOp()->getResults(),
                                          region.front().back().getOperands()))
    arrays.insert_or_assign(result, lookup(yielded));
  return Error::success();
}

Error Evaluator::run(Operation *op) {
  for (Value result : op->getResults())
    for (const Extent &extent : shapeOf(result))
      if (resolve(extent).staticOr(-1) < 0)
        return makeError("extent {0} comes to {1}", extent, resolve(extent));
  if (auto constant = dyn_cast<ConstantOp>(op))
    return define(constant, HostArray::borrow(constant.getValue()));
  if (auto extents = dyn_cast<ExtentsOp>(op))
    return runExtents(extents);
  if (auto iota = dyn_cast<IotaOp>(op))
    return define(iota, HostArray::iota(resolveShape(iota)[0]));
  if (auto seedOp = dyn_cast<SeedOp>(op))
    return define(seedOp, HostArray::iota(1, static_cast<int64_t>(seed))[0]);
  if (auto view = dyn_cast<ViewOp>(op))
    return runView(view);
  if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    const HostArray source = lookup(reshape.getSource());
    HostTensor result = source.copy(source.dtype);
    result.shape = resolveShape(reshape);
    if (llvm::product_of(result.shape) != source.getNumElements())
      return makeError("an extent makes a reshape change the size");
    return define(reshape, std::move(result));
  }
  if (auto require = dyn_cast<RequireOp>(op))
    return runRequire(require);
  if (auto bind = dyn_cast<BindOp>(op))
    return runBind(bind);
  if (auto decide = dyn_cast<DecideOp>(op))
    return runDecide(decide);
  if (auto scan = dyn_cast<ScanOp>(op))
    return runScan(scan);
  if (auto stage = dyn_cast<StageOp>(op))
    return runRegion(stage.getRegion());
  if (auto branch = dyn_cast<IfOp>(op))
    return runRegion(isTrue(branch.getCondition()) ? branch.getThenRegion()
                                                   : branch.getElseRegion());
  if (auto lstm = dyn_cast<LstmOp>(op))
    return runRecurrent(op, lstm.getLengths());
  if (auto gru = dyn_cast<GruOp>(op))
    return runRecurrent(op, gru.getLengths());
  if (auto simple = dyn_cast<SimpleOp>(op))
    return runRecurrent(op, simple.getLengths());

  const SmallVector<HostArray, 3> operands = llvm::map_to_vector<3>(
      op->getOperands(), [&](Value value) { return lookup(value); });
  llvm::Expected<HostTensor> result =
      runKernel(op, operands, Precision::Double);
  if (!result)
    return result.takeError();
  return define(op->getResult(0), std::move(*result));
}

Error Evaluator::run(Block &block) {
  for (Operation &op : block.without_terminator())
    if (Error error = run(&op))
      return error;
  return Error::success();
}

llvm::Expected<std::vector<HostTensor>> evaluate(func::FuncOp model,
                                                 ArrayRef<HostTensor> arguments,
                                                 uint64_t seed, bool isLast) {
  Evaluator evaluator(seed);
  if (Error error = evaluator.bindArguments(model, arguments, isLast))
    return std::move(error);
  if (Error error = evaluator.run(model.front()))
    return std::move(error);

  std::vector<HostTensor> results(model.getNumResults());
  for (const Port &port : getResultPorts(Interface::read(model)))
    results[port.index] =
        evaluator.lookup(model.front().back().getOperand(port.index))
            .copy(isFloat(port.dtype) ? DType::Float64 : port.dtype);
  return results;
}

} // namespace rnnc
