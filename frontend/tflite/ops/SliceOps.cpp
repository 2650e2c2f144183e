// Operators that cut tensors up and join them.

#include "frontend/tflite/Operators.h"
#include "frontend/tflite/Patterns.h"

namespace rnnc::tflite {

/// The inputs, as integers of the output's scale.
static SmallVector<std::string> getJoinedParts(Op &op) {
  const TensorInfo &whole = op.output();
  SmallVector<std::string> parts;
  for (unsigned index = 0; index < std::max(op.getNumInputs(), 1U); ++index) {
    const TensorInfo &part = op.input(index);
    const bool rescales =
        part.scales.size() == 1 && whole.scales.size() == 1 &&
        (part.scales != whole.scales || part.zeroPoints != whole.zeroPoints);
    parts.push_back(rescales ? op.translation.getQuantizer(whole).toIntegers(
                                   op.b, op.real(index))
                             : op.raw(index));
  }
  return parts;
}

static void translateConcatenation(Op &op) {
  GraphBuilder &b = op.b;
  const auto &options = op.options<schema::ConcatOptions>();
  if (options.activation() != Activation::NONE)
    return op.fail("cannot have a fused activation");
  const std::optional<ListWrite> write =
      matchListWrite(op.frame.graph, op.info);
  if (!write)
    return op.setMoved(concat(b, getJoinedParts(op), options.axis()));
  auto get = [&](int tensor) { return op.frame.get(tensor, op.where).name; };
  const std::string position =
      b.add("Add", {castTo(b, get(write->position.tensor), DType::Int64),
                    b.addInt(write->position.offset)});
  op.isKnown = false;
  op.setMoved(b.add("ScatterND", {get(write->list),
                                  reshape(b, position, {1, 1}), op.raw(1)}));
}

static void expectCount(Op &op, int64_t declared, int64_t actual) {
  if (declared != actual)
    op.fail("its options count {0} parts, but it has {1}", declared, actual);
}

static void translatePack(Op &op) {
  const auto &options = op.options<schema::PackOptions>();
  expectCount(op, options.count(), op.getNumInputs());
  const std::string axis = op.b.addInts(options.axis());
  SmallVector<std::string> parts = getJoinedParts(op);
  for (std::string &part : parts)
    part = op.b.add("Unsqueeze", {part, axis});
  op.setMoved(concat(op.b, parts, options.axis()));
}

/// Without `sizes`, the parts are equal.
static SmallVector<std::string> splitForOutputs(Op &op, unsigned source,
                                                int64_t axis,
                                                const std::string &sizes) {
  op.output();
  return op.b.addWithOutputs("Split", {op.raw(source), sizes},
                             op.getNumOutputs(), intAttribute("axis", axis));
}

static void translateUnpack(Op &op) {
  const auto &options = op.options<schema::UnpackOptions>();
  expectCount(op, options.count(), op.getNumOutputs());
  const std::string axis = op.b.addInts(options.axis());
  for (auto [index, part] :
       llvm::enumerate(splitForOutputs(op, 0, options.axis(), "")))
    op.setMoved(op.b.add("Squeeze", {part, axis}), index);
}

static void translateSplit(Op &op) {
  expectCount(op, op.options<schema::SplitOptions>().count(),
              op.getNumOutputs());
  for (auto [index, part] :
       llvm::enumerate(splitForOutputs(op, 1, op.getInt(0), "")))
    op.setMoved(part, index, 1);
}

static std::string measureAxis(GraphBuilder &b, const std::string &x,
                               int64_t axis) {
  return b.add("Gather", {b.add("Shape", x), b.addInts(axis)});
}

/// A size of -1 takes what the others leave.
static void translateSplitV(Op &op) {
  GraphBuilder &b = op.b;
  const int64_t axis = op.getInt(2);
  std::string sizes = op.list(1);
  Ints isRest;
  for (const int64_t size : op.get(1).findInts().value_or(Ints()))
    isRest.push_back(size == -1);
  if (llvm::is_contained(isRest, 1)) {
    const std::string missing = b.add(
        "Sub", {measureAxis(b, op.raw(0), axis), b.add("ReduceSum", sizes)});
    sizes = b.add("Add", {sizes, b.add("Mul", {missing, b.addInts(isRest)})});
  }
  for (auto [index, part] :
       llvm::enumerate(splitForOutputs(op, 0, axis, sizes)))
    op.setMoved(part, index);
}

namespace {
/// One element of an input that has one for each axis.
struct Bound {
  Bound(Op &op, unsigned input, int64_t position) {
    const SmallVector<Term> terms =
        op.has(input) ? findTerms(op.frame.graph, op.info.inputs[input])
                      : SmallVector<Term>();
    if (position < static_cast<int64_t>(terms.size()) &&
        terms[position].isConstant())
      known = terms[position].offset;
    value =
        known ? op.b.addInts(*known)
              : op.b.add("Gather", {op.indices(input), op.b.addInts(position)});
  }

  std::optional<int64_t> known;
  /// A list of one int64.
  std::string value;
};
} // namespace

/// The number of elements in an input that has one for each axis.
static int64_t countBounds(Op &op, unsigned index) {
  constexpr int64_t kBitsInMask = 32;
  const TensorInfo &bounds = op.input(index);
  if (bounds.getRank() == 1 && bounds.freeShape[0] >= 0 &&
      bounds.shape[0] <= kBitsInMask) {
    op.translation.spend(bounds.shape[0]);
    return bounds.shape[0];
  }
  op.fail("{0} must have one number for each axis", quote(bounds.name));
  return 0;
}

/// A size of -1 reaches to the end of the axis.
static void translateSlice(Op &op) {
  GraphBuilder &b = op.b;
  std::string x = op.raw(0);
  for (const int64_t axis : llvm::seq(countBounds(op, 1))) {
    const Bound start(op, 1, axis), size(op, 2, axis);
    if (start.known.value_or(0) < 0 || size.known.value_or(0) < -1)
      return op.fail("a start or a size is negative");
    if (start.known == 0 && size.known == -1)
      continue;
    std::string end = size.known == -1
                          ? b.addInts(INT64_MAX)
                          : b.add("Add", {start.value, size.value});
    if (!size.known)
      end = b.add("Where", {b.add("Less", {size.value, b.addInt(0)}),
                            measureAxis(b, x, axis), end});
    x = b.add("Slice", {x, start.value, end, b.addInts(axis)});
  }
  op.setMoved(x);
}

/// NumPy's indexing, with a bit of each mask for each entry in the brackets.
static void translateStridedSlice(Op &op) {
  GraphBuilder &b = op.b;
  const auto &options = op.options<schema::StridedSliceOptions>();
  const int64_t count = countBounds(op, 1);
  const Ints strides = op.getInts(3);
  if (static_cast<int64_t>(strides.size()) != count)
    return op.fail("has {0} starts, but {1} strides", count, strides.size());
  auto isSet = [](uint32_t mask, int64_t entry) { return mask >> entry & 1; };
  std::string x = op.raw(0);
  int64_t axis = 0;
  for (int64_t entry = 0; entry < count; ++entry) {
    if (isSet(options.ellipsis_mask(), entry)) {
      // Counted from the end, the axis needs no rank.
      axis = 0;
      for (int64_t later = entry + 1; later < count; ++later)
        axis -= !isSet(options.new_axis_mask(), later);
      if (!llvm::has_single_bit<uint32_t>(options.ellipsis_mask()))
        return op.fail("has more than one ellipsis");
      continue;
    }
    const bool countsFromEnd = (static_cast<uint32_t>(options.ellipsis_mask()) &
                                llvm::maskTrailingOnes<uint32_t>(entry)) != 0;
    if (isSet(options.new_axis_mask(), entry)) {
      x = b.add("Unsqueeze", {x, b.addInts(countsFromEnd ? axis - 1 : axis++)});
      continue;
    }
    const bool isForwards = strides[entry] > 0;
    const bool startsAtEdge = isSet(options.begin_mask(), entry);
    const bool endsAtEdge = isSet(options.end_mask(), entry);
    const std::string start = startsAtEdge ? b.addInts(isForwards ? 0 : -1)
                                           : Bound(op, 1, entry).value;
    if (isSet(options.shrink_mask(), entry)) {
      x = b.add("Gather", {x, reshape(b, start, {})},
                intAttribute("axis", axis));
      axis += countsFromEnd;
      continue;
    }
    std::string end = endsAtEdge ? b.addInts(isForwards ? INT64_MAX : INT64_MIN)
                                 : Bound(op, 2, entry).value;
    if (options.end_is_offset() && !endsAtEdge)
      end = b.add("Add", {start, end});
    if (!startsAtEdge || !endsAtEdge || strides[entry] != 1)
      x = b.add("Slice",
                {x, start, end, b.addInts(axis), b.addInts(strides[entry])});
    ++axis;
  }
  op.setMoved(x);
}

static void translateGather(Op &op) {
  GraphBuilder &b = op.b;
  const auto &options = op.options<schema::GatherOptions>();
  const int64_t axis = options.axis();
  int64_t batchAxes = options.batch_axes();
  if (batchAxes < 0)
    batchAxes += op.input(1).getRank();
  if (batchAxes == 0)
    return op.setMoved(
        b.add("Gather", {op.raw(0), op.raw(1)}, intAttribute("axis", axis)));
  if (batchAxes != (axis < 0 ? axis + op.input(0).getRank() : axis))
    return op.fail("batch_dims is supported only if it is 0 or the axis");
  op.setMoved(
      b.add("GatherND",
            {op.raw(0), b.add("Unsqueeze", {op.indices(1), b.addInts(-1)})},
            intAttribute("batch_dims", batchAxes)));
}

static void translateGatherNd(Op &op) {
  op.setMoved(op.b.add("GatherND", {op.raw(0), op.indices(1)}));
}

static void translateEmbeddingLookup(Op &op) {
  if (!op.output().isFloat() || !op.input(1).isQuantized())
    return op.setMoved(op.b.add("Gather", {op.raw(1), op.raw(0)}), 0, 1);
  op.setReal(op.b.add("Gather", {op.symmetric(1), op.raw(0)}), 0, 1);
}

/// TFLite moves the start so that the update fits.
static void translateUpdateSlice(Op &op) {
  GraphBuilder &b = op.b;
  const Ints &whole = op.input(0).freeShape, &part = op.input(1).freeShape;
  if (whole.empty() || whole.size() != part.size())
    return op.fail("the tensor and its update must have one rank, above 0");
  Ints axes;
  for (const int64_t axis : llvm::seq(op.input(0).getRank()))
    if (whole[axis] != part[axis])
      axes.push_back(axis);
  if (axes.size() > 1)
    return op.fail("an update may be shorter along one axis only");
  const int64_t axis = axes.empty() ? 0 : axes[0];
  auto order = llvm::to_vector(llvm::seq(op.input(0).getRank()));
  std::swap(order[0], order[axis]);

  const std::string x = op.raw(0), update = op.raw(1);
  const std::string length = measureAxis(b, update, axis);
  const std::string start =
      b.add("Min", {b.add("Max", {Bound(op, 2, axis).value, b.addInt(0)}),
                    b.add("Sub", {measureAxis(b, x, axis), length})});
  const std::string rows =
      b.add("Add",
            {b.add("Range", {b.addInt(0), reshape(b, length, {}), b.addInt(1)}),
             start});
  op.setMoved(
      transpose(b,
                b.add("ScatterND", {transpose(b, x, order),
                                    b.add("Unsqueeze", {rows, b.addInts(1)}),
                                    transpose(b, update, order)}),
                order));
}

OperatorRows getSliceRows() {
  return {
      {Builtin::CONCATENATION, kAnyNumber, translateConcatenation},
      {Builtin::DYNAMIC_UPDATE_SLICE, 3, translateUpdateSlice},
      {Builtin::EMBEDDING_LOOKUP, 2, translateEmbeddingLookup},
      {Builtin::GATHER, 2, translateGather},
      {Builtin::GATHER_ND, 2, translateGatherNd},
      {Builtin::PACK, kAnyNumber, translatePack},
      {Builtin::SLICE, 3, translateSlice},
      {Builtin::SPLIT, 2, translateSplit},
      {Builtin::SPLIT_V, 3, translateSplitV},
      {Builtin::STRIDED_SLICE, 4, translateStridedSlice},
      {Builtin::UNPACK, 1, translateUnpack},
  };
}

} // namespace rnnc::tflite
