// Operators that shift and scale by statistics, given or measured.

#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Axes.h"
#include "frontend/onnx/ops/Window.h"
#include "ir/dialect/Constant.h"
#include "ir/dialect/Real.h"

namespace rnnc {

static Value square(ArrayBuilder &b, Value x) {
  return b.apply<arith::MulFOp>({x, x});
}

/// `1 / sqrt(variance + epsilon)`
static Value invertDeviation(Node &node, ArrayBuilder &b, Value variance) {
  const float epsilon = node.getFloat("epsilon", 1e-5F);
  return b.map(variance, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    const Real deviation = (Real(b, in[0]) + epsilon).apply<math::SqrtOp>();
    return deviation.number(1) / deviation;
  });
}

/// `x * scale + shift`, where `shift` may be null.
static Value scaleAndShift(ArrayBuilder &b, Value x, Value scale, Value shift) {
  const Value scaled = b.apply<arith::MulFOp>({x, scale});
  return shift ? b.apply<arith::AddFOp>({scaled, shift}) : scaled;
}

namespace {

struct Moments {
  Moments(ArrayBuilder &b, const Reducer &reducer, Value x)
      : mean(reducer.mean(x)),
        centered(b.apply<arith::SubFOp>({x, reducer.spread(mean)})),
        variance(reducer.mean(square(b, centered))) {}

  Value mean, centered, variance;
};

} // namespace

/// The type that the statistics have as outputs.
static DType getStashType(Node &node) {
  const DType dtype = node.findDType("stash_type").value_or(DType::Float32);
  if (!isFloat(dtype))
    node.error("stash_type is {0}, but must be a float", getName(dtype));
  return dtype;
}

/// If `x` is a convolution or a product with constant weights, moves a scale
/// and a shift for each channel into its weights and its bias. Gives null
/// otherwise.
static Value foldIntoWeights(ArrayBuilder &b, Value x, Value scale,
                             Value shift) {
  auto sums = getUnderlyingArray(x).getDefiningOp<ContractOp>();
  if (!sums || !ConstantView::match(sums.getRhs()) ||
      !ConstantView::match(scale) ||
      typeOf(sums).getNumElements() != typeOf(x).getNumElements())
    return {};
  const unsigned last = rankOf(x) - 1;
  const Value channelsLast = b.moveAxis(x, 1, last);
  if (b.reshape(channelsLast, shapeOf(sums)) != sums)
    return {};

  auto spread = [&](Value vector) {
    return b.reshape(b.broadcast(vector, shapeOf(channelsLast)), shapeOf(sums));
  };
  Value factors = spread(scale);
  const Value init =
      sums.getInit() ? scaleAndShift(b, sums.getInit(), factors, spread(shift))
                     : spread(shift);
  for (const Extent &extent : sums.getDepth())
    factors = b.insertAxis(factors, rankOf(factors), extent);
  const Value weights = b.apply<arith::MulFOp>({sums.getRhs(), factors});
  if (!ConstantView::match(weights))
    return {};
  const Value y =
      b.contract(sums.getLhs(), weights, sums.getDepth().size(), init);
  return b.moveAxis(b.reshape(y, shapeOf(channelsLast)), last, 1);
}

static LogicalResult importBatchNormalization(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  node.ignore("momentum");
  if (node.getFlag("training_mode") || !node.getFlag("spatial", true) ||
      !node.getFlag("is_test", true))
    return node.error("only inference, with statistics for each channel, is "
                      "supported");
  if (x.rank() == 0)
    return node.expectRank(0, 2);
  // A vector is a batch with one channel.
  const Value rows = x.rank() == 1 ? b.insertAxis(x.value, 1) : x.value;
  const ArrayRef<Extent> shape = shapeOf(rows);
  const Value gamma = node.conformInput(1, shape[1]);
  const Value beta = node.conformInput(2, shape[1]);
  const Value mean = node.conformInput(3, shape[1]);
  const Value variance = node.conformInput(4, shape[1]);
  const Value scale =
      b.apply<arith::MulFOp>({gamma, invertDeviation(node, b, variance)});
  const Value shift =
      b.apply<arith::SubFOp>({beta, b.apply<arith::MulFOp>({mean, scale})});
  Value y = foldIntoWeights(b, rows, scale, shift);
  if (!y)
    y = scaleAndShift(b, rows, b.spreadAlong(scale, 1, shape),
                      b.spreadAlong(shift, 1, shape));
  return node.result(x.with(b.reshape(y, x.shape())));
}

/// Mean 0 and variance 1 over all axes from the third.
static Value standardizeChannels(Node &node, ArrayBuilder &b, Value x) {
  const Reducer reducer(b, shapeOf(x), axisRange(2, rankOf(x)));
  const Moments moments(b, reducer, x);
  return b.apply<arith::MulFOp>(
      {moments.centered,
       reducer.spread(invertDeviation(node, b, moments.variance))});
}

static Value applyChannelInputs(Node &node, ArrayBuilder &b, Value x) {
  auto spread = [&](unsigned index) {
    return b.spreadAlong(node.conformInput(index, shapeOf(x)[1]), 1,
                         shapeOf(x));
  };
  const Value scale = spread(1);
  return scaleAndShift(b, x, scale, spread(2));
}

static LogicalResult importInstanceNormalization(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  if (x.rank() < 3)
    return node.expectRank(0, 3);
  return node.resultLikeInput(
      applyChannelInputs(node, b, standardizeChannels(node, b, x.value)));
}

static LogicalResult importGroupNormalization(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  if (x.rank() < 2)
    return node.expectRank(0, 2);
  const int64_t groups = node.getInt("num_groups", 0);
  const std::optional<Extent> size =
      groups > 0 ? x.shape()[1].exactDiv(groups) : std::nullopt;
  if (!size)
    return node.error("{0} channels cannot form {1} groups", x.shape()[1],
                      groups);
  Shape grouped(x.shape());
  grouped[1] = *size;
  grouped.insert(grouped.begin() + 1, groups);
  Value standard = standardizeChannels(node, b, b.reshape(x.value, grouped));
  // The scale and the bias were for each group at first, then for each channel.
  if (node.getOpset() >= 21)
    standard = b.reshape(standard, x.shape());
  const Value y = applyChannelInputs(node, b, standard);
  getStashType(node); // It is only checked, since no statistic is an output.
  return node.result(x.with(b.reshape(y, x.shape())));
}

/// RMSNormalization is the same without the mean.
template <bool kCenters>
static LogicalResult importLayerNormalization(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0), bias = node.input(2);
  const FailureOr<unsigned> axis = node.getAxis("axis", -1, x.rank());
  const Value scale =
      node.broadcastTo(node.input(1).value, x.shape(), "the scale");
  const Value shift =
      bias ? node.broadcastTo(bias.value, x.shape(), "the bias") : Value();
  const DType stash = getStashType(node);
  if (failed(axis))
    return failure();

  const Reducer reducer(b, x.shape(), axisRange(*axis, x.rank()));
  Value centered = x.value;
  if (kCenters) {
    const Value mean = reducer.mean(x.value);
    centered = b.apply<arith::SubFOp>({x.value, reducer.spread(mean)});
    node.setOutput(1, Tensor{reducer.keepAxes(mean), stash});
  }
  const Value inverse =
      invertDeviation(node, b, reducer.mean(square(b, centered)));
  node.setOutput(2, Tensor{reducer.keepAxes(inverse), stash});
  const Value standard =
      b.apply<arith::MulFOp>({centered, reducer.spread(inverse)});
  return node.result(scaleAndShift(b, standard, scale, shift),
                     node.input(kCenters ? 0 : 1).dtype);
}

static LogicalResult importLpNormalization(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  const FailureOr<unsigned> axis = node.getAxis("axis", -1, x.rank());
  const int64_t p = node.getInt("p", 2);
  if (failed(axis))
    return failure();
  if (p != 1 && p != 2)
    return node.error("p is {0}, but must be 1 or 2", p);
  const Reducer reducer(b, x.shape(), *axis);
  const Value sum =
      reducer.reduce(Combiner::Add, p == 1 ? b.apply<math::AbsFOp>(x.value)
                                           : square(b, x.value));
  // Divide a vector of zeros by 1, so that it stays zeros.
  const Value norm = b.map(sum, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    const Real total(b, in[0]),
        root = p == 1 ? total : total.apply<math::SqrtOp>();
    const Value isZero = root.equals(0);
    return root.number(1).when(isZero, root);
  });
  return node.result(
      x.with(b.apply<arith::DivFOp>({x.value, reducer.spread(norm)})));
}

static LogicalResult importMeanVariance(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  const SmallVector<unsigned> axes =
      node.toAxes(node.getInts("axes", {0, 2, 3}), x.rank());
  const Reducer reducer(b, x.shape(),
                        axes.empty() ? axisRange(0, x.rank()) : axes);
  const Moments moments(b, reducer, x.value);
  const Value root = b.apply<math::SqrtOp>(moments.variance);
  const Value deviation = b.apply<arith::AddFOp>(
      {root, buildFilled(b, node.getFloat("epsilon", 1e-9F), typeOf(root))});
  return node.result(x.with(
      b.apply<arith::DivFOp>({moments.centered, reducer.spread(deviation)})));
}

static LogicalResult importLocalResponse(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  const int64_t size = node.getInt("size", 0);
  if (x.rank() < 2)
    return node.expectRank(0, 2);
  if (size < 1 || size > kMaxExtent)
    return node.error("size is {0}, but must be positive", size);
  const double alpha =
      node.getFloat("alpha", 1e-4F) / static_cast<double>(size);
  const float beta = node.getFloat("beta", 0.75),
              bias = node.getFloat("bias", 1);

  const Window window{{{size, 1, 1, (size - 1) / 2, size / 2, x.shape()[1]}},
                      "NOTSET"};
  const Value zero = b.zeros(typeOf(x.value).withShape({}));
  const Value sums =
      b.reduce(Combiner::Add, window.slide(b, square(b, x.value), zero), 1);
  auto filled = [&](double value) {
    return buildFilled(b, value, typeOf(sums));
  };
  const Value base = scaleAndShift(b, sums, filled(alpha), filled(bias));
  return node.result(x.with(b.apply<arith::DivFOp>(
      {x.value, b.apply<math::PowFOp>({base, filled(beta)})})));
}

Operators getNormalizationOperators() {
  constexpr Takes kFloats = Takes::Floats;
  return {
      {"BatchNormalization", 5, 5, importBatchNormalization, kFloats},
      {"GroupNormalization", 3, 3, importGroupNormalization, kFloats},
      {"InstanceNormalization", 3, 3, importInstanceNormalization, kFloats},
      {"LayerNormalization", 2, 3, importLayerNormalization<true>, kFloats},
      {"LpNormalization", 1, 1, importLpNormalization, kFloats},
      {"LRN", 1, 1, importLocalResponse, kFloats},
      {"MeanVarianceNormalization", 1, 1, importMeanVariance, kFloats},
      {"RMSNormalization", 2, 2, importLayerNormalization<false>, kFloats},
  };
}

} // namespace rnnc
