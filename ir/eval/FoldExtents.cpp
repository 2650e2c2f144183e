// Shape arithmetic: small arrays whose elements are symbolic.

#include "ir/Limits.h"
#include "ir/dialect/External.h"
#include "ir/eval/Fold.h"
#include "ir/eval/HostKernels.h"
#include "ir/eval/SymbolicScalar.h"

namespace rnnc {

/// The most elements that symbolic arithmetic works on.
constexpr int64_t kMaxSymbolicElements = 64;
/// The most that are read from a constant, such as the sizes of a long Split.
constexpr int64_t kMaxKnownElements = 1 << 16;
/// How many operations back `simplifyExtents` and `getKnownExtents` look.
/// Chains are short, since all that cannot wrap or round was folded as it was
/// built.
constexpr unsigned kMaxFoldedDepth = 24, kMaxKnownDepth = 256;

namespace {

/// Evaluates arrays of symbolic numbers. The numbers live in a pool, and an
/// array holds indices into it, so the evaluator's own kernels can gather and
/// join it.
class SymbolicReader {
public:
  /// See SymbolicScalar.h for `unwrapped`.
  SymbolicReader(int64_t limit, unsigned maxDepth, Shape *unwrapped)
      : limit(limit), maxDepth(maxDepth), unwrapped(unwrapped) {}

  std::optional<Shape> readExtents(Value array);
  bool sawExtentsOp() const { return symbolic; }

private:
  using Numbers = SmallVector<SymbolicScalar, 4>;

  std::optional<HostArray> read(Value array, unsigned depth);
  std::optional<HostArray> compute(Value array, ArrayRef<int64_t> shape,
                                   unsigned depth);
  std::optional<HostArray> move(Operation *op,
                                MutableArrayRef<HostArray> operands);
  Numbers lookup(const HostArray &positions) const;
  HostArray add(ArrayRef<SymbolicScalar> numbers, ArrayRef<int64_t> shape);

  int64_t limit;
  unsigned maxDepth;
  Shape *unwrapped;
  bool symbolic = false;
  std::vector<SymbolicScalar> pool;
  DenseMap<Value, std::optional<HostArray>> known;
};

} // namespace

static HostArray reshape(const HostArray &array, ArrayRef<int64_t> shape) {
  HostTensor tensor = array.copy(DType::Int64);
  tensor.shape.assign(shape);
  return HostArray::own(std::move(tensor));
}

HostArray SymbolicReader::add(ArrayRef<SymbolicScalar> numbers,
                              ArrayRef<int64_t> shape) {
  const auto first = static_cast<int64_t>(pool.size());
  // What is too long to write down is left for the run to compute.
  auto isShort = [](const Extent &extent) {
    return extent.isStatic() || extent.str().size() <= limits::kExtentLength;
  };
  for (const SymbolicScalar &number : numbers)
    pool.push_back(isShort(number.numerator) && isShort(number.denominator)
                       ? number
                       : SymbolicScalar::unknown());
  return reshape(HostArray::iota(llvm::product_of(shape), first), shape);
}

SymbolicReader::Numbers
SymbolicReader::lookup(const HostArray &positions) const {
  Numbers numbers;
  for (int64_t at : positions.getOffsets())
    numbers.push_back(pool[positions.load(positions.offset + at).integer]);
  return numbers;
}

/// Runs a concat, a gather or a scatter, whose indices must be static.
std::optional<HostArray>
SymbolicReader::move(Operation *op, MutableArrayRef<HostArray> operands) {
  size_t firstIndex = isa<GatherOp>(op) ? 1 : operands.size();
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    if (scatter.getCombiner())
      return std::nullopt;
    firstIndex = 2;
  }
  for (HostArray &operand : operands.drop_front(firstIndex)) {
    HostTensor indices = HostTensor::zeros(DType::Int64, operand.shape);
    int64_t at = 0;
    for (const SymbolicScalar &number : lookup(operand)) {
      if (!number.isStaticInteger())
        return std::nullopt;
      indices.setInt(at++, number.numerator.getStatic());
    }
    operand = HostArray::own(std::move(indices));
  }
  std::optional<HostTensor> result = llvm::expectedToOptional(
      runKernel(op, operands, Precision::Native, DType::Int64));
  if (!result)
    return std::nullopt;
  return HostArray::own(std::move(*result));
}

std::optional<HostArray>
SymbolicReader::compute(Value array, ArrayRef<int64_t> shape, unsigned depth) {
  Operation *op = array.getDefiningOp();
  const int64_t count = llvm::product_of(shape);
  const Type type = elementTypeOf(array);
  Numbers numbers;
  if (auto extents = dyn_cast_or_null<ExtentsOp>(op)) {
    symbolic = true;
    // An int64 here is the size of something that exists, so it fits.
    for (const Extent &extent : extents.getValues())
      numbers.push_back(type.isInteger(64)
                            ? SymbolicScalar{extent}
                            : storeSymbolic({extent}, type, unwrapped));
    return add(numbers, shape);
  }
  if (isExternal(array))
    return std::nullopt;
  if (std::optional<HostArray> constant = HostArray::matchConstant(array)) {
    Cursor cursor(*constant);
    for (int64_t index = 0; index < count; ++index)
      numbers.push_back(SymbolicScalar::fromElement(cursor.next(), type));
    return add(numbers, shape);
  }
  if (!isa_and_nonnull<ViewOp, ReshapeOp, ConcatOp, GatherOp, ScatterOp, MapOp,
                       ReduceOp>(op))
    return std::nullopt;

  SmallVector<HostArray, 3> operands;
  for (Value operand : op->getOperands()) {
    std::optional<HostArray> positions = read(operand, depth + 1);
    if (!positions)
      return std::nullopt;
    operands.push_back(std::move(*positions));
  }
  if (auto view = dyn_cast<ViewOp>(op))
    return operands[0].view(view.getAccess(), shape);
  if (isa<ReshapeOp>(op))
    return reshape(operands[0], shape);
  if (!isa<MapOp, ReduceOp>(op))
    return move(op, operands);

  SmallVector<Numbers, 3> inputs;
  for (const HostArray &operand : operands)
    inputs.push_back(lookup(operand));
  for (int64_t index = 0; index < count; ++index) {
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      const size_t size = inputs[0].size() / count;
      numbers.push_back(combineSymbolic(
          reduce, ArrayRef(inputs[0]).slice(index * size, size), unwrapped));
      continue;
    }
    Numbers arguments;
    for (const Numbers &input : inputs)
      arguments.push_back(input[index]);
    numbers.push_back(runSymbolic(cast<MapOp>(op), arguments, unwrapped));
  }
  return add(numbers, shape);
}

std::optional<HostArray> SymbolicReader::read(Value array, unsigned depth) {
  const std::optional<SmallVector<int64_t>> shape = tryStatic(shapeOf(array));
  if (!shape || depth > maxDepth ||
      !provablyAtMost(typeOf(array).getNumElements(), limit))
    return std::nullopt;
  if (!known.contains(array))
    known.insert_or_assign(array, compute(array, *shape, depth));
  return known.at(array);
}

std::optional<Shape> SymbolicReader::readExtents(Value array) {
  const std::optional<HostArray> positions =
      isa<IntegerType>(elementTypeOf(array)) ? read(array, 0) : std::nullopt;
  if (!positions)
    return std::nullopt;
  Shape values;
  for (const SymbolicScalar &number : lookup(*positions)) {
    if (!number.isInteger())
      return std::nullopt;
    values.push_back(number.numerator);
  }
  return values;
}

std::optional<Shape> simplifyExtents(Operation *op) {
  if (auto extents = dyn_cast<ExtentsOp>(op);
      extents && !tryStatic(extents.getValues()))
    return std::nullopt;
  SymbolicReader reader(kMaxSymbolicElements, kMaxFoldedDepth, nullptr);
  std::optional<Shape> values = reader.readExtents(op->getResult(0));
  return reader.sawExtentsOp() ? values : std::nullopt;
}

std::optional<Shape> getKnownExtents(Value array, Shape *unwrapped) {
  if (typeOf(array).getNumElements() == 0)
    return Shape();
  Shape ignored;
  return SymbolicReader(kMaxKnownElements, kMaxKnownDepth,
                        unwrapped ? unwrapped : &ignored)
      .readExtents(array);
}

} // namespace rnnc
