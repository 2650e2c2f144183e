#include "tools/rnnc/data/BatchAxes.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Interface.h"

#include "llvm/ADT/TypeSwitch.h"

namespace rnnc {

namespace {
/// What is known of how an array depends on the examples.
struct Spread {
  enum class Kind : uint8_t {
    /// It depends on none of them.
    Shared,
    /// Position `i` along `axis` belongs to example `i / inner % batch` alone.
    /// A reshape may have merged other axes into that one.
    Rows,
    /// Nothing is known.
    Mixed,
  };
  static Spread shared(uint64_t even) { return {Kind::Shared, even}; }
  static Spread rows(unsigned axis, Extent inner = 1) {
    return {Kind::Rows, 0, axis, std::move(inner)};
  }

  bool isShared() const { return kind == Kind::Shared; }
  bool isRows() const { return kind == Kind::Rows; }
  bool isEven(unsigned along) const { return even >> along & 1; }
  bool operator==(const Spread &other) const {
    return kind == other.kind && even == other.even && axis == other.axis &&
           inner == other.inner;
  }

  /// For an operation that pairs the elements of this array and another.
  Spread meet(const Spread &other) const {
    if (isShared() && other.isShared())
      return shared(even & other.even);
    if (other.isRows() && isEven(other.axis))
      return other;
    return isRows() && (other.isEven(axis) || *this == other) ? *this
                                                              : Spread();
  }
  /// For an operation that mixes the positions along the axes in `mask`.
  Spread mix(uint64_t mask) const {
    if (isShared())
      return shared(even & ~mask);
    return mask >> axis & 1 ? Spread() : *this;
  }
  /// With the first `from` axes replaced by `to` others, which it repeats over.
  Spread shift(unsigned from, unsigned to) const {
    if (isShared())
      return shared(even >> from << to | llvm::maskTrailingOnes<uint64_t>(to));
    return isRows() && axis >= from ? rows(axis - from + to, inner) : Spread();
  }

  Kind kind = Kind::Mixed;
  /// If shared, a bit for each axis along which the elements are all equal.
  uint64_t even = 0;
  unsigned axis = 0;
  Extent inner = 1;
};

/// Follows the examples from a block's arguments to what it yields.
class BatchTracer {
public:
  explicit BatchTracer(Extent batch) : batch(std::move(batch)) {}

  SmallVector<Spread> traceBlock(Block &block, ArrayRef<Spread> arguments);

private:
  Spread meetAll(ValueRange values) const;
  /// Whether some extent changes with the number of examples.
  bool followsBatch(ArrayRef<Extent> extents) const;
  Spread mixLastAxes(Operation *op, unsigned kept) const;
  Spread traceView(ViewOp view) const;
  Spread traceReshape(ReshapeOp reshape) const;
  Spread traceGather(GatherOp gather) const;
  Spread traceArray(Operation *op) const;
  SmallVector<Spread> traceLayer(Operation *layer) const;
  SmallVector<Spread> traceScan(ScanOp scan);
  SmallVector<Spread> traceResults(Operation *op);

  const Extent batch;
  DenseMap<Value, Spread> known;
};
} // namespace

constexpr uint64_t kEveryAxis = ~uint64_t{0};

/// The mask of all axes from `first` on.
static uint64_t maskAxesFrom(unsigned first) { return kEveryAxis << first; }

/// Exporters store an initial state once for each row of a fixed batch.
static Spread traceConstant(ConstantOp constant) {
  const ArrayRef<char> bytes = getRawData(constant.getValue());
  if (constant.getValue().isSplat() || bytes.empty())
    return Spread::shared(kEveryAxis);
  uint64_t even = 0;
  size_t whole = bytes.size();
  for (auto [axis, extent] : llvm::enumerate(shapeOf(constant))) {
    const size_t row = whole / extent.getStatic();
    bool isEven = true;
    for (size_t at = 0; isEven && at < bytes.size(); at += whole)
      isEven =
          bytes.slice(at, whole - row) == bytes.slice(at + row, whole - row);
    even |= static_cast<uint64_t>(isEven) << axis;
    whole = row;
  }
  return Spread::shared(even);
}

Spread BatchTracer::meetAll(ValueRange values) const {
  Spread all = Spread::shared(kEveryAxis);
  for (const Value value : values)
    all = all.meet(known.lookup(value));
  return all;
}

bool BatchTracer::followsBatch(ArrayRef<Extent> extents) const {
  const std::optional<StringRef> symbol = batch.trySymbol();
  return symbol && llvm::any_of(extents, [&](const Extent &extent) {
           return extent.mentions(*symbol);
         });
}

Spread BatchTracer::mixLastAxes(Operation *op, unsigned kept) const {
  if (followsBatch(shapeOf(op->getOperand(0)).drop_front(kept)))
    return {};
  return meetAll(op->getOperands()).mix(maskAxesFrom(kept));
}

Spread BatchTracer::traceView(ViewOp view) const {
  const Spread source = known.lookup(view.getSource());
  const Access access = view.getAccess();
  const ArrayRef<Extent> shape = shapeOf(view);
  const auto sourceAxes = llvm::seq(access.getSourceRank());
  if (source.isShared()) {
    uint64_t even = kEveryAxis;
    for (const unsigned from : sourceAxes) {
      if (source.isEven(from))
        continue;
      if (followsBatch(access.getIndices()[from]))
        return {};
      for (auto [axis, steps] : llvm::enumerate(access.steps))
        if (steps[from] != 0 && shape[axis] != 1)
          even &= ~(uint64_t{1} << axis);
    }
    return Spread::shared(even);
  }
  if (!source.isRows())
    return {};

  const unsigned from = source.axis;
  for (const unsigned axis : llvm::seq(access.getViewRank())) {
    const Shape &steps = access.steps[axis];
    if (llvm::any_of(sourceAxes, [&](unsigned other) {
          return other != from &&
                 (steps[other] != 0 || followsBatch(access.start[other]));
        }))
      continue;
    if (access.getIndices()[from] == Access::index(axis) &&
        shape[axis] == shapeOf(view.getSource())[from])
      return Spread::rows(axis, source.inner);
    if (steps[from] != source.inner || shape[axis] != batch)
      continue;
    // It splits a merged axis. The other parts must stay within one example.
    Access rest = access;
    for (auto [part, own] : llvm::enumerate(rest.steps))
      if (part == axis || own[from].exactDiv(source.inner * batch))
        own[from] = 0;
    if (rest.start[from].exactDiv(source.inner * batch))
      rest.start[from] = 0;
    const auto [lowest, highest] = rest.getReach(shape, from);
    if (provablyAtMost(0, lowest) && provablyAtMost(highest + 1, source.inner))
      return Spread::rows(axis);
  }
  return {};
}

Spread BatchTracer::traceReshape(ReshapeOp reshape) const {
  const Spread source = known.lookup(reshape.getSource());
  const ArrayRef<Extent> from = shapeOf(reshape.getSource()),
                         to = shapeOf(reshape);
  if (llvm::is_contained(from, 0))
    return {};
  const Shape before = rowMajorStrides(from), after = rowMajorStrides(to);
  if (source.isRows())
    for (const unsigned axis : llvm::seq(to.size()))
      if (auto inner =
              (before[source.axis] * source.inner).exactDiv(after[axis]);
          inner && to[axis].exactDiv(*inner * batch))
        return Spread::rows(axis, *inner);
  if (!source.isShared())
    return {};
  // An axis is even if each uneven one lies wholly inside or outside it.
  uint64_t even = kEveryAxis;
  for (const unsigned axis : llvm::seq(to.size()))
    for (const unsigned old : llvm::seq(from.size()))
      if (!source.isEven(old) && from[old] != 1 &&
          !after[axis].exactDiv(before[old] * from[old]) &&
          !before[old].exactDiv(after[axis] * to[axis]))
        even &= ~(uint64_t{1} << axis);
  return Spread::shared(even);
}

/// The axis along which an array holds 0, 1, 2 and so on, whatever its others.
static std::optional<unsigned> findCountingAxis(Value array) {
  if (array.getDefiningOp<IotaOp>())
    return 0;
  auto view = array.getDefiningOp<ViewOp>();
  if (const auto from =
          view ? findCountingAxis(view.getSource()) : std::nullopt)
    for (const unsigned axis : llvm::seq(rankOf(array)))
      if (view.getAccess().getIndices()[*from] == Access::index(axis))
        return axis;
  return std::nullopt;
}

Spread BatchTracer::traceGather(GatherOp gather) const {
  const Spread table = known.lookup(gather.getTable());
  const unsigned count = gather.getIndices().size(),
                 rank = rankOf(gather.getIndices()[0]);
  SmallVector<Value> indices = gather.getIndices();
  Spread slices = table.shift(count, rank);
  Shape indexed(shapeOf(gather.getTable()).take_front(count));
  // Each example may look into its own row, as for the values of a TopK.
  if (table.isRows() && table.axis < count) {
    const Value own = indices[table.axis];
    const std::optional<unsigned> axis = findCountingAxis(own);
    if (!axis || shapeOf(own)[*axis] != indexed[table.axis])
      return {};
    slices = Spread::rows(*axis, table.inner);
    indices.erase(indices.begin() + table.axis);
    indexed.erase(indexed.begin() + table.axis);
  }
  Spread chosen = meetAll(indices);
  if (chosen.isShared())
    chosen.even |= maskAxesFrom(rank);
  return followsBatch(indexed) ? Spread() : chosen.meet(slices);
}

Spread BatchTracer::traceArray(Operation *op) const {
  const unsigned rank = rankOf(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Spread>(op)
      .Case(traceConstant)
      .Case<IotaOp, SeedOp>([](auto) { return Spread::shared(0); })
      .Case([&](ExtentsOp extents) {
        return followsBatch(extents.getValues()) ? Spread() : Spread::shared(0);
      })
      .Case([&](ViewOp view) { return traceView(view); })
      .Case([&](ReshapeOp reshape) { return traceReshape(reshape); })
      .Case([&](GatherOp gather) { return traceGather(gather); })
      .Case([&](MapOp map) { return meetAll(map.getInputs()); })
      .Case([&](ConcatOp concat) {
        const unsigned axis = concat.getAxis();
        return followsBatch(shapeOf(concat)[axis])
                   ? Spread()
                   : meetAll(concat.getInputs()).mix(uint64_t{1} << axis);
      })
      .Case<ContractOp, ReduceOp>([&](auto) { return mixLastAxes(op, rank); })
      .Case([&](SortOp) { return mixLastAxes(op, rank - 1); })
      .Case([&](DftOp) { return mixLastAxes(op, rank - 2); })
      .Default([&](Operation *) {
        return isa<ScatterOp>(op) && meetAll(op->getOperands()).isShared() &&
                       !llvm::any_of(op->getOperands(),
                                     [&](Value operand) {
                                       return followsBatch(shapeOf(operand));
                                     })
                   ? Spread::shared(0)
                   : Spread();
      });
}

SmallVector<Spread> BatchTracer::traceLayer(Operation *layer) const {
  // The layers' operands begin with x, w, r and bias.
  const OperandRange operands = layer->getOperands();
  auto lstm = dyn_cast<LstmOp>(layer);
  Spread state = known.lookup(operands[0]).shift(1, 0);
  for (auto [index, operand] : llvm::drop_begin(llvm::enumerate(operands))) {
    if (index >= 4 && !(lstm && operand == lstm.getPeepholes()))
      state = state.meet(known.lookup(operand));
    else if (!known.lookup(operand).isShared())
      state = {};
  }
  state = followsBatch(shapeOf(operands[0])[0]) ? Spread()
                                                : state.mix(maskAxesFrom(1));
  SmallVector<Spread> results(layer->getNumResults(), state);
  results[0] = state.shift(0, 1).mix(1);
  return results;
}

SmallVector<Spread> BatchTracer::traceScan(ScanOp scan) {
  Spread lengths = Spread::shared(kEveryAxis);
  if (scan.getLengths())
    lengths = known.lookup(scan.getLengths());
  if (lengths.isShared())
    lengths.even |= maskAxesFrom(1);
  SmallVector<Spread> arguments, before, results;
  for (const Value init : scan.getInits())
    arguments.push_back(known.lookup(init).meet(lengths));
  for (const Value sliced : scan.getSliced())
    arguments.push_back(known.lookup(sliced).shift(1, 0));
  // Each round can only lose knowledge of the state, so this ends.
  const unsigned carries = scan.getNumCarries();
  do {
    before = arguments;
    results = traceBlock(*scan.getBody(), arguments);
    for (const unsigned index : llvm::seq(carries))
      results[index] = arguments[index] = arguments[index].meet(results[index]);
  } while (arguments != before);
  if (followsBatch(scan.getSteps()) ||
      (scan.getGuarded() && !results[0].isShared()))
    return {};
  for (Spread &stacked : llvm::drop_begin(results, carries))
    stacked = stacked.meet(lengths).shift(0, 1).mix(1);
  return results;
}

/// Gives no results if nothing is known of them.
SmallVector<Spread> BatchTracer::traceResults(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return traceScan(scan);
  if (isa<LstmOp, GruOp, SimpleOp>(op))
    return traceLayer(op);
  if (!isa<IfOp, DecideOp>(op)) {
    if (op->getNumResults() != 1)
      return {};
    return {traceArray(op)};
  }
  if (!meetAll(op->getOperands()).isShared())
    return {};
  SmallVector<Spread> results(op->getNumResults(), Spread::shared(kEveryAxis));
  for (Region &region : op->getRegions())
    for (auto [index, own] : llvm::enumerate(traceBlock(region.front(), {})))
      results[index] = results[index].meet(own);
  return results;
}

SmallVector<Spread> BatchTracer::traceBlock(Block &block,
                                            ArrayRef<Spread> arguments) {
  for (auto [argument, spread] : llvm::zip(block.getArguments(), arguments))
    known[argument] = spread;
  for (Operation &op : block.without_terminator()) {
    SmallVector<Spread> spreads = traceResults(&op);
    spreads.resize(op.getNumResults());
    for (auto [result, spread] : llvm::zip(op.getResults(), spreads))
      known[result] = spread;
  }
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return known.lookup(value); });
}

std::optional<SmallVector<unsigned>>
proveBatchAxes(func::FuncOp model, ArrayRef<std::optional<unsigned>> axes) {
  std::optional<Extent> batch;
  SmallVector<Spread> arguments;
  for (auto [argument, axis] : llvm::zip_equal(model.getArguments(), axes)) {
    arguments.push_back(axis ? Spread::rows(*axis) : Spread::shared(0));
    if (!axis)
      continue;
    const Extent &extent = shapeOf(argument)[*axis];
    if (batch.value_or(extent) != extent ||
        llvm::any_of(argument.getUsers(), llvm::IsaPred<BindOp>))
      return std::nullopt;
    batch = extent;
  }
  SmallVector<unsigned> found;
  const SmallVector<Spread> results =
      BatchTracer(*batch).traceBlock(model.front(), arguments);
  for (auto [type, result] : llvm::zip_equal(model.getResultTypes(), results)) {
    if (!result.isRows() ||
        cast<ArrayType>(type).getShape()[result.axis] != *batch)
      return std::nullopt;
    found.push_back(result.axis);
  }
  return found;
}

bool makesOneStep(func::FuncOp model) {
  SmallVector<Extent> steps;
  model.walk([&](Operation *op) {
    if (isa<LstmOp, GruOp, SimpleOp>(op))
      steps.push_back(shapeOf(op->getOperand(0))[0]);
    else if (auto scan = dyn_cast<ScanOp>(op))
      steps.push_back(scan.getSteps());
  });
  const Interface interface = Interface::read(model);
  return !steps.empty() && llvm::all_of(steps, [&](const Extent &count) {
    const Dim *dim = findDim(interface.dims, count.trySymbol().value_or(""));
    return count.staticOr(dim ? dim->max : kMaxExtent) == 1;
  });
}

} // namespace rnnc
