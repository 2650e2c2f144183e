#include "ir/eval/HostKernels.h"

#include "ir/dialect/Scalar.h"
#include "ir/eval/HostFourier.h"
#include "ir/eval/HostScalar.h"

#include <cmath>
#include <numeric>

namespace rnnc {

using Operands = ArrayRef<HostArray>;

/// A tensor whose elements, in row-major order, are what `next` returns.
static HostTensor generate(DType dtype, ArrayRef<int64_t> shape,
                           function_ref<Element()> next) {
  HostTensor result = HostTensor::zeros(dtype, shape);
  for (int64_t index = 0, end = result.getNumElements(); index < end; ++index)
    storeElement(dtype, result.bytes.data(), index, next());
  return result;
}

static llvm::Expected<HostTensor> runMap(MapOp map, Operands inputs,
                                         DType dtype, Precision precision) {
  struct Instruction {
    ScalarFunction function;
    std::array<unsigned, 3> operands;
  };
  // Each scalar has a register: first the arguments, then the results.
  llvm::SmallDenseMap<Value, unsigned, 16> numbers;
  for (BlockArgument argument : map.getBody()->getArguments())
    numbers[argument] = argument.getArgNumber();
  SmallVector<Instruction> program;
  for (Operation &op : map.getBody()->without_terminator()) {
    Instruction instruction{getScalarFunction(&op, precision), {}};
    if (!instruction.function)
      return llvm::createStringError("cannot evaluate " +
                                     op.getName().getStringRef());
    for (auto [number, value] :
         llvm::zip(instruction.operands, op.getOperands()))
      number = numbers[value];
    numbers[op.getResult(0)] = inputs.size() + program.size();
    program.push_back(std::move(instruction));
  }

  SmallVector<Element> registers(inputs.size() + program.size());
  SmallVector<Cursor, 3> cursors(inputs.begin(), inputs.end());
  const unsigned yielded = numbers[map.getYielded()];
  return generate(dtype, inputs[0].shape, [&] {
    Element *next = registers.data();
    for (Cursor &cursor : cursors)
      *next++ = cursor.next();
    for (const auto &[function, from] : program)
      *next++ =
          function(registers[from[0]], registers[from[1]], registers[from[2]]);
    return registers[yielded];
  });
}

static HostTensor runContract(ContractOp op, Operands operands, DType dtype) {
  const size_t rank = rankOf(op);
  const HostArray &lhs = operands[0], &rhs = operands[1];
  const std::vector<int64_t> left = lhs.dropAxes(rank).getOffsets();
  const std::vector<int64_t> right = rhs.dropAxes(rank).getOffsets();
  Cursor lhsRows(lhs.takeAxes(rank)), rhsRows(rhs.takeAxes(rank));
  std::optional<Cursor> init, scales;
  if (op.getInit())
    init.emplace(operands[2]);
  if (op.getScale())
    scales.emplace(operands.back());
  const bool areFloats = isFloat(dtype);
  return generate(dtype, ArrayRef(lhs.shape).take_front(rank), [&] {
    Element sum = init ? init->next() : Element{};
    const double scale = scales ? scales->next().real : 1;
    const int64_t a = lhsRows.nextOffset(), b = rhsRows.nextOffset();
    for (size_t k = 0; k < left.size(); ++k) {
      const Element x = lhs.load(a + left[k]), y = rhs.load(b + right[k]);
      if (scales)
        sum.real += x.real * (static_cast<double>(y.integer) * scale);
      else if (areFloats)
        sum.real += x.real * y.real;
      else
        sum = combine(Combiner::Add, false, sum,
                      combine(Combiner::Mul, false, x, y));
    }
    return sum;
  });
}

static HostTensor runReduce(ReduceOp op, const HostArray &source, DType dtype) {
  const Combiner combiner = op.getCombiner();
  const Element neutral =
      toElement(getNeutralElement(combiner, elementTypeOf(op)));
  const int64_t depth = source.dropAxes(rankOf(op)).getNumElements();
  const bool areFloats = isFloat(dtype);
  Cursor cursor(source);
  return generate(dtype, source.takeAxes(rankOf(op)).shape, [&] {
    Element total = neutral;
    for (int64_t k = 0; k < depth; ++k)
      total = combine(combiner, areFloats, total, cursor.next());
    return total;
  });
}

static HostTensor runConcat(Operands inputs, unsigned axis, DType dtype) {
  SmallVector<int64_t> shape = inputs[0].shape;
  for (const HostArray &input : inputs.drop_front())
    shape[axis] += input.shape[axis];
  HostTensor result = HostTensor::zeros(dtype, shape);
  const int64_t pitch = llvm::product_of(ArrayRef(shape).drop_front(axis));
  int64_t first = 0;
  for (const HostArray &input : inputs) {
    Cursor rows(input.takeAxes(axis));
    HostArray row = input.dropAxes(axis);
    for (int64_t at = 0; at < result.getNumElements(); at += pitch) {
      row.offset = rows.nextOffset();
      row.copyTo(result, at + first);
    }
    first += row.getNumElements();
  }
  return result;
}

/// The offset in `table` of each slice that `indices` choose.
static llvm::Expected<std::vector<int64_t>> locateSlices(const HostArray &table,
                                                         Operands indices) {
  std::vector<int64_t> offsets(indices[0].getNumElements(), table.offset);
  for (auto [array, extent, stride] :
       llvm::zip(indices, table.shape, table.strides)) {
    Cursor cursor(array);
    for (int64_t &offset : offsets) {
      const int64_t index = cursor.next().integer;
      if (index < -extent || index >= extent)
        return llvm::createStringError("index " + Twine(index) +
                                       " is outside an axis of extent " +
                                       Twine(extent));
      offset += (index < 0 ? index + extent : index) * stride;
    }
  }
  return offsets;
}

static llvm::Expected<HostTensor> runGather(const HostArray &table,
                                            Operands indices, DType dtype) {
  llvm::Expected<std::vector<int64_t>> offsets = locateSlices(table, indices);
  if (!offsets)
    return offsets.takeError();
  HostArray slice = table.dropAxes(indices.size());
  SmallVector<int64_t> shape = indices[0].shape;
  shape.append(slice.shape);
  HostTensor result = HostTensor::zeros(dtype, shape);
  int64_t first = 0;
  for (int64_t offset : *offsets) {
    slice.offset = offset;
    slice.copyTo(result, first);
    first += slice.getNumElements();
  }
  return result;
}

static llvm::Expected<HostTensor> runScatter(ScatterOp op, Operands operands,
                                             DType dtype) {
  HostTensor result = operands[0].copy(dtype);
  const HostArray table = HostArray::borrow(result);
  const Operands indices = operands.drop_front(2);
  llvm::Expected<std::vector<int64_t>> offsets = locateSlices(table, indices);
  if (!offsets)
    return offsets.takeError();
  const int64_t size = table.dropAxes(indices.size()).getNumElements();
  const std::optional<Combiner> combiner = op.getCombiner();
  const bool areFloats = isFloat(dtype);
  Cursor updates(operands[1]);
  for (int64_t offset : *offsets) {
    for (int64_t at = offset; at < offset + size; ++at) {
      Element update = updates.next();
      if (combiner)
        update = combine(*combiner, areFloats, table.load(at), update);
      storeElement(dtype, result.bytes.data(), at, update);
    }
  }
  return result;
}

static HostTensor runSort(const HostArray &keys, bool descending) {
  HostTensor result = HostTensor::zeros(DType::Int64, keys.shape);
  const bool areFloats = isFloat(keys.dtype);
  auto less = [&](Element x, Element y) {
    if (!areFloats)
      return x.integer < y.integer;
    return x.real < y.real || (std::isnan(y.real) && !std::isnan(x.real));
  };
  std::vector<Element> row(keys.shape.back());
  std::vector<int64_t> order(row.size());
  Cursor cursor(keys);
  for (int64_t at = 0; at < result.getNumElements();) {
    for (Element &key : row)
      key = cursor.next();
    std::iota(order.begin(), order.end(), 0);
    llvm::sort(order, [&](int64_t a, int64_t b) {
      if (less(row[a], row[b]) || less(row[b], row[a]))
        return less(row[a], row[b]) != descending;
      return a < b;
    });
    for (int64_t position : order)
      result.setInt(at++, position);
  }
  return result;
}

llvm::Expected<HostTensor> runKernel(Operation *op, Operands operands,
                                     Precision precision,
                                     std::optional<DType> as) {
  const DType dtype =
      as.value_or(getHostType(elementTypeOf(op->getResult(0)), precision));
  if (auto map = dyn_cast<MapOp>(op))
    return runMap(map, operands, dtype, precision);
  if (auto contract = dyn_cast<ContractOp>(op))
    return runContract(contract, operands, dtype);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return runReduce(reduce, operands[0], dtype);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return runConcat(operands, concat.getAxis(), dtype);
  if (isa<GatherOp>(op))
    return runGather(operands[0], operands.drop_front(), dtype);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return runScatter(scatter, operands, dtype);
  if (auto dft = dyn_cast<DftOp>(op))
    return runDft(dft, operands, dtype);
  if (auto sort = dyn_cast<SortOp>(op))
    return runSort(operands[0], sort.getDescending());
  return llvm::createStringError("cannot evaluate " +
                                 op->getName().getStringRef());
}

} // namespace rnnc
