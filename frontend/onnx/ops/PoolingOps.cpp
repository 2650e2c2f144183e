// Pooling, as reductions of sliding windows. Like convolutions, they work with
// the channel last.

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Axes.h"
#include "frontend/onnx/ops/Window.h"
#include "ir/dialect/Scalar.h"

namespace rnnc {

namespace {

class Pool {
public:
  /// A global pool has one window, over all spatial axes.
  static FailureOr<Pool> read(Node &node, ArrayBuilder &b);

  /// The windows of `source`, padded with what `combiner` ignores.
  Value slide(Combiner combiner, Value source) const {
    return window->slide(
        b, source,
        b.splat(getNeutralElement(combiner, elementTypeOf(source)), {}));
  }
  /// Combines each window of `source`, which has the channel last.
  Value reduce(Combiner combiner, Value source) const;
  Value toChannelsFirst(Value y) const {
    return b.moveAxis(y, rankOf(y) - 1, 1);
  }

  ArrayBuilder &b;
  /// The input, with the channel last.
  Value x;
  std::optional<Window> window;
};

} // namespace

FailureOr<Pool> Pool::read(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  if (x.rank() < 3)
    return node.expectRank(0, 3);
  Pool pool{b, b.moveAxis(x.value, 1, x.rank() - 1), std::nullopt};
  if (node.getOpType().starts_with("Global"))
    return pool;
  const SmallVector<int64_t> kernel = node.getInts("kernel_shape");
  if (kernel.empty())
    return node.missing("kernel_shape");
  pool.window = Window::read(node, kernel);
  if (!pool.window || failed(pool.window->fit(node, node.getFlag("ceil_mode"))))
    return failure();
  return pool;
}

static Reducer overSpace(ArrayBuilder &b, Value x) {
  return {b, shapeOf(x), axisRange(1, rankOf(x) - 1)};
}

Value Pool::reduce(Combiner combiner, Value source) const {
  if (!window) {
    const Reducer reducer = overSpace(b, source);
    return reducer.keepAxes(reducer.reduce(combiner, source));
  }
  return b.reduce(combiner, slide(combiner, source), window->axes.size());
}

/// For each window, the flat position in the input of its first maximum.
static Value locateMaxima(const Pool &pool, Value keys, bool isColumnMajor) {
  ArrayBuilder &b = pool.b;
  Shape shape(shapeOf(pool.toChannelsFirst(pool.x)));
  const unsigned rank = shape.size();
  const Value count = b.iota(product(shape), b.getI64Type());
  const Value taps = pool.slide(Combiner::Max, keys);
  const Value positions = pool.slide(
      Combiner::Min, b.moveAxis(b.reshape(count, shape), 1, rank - 1));
  const Value found = Reducer(b, shapeOf(taps), axisRange(rank, rankOf(taps)))
                          .pickLabel(Combiner::Max, taps, positions);
  if (!isColumnMajor)
    return found;
  auto order = llvm::to_vector(llvm::seq<int64_t>(rank));
  std::reverse(shape.begin() + 2, shape.end());
  std::reverse(order.begin() + 2, order.end());
  return b.gather(
      b.reshape(b.transpose(b.reshape(count, shape), order), product(shape)),
      found);
}

static LogicalResult importMaxPool(Node &node, ArrayBuilder &b) {
  const FailureOr<Pool> pool = Pool::read(node, b);
  if (failed(pool))
    return failure();
  const Tensor x = node.input(0).with(pool->x);
  if (x.dtype == DType::Bool)
    return node.expectFloat(0);
  const Value keys = flipIfUnsigned(b, x);
  const bool isColumnMajor = node.getFlag("storage_order");
  if (node.hasOutput(1) && pool->window)
    node.setOutput(1, Tensor{pool->toChannelsFirst(
                                 locateMaxima(*pool, keys, isColumnMajor)),
                             DType::Int64});
  return node.result(x.with(pool->toChannelsFirst(
      flipIfUnsigned(b, x.with(pool->reduce(Combiner::Max, keys))))));
}

/// How many elements of one axis count towards the average of each window along
/// it, as a vector. `ones` has one for each position of the input.
static Value countTapsAlong(ArrayBuilder &b, WindowAxis axis, Value ones,
                            bool includesPadding) {
  auto fill = [&](double number) {
    return buildFilled(b, number, typeOf(ones).withShape({}));
  };
  if (includesPadding)
    ones = padWith(b, ones, 0, std::exchange(axis.before, 0),
                   std::exchange(axis.after, 0), fill(1));
  axis.padsByLength = false;
  const Value windows = Window{{axis}, "NOTSET"}.slide(
      b, b.insertAxis(b.insertAxis(ones, 0), 2), fill(0));
  return b.reshape(b.reduce(Combiner::Add, windows, 1), axis.count);
}

/// How many elements count towards each average of `sums`.
static Value countTaps(Node &node, const Pool &pool, Value sums) {
  ArrayBuilder &b = pool.b;
  const bool includesPadding = node.getFlag("count_include_pad");
  const ArrayRef<Extent> shape = shapeOf(pool.x);
  Shape counted(shapeOf(sums));
  counted.front() = counted.back() = 1;
  double full = 1;
  Value counts;
  for (auto [index, axis] : llvm::enumerate(pool.window->axes)) {
    const unsigned spatial = index + 1;
    const Extent room =
        shape[spatial] + (includesPadding ? axis.before + axis.after : 0);
    if (axis.overhang == 0 && (includesPadding || axis.before == 0) &&
        provablyAtMost((axis.count - 1) * axis.stride + axis.getSpan(), room) &&
        (includesPadding || axis.after == 0 ||
         !node.getImporter().fixedLength)) {
      full *= static_cast<double>(axis.taps);
      continue;
    }
    // As constants, the counts could not follow a stream to other lengths.
    Value ones = node.getImporter().fixedLength.mark(
        b, pool.x, {AxisMark::Kind::Ones, spatial});
    if (ones == pool.x)
      ones = buildFilled(b, 1, typeOf(pool.x));
    ones =
        b.view(ones, Access::fromAxes(spatial, shape.size()), shape[spatial]);
    const Value own = b.spreadAlong(
        countTapsAlong(b, axis, ones, includesPadding), spatial, counted);
    counts = counts ? b.apply<arith::MulFOp>({counts, own}) : own;
  }
  const Value scale = buildFilled(b, full, typeOf(sums).withShape(counted));
  if (counts && full != 1)
    counts = b.apply<arith::MulFOp>({counts, scale});
  return b.broadcast(counts ? counts : scale, shapeOf(sums));
}

static LogicalResult importAveragePool(Node &node, ArrayBuilder &b) {
  const FailureOr<Pool> pool = Pool::read(node, b);
  if (failed(pool))
    return failure();
  Value mean;
  if (pool->window) {
    const Value sum = pool->reduce(Combiner::Add, pool->x);
    mean = b.apply<arith::DivFOp>({sum, countTaps(node, *pool, sum)});
  } else {
    const Reducer reducer = overSpace(b, pool->x);
    mean = reducer.keepAxes(reducer.mean(pool->x));
  }
  return node.resultLikeInput(pool->toChannelsFirst(mean));
}

static LogicalResult importLpPool(Node &node, ArrayBuilder &b) {
  const FailureOr<Pool> pool = Pool::read(node, b);
  if (failed(pool))
    return failure();
  const double p = node.getFloat("p", 2);
  if (!(p > 0))
    return node.error("p is {0}, but must be positive", p);
  auto raise = [&](Value x, double power) -> Value {
    if (power == 2)
      return b.apply<arith::MulFOp>({x, x});
    if (power == 0.5)
      return b.apply<math::SqrtOp>(x);
    return power == 1
               ? x
               : b.apply<math::PowFOp>({x, buildFilled(b, power, typeOf(x))});
  };
  const Value sum =
      pool->reduce(Combiner::Add, raise(b.apply<math::AbsFOp>(pool->x), p));
  return node.resultLikeInput(pool->toChannelsFirst(raise(sum, 1 / p)));
}

Operators getPoolingOperators() {
  return {
      {"AveragePool", 1, 1, importAveragePool, Takes::Floats},
      {"GlobalAveragePool", 1, 1, importAveragePool, Takes::Floats},
      {"GlobalLpPool", 1, 1, importLpPool, Takes::Floats},
      {"GlobalMaxPool", 1, 1, importMaxPool, Takes::Floats},
      {"LpPool", 1, 1, importLpPool, Takes::Floats},
      {"MaxPool", 1, 1, importMaxPool},
  };
}

} // namespace rnnc
