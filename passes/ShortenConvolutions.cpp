// Winograd's minimal filtering, along one axis. Four outputs of a filter with
// four taps take seven products in place of sixteen:
//
//   y = A^T ((G w) * (B^T x))
//
// Each row of G and of A evaluates a polynomial at one point, and B^T is the
// transpose of the interpolation through those points. A longer filter is cut
// into pieces of four taps. Each piece reads the next tile of four inputs, so
// the pieces share B^T x, and their products add up before A^T is applied.
//
// The weights grow by up to a factor of 2.8. So narrow and external weights are
// left alone, as is code for GPUs and microcontrollers.

#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/External.h"
#include "ir/dialect/OverlapAdd.h"
#include "ir/dialect/Subnormals.h"
#include "ir/dialect/Traversal.h"
#include "ir/eval/HostArray.h"

#include <cmath>

namespace rnnc {

#define GEN_PASS_DEF_SHORTENCONVOLUTIONS
#include "passes/Passes.h.inc"

/// The outputs of a tile, and the most taps of a piece.
constexpr int64_t kTileOutputs = 4;
/// With these and infinity, the error is about twice that of the plain sum.
constexpr std::array<double, 6> kSamplePoints = {0, 1, -1, 2, -0.5, -2};
/// With fewer channels the transforms cost what the products save. With fewer
/// tiles, reading the larger weights does.
constexpr int64_t kFewestChannels = 64, kFewestTiles = 64;
/// What a run-time extent is taken to be.
constexpr int64_t kLikelyLength = 48;

//===----------------------------------------------------------------------===//
// The three matrices
//===----------------------------------------------------------------------===//

/// The factor of a polynomial's coefficient in its value at one of `count`
/// points. The last point is infinity, which picks the highest coefficient.
static double getPowerAt(int64_t point, int64_t count, int64_t power,
                         int64_t coefficients) {
  return point + 1 == count ? power + 1 == coefficients
                            : std::pow(kSamplePoints[point], power);
}

/// The polynomial that is 1 at one of the points and 0 at the others. For
/// infinity, it is 0 at all others and its highest coefficient is 1.
static SmallVector<double> getInterpolant(int64_t point, int64_t count) {
  SmallVector<double> coefficients(count);
  coefficients[0] = 1;
  for (int64_t other = 0; other + 1 < count; ++other) {
    if (other == point)
      continue;
    const double root = kSamplePoints[other];
    const double scale = point + 1 == count ? 1 : kSamplePoints[point] - root;
    for (int64_t power = count; power-- > 0;)
      coefficients[power] =
          ((power ? coefficients[power - 1] : 0) - root * coefficients[power]) /
          scale;
  }
  return coefficients;
}

static Value buildFloats(ArrayBuilder &b, ArrayRef<int64_t> shape,
                         ArrayRef<float> numbers) {
  return b.constant(shape, b.getF32Type(),
                    {reinterpret_cast<const char *>(numbers.data()),
                     numbers.size() * sizeof(float)});
}

//===----------------------------------------------------------------------===//
// Finding a convolution
//===----------------------------------------------------------------------===//

namespace {
/// `y[n, t, o] = sum over k and c of x[n, t + dilation * k, c] * w[o, k, c]`
struct LongConvolution {
  Value x;
  HostArray weights;
  int64_t dilation;
};
} // namespace

/// Collects the arrays that some statistics are sums of, over whole multiples
/// of `length`.
static void findSummed(Value statistic, const Extent &length,
                       DenseSet<Value> &summed) {
  Operation *op = getUnderlyingArray(statistic).getDefiningOp();
  if (auto sum = dyn_cast_or_null<ReduceOp>(op)) {
    if (sum.getCombiner() == Combiner::Add &&
        product(sum.getDepth()).exactDiv(length))
      summed.insert(getUnderlyingArray(sum.getSource()));
  } else if (isa_and_nonnull<MapOp>(op) &&
             !llvm::is_contained(shapeOf(op->getResult(0)), length) &&
             summed.insert(op->getResult(0)).second) {
    for (const Value operand : op->getOperands())
      findSummed(operand, length, summed);
  }
}

/// Whether the map can make a NaN or an infinity of some finite elements of the
/// sequences, and not of others.
static bool hasPoles(MapOp map, ArrayRef<Value> sequences) {
  DenseSet<Value> varying;
  for (auto [operand, scalar] :
       llvm::zip(map.getInputs(), map.getBody()->getArguments()))
    if (llvm::is_contained(sequences, operand))
      varying.insert(scalar);
  auto varies = [&](Value scalar) { return varying.contains(scalar); };
  for (Operation &op : map.getBody()->without_terminator()) {
    if (llvm::none_of(op.getOperands(), varies))
      continue;
    varying.insert(op.getResult(0));
    if (isa<arith::DivFOp>(op)
            ? varies(op.getOperand(1))
            : isa<math::MathDialect>(op.getDialect()) &&
                  !isa<math::AbsFOp, math::CosOp, math::ErfOp, math::SinOp,
                       math::TanhOp>(op))
      return true;
  }
  return false;
}

/// Whether each element is computed from a sum over all `length` positions of
/// whatever it reads of them.
static bool isNormalized(Value array, const Extent &length,
                         DenseSet<Value> &summed) {
  const Value whole = getUnderlyingArray(array);
  if (summed.contains(whole))
    return true;
  auto map = whole.getDefiningOp<MapOp>();
  if (!map)
    return false;
  SmallVector<Value> sequences;
  for (const Value operand : map.getInputs()) {
    if (typeOf(getUnderlyingArray(operand)).getNumElements() ==
            typeOf(operand).getNumElements() ||
        llvm::is_contained(shapeOf(getUnderlyingArray(operand)), length))
      sequences.push_back(operand);
    else
      findSummed(operand, length, summed);
  }
  if (hasPoles(map, sequences))
    return false;
  for (const Value operand : sequences)
    if (!isNormalized(operand, length, summed))
      return false;
  summed.insert(whole);
  return true;
}

/// The same for an array with constants joined to the ends of the axis.
static bool isPaddedAndNormalized(Value array, unsigned axis) {
  auto padding = array.getDefiningOp<ConcatOp>();
  const SmallVector<Value> parts = padding && padding.getAxis() == axis
                                       ? SmallVector<Value>(padding.getInputs())
                                       : SmallVector<Value>{array};
  DenseSet<Value> summed;
  return llvm::all_of(parts, [&](Value part) {
    return HostArray::matchConstant(part) ||
           isNormalized(part, shapeOf(part)[axis], summed);
  });
}

static std::optional<LongConvolution> matchLongConvolution(ContractOp op) {
  auto windows = op.getLhs().getDefiningOp<ViewOp>();
  std::optional<HostArray> weights = HostArray::matchConstant(op.getRhs());
  // The importer's form is [n, t, group, o] with the depth [k, c].
  enum : uint8_t { N, T, Group, O, K, C, Rank };
  if (!windows || !weights || weights->dtype != DType::Float32 ||
      rankOf(windows) != Rank || rankOf(op) != K || isExternal(op.getRhs()) ||
      keepsSubnormals(op))
    return std::nullopt;
  const ArrayRef<Extent> shape = shapeOf(windows);
  const Access access = windows.getAccess();
  const unsigned time =
      llvm::find(access.steps[T], 1) - access.steps[T].begin();
  if (time == access.getSourceRank() || shape[Group] != 1 ||
      !access.isBroadcast(O) || weights->strides[T] != 0 ||
      (weights->strides[N] != 0 && shape[N] != 1))
    return std::nullopt;
  const int64_t dilation = access.steps[K][time].staticOr(0);
  Access plain = access;
  plain.steps[K][time] = 0;
  const int64_t likely =
      shape[T]
          .substitute([](StringRef) { return Extent(kLikelyLength); })
          .staticOr(0);
  if (dilation < 1 || !plain.isBroadcast(K) || access.start[time] != 0 ||
      access.steps[N][time] != 0 || access.steps[C][time] != 0 ||
      llvm::count(access.steps[T], 0) + 1 != access.getSourceRank() ||
      shape[K].staticOr(0) < 3 ||
      std::min(shape[O].staticOr(0), shape[C].staticOr(0)) < kFewestChannels ||
      likely < kTileOutputs * std::max(kFewestTiles, 8 * dilation) ||
      !isPaddedAndNormalized(windows.getSource(), time))
    return std::nullopt;

  ArrayBuilder b(op.getLoc(), op);
  plain.steps = {plain.steps[N], plain.steps[T], plain.steps[C]};
  return LongConvolution{
      b.view(windows.getSource(), plain,
             {shape[N], shape[T] + (shape[K] - 1) * dilation, shape[C]}),
      weights->dropAxes(O), dilation};
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

/// `G w`, as `[point, o, piece, c]`. Null for pruned weights, whose zeros are
/// worth more.
static Value transformWeights(ArrayBuilder &b, const HostArray &weights,
                              int64_t points, int64_t pieces) {
  const int64_t units = weights.shape[0], taps = weights.shape[1],
                channels = weights.shape[2], width = points + 1 - kTileOutputs;
  const SmallVector<double> given = weights.getReals();
  if (llvm::count(given, 0.0) * 3 > static_cast<int64_t>(given.size()))
    return {};
  std::vector<float> result;
  for (int64_t point = 0; point < points; ++point) {
    std::vector<double> sums(units * pieces * channels);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double factor = getPowerAt(point, points, tap % width, width);
      for (int64_t unit = 0; unit < units; ++unit)
        for (int64_t channel = 0; channel < channels; ++channel)
          sums[(unit * pieces + tap / width) * channels + channel] +=
              factor * given[(unit * taps + tap) * channels + channel];
    }
    llvm::append_range(result, sums);
  }
  return buildFloats(b, {points, units, pieces, channels}, result);
}

/// A view whose indices are written over `Access::index`.
static Value viewAt(ArrayBuilder &b, Value source, ArrayRef<Extent> indices,
                    ArrayRef<Extent> shape) {
  return b.view(source, Access::fromIndices(indices, shape.size()), shape);
}

/// Position `t` is `(4 * tile + place) * dilation + phase`.
static void shortenConvolution(ContractOp op, const LongConvolution &given) {
  ArrayBuilder b(op.getLoc(), op);
  const int64_t taps = given.weights.shape[1], dilation = given.dilation;
  const int64_t points = kTileOutputs + std::min(taps, kTileOutputs) - 1;
  const int64_t pieces = llvm::divideCeilSigned(taps, kTileOutputs);
  const Value weights = transformWeights(b, given.weights, points, pieces);
  if (!weights)
    return;
  const Extent batch = shapeOf(op)[0], length = shapeOf(op)[1],
               units = shapeOf(op)[3], channels = shapeOf(given.x)[2];
  const Extent tiles = length.ceilDiv(kTileOutputs * dilation);
  const Extent tilesRead = tiles + pieces - 1;
  const Extent read = ((tilesRead - 1) * kTileOutputs + points) * dilation;
  const Value x = padWithZeros(b, given.x, 1, 0, read - shapeOf(given.x)[1]);

  SmallVector<float> inputMatrix, outputMatrix;
  for (int64_t point = 0; point < points; ++point)
    llvm::append_range(inputMatrix, getInterpolant(point, points));
  for (int64_t place = 0; place < kTileOutputs; ++place)
    for (int64_t point = 0; point < points; ++point)
      outputMatrix.push_back(
          static_cast<float>(getPowerAt(point, points, place, kTileOutputs)));
  auto at = Access::index;

  // [n, tile, phase, point, c], from the depth [place].
  Shape shape = {batch, tilesRead, dilation, points, channels, points};
  const Value inputs = b.contract(
      viewAt(b, buildFloats(b, {points, points}, inputMatrix), {at(3), at(5)},
             shape),
      viewAt(b, x,
             {at(0), (at(1) * kTileOutputs + at(5)) * dilation + at(2), at(4)},
             shape),
      1);

  // [point, n, tile, phase, o], from the depth [piece, c].
  shape = {points, batch, tiles, dilation, units, pieces, channels};
  const Value products = b.contract(
      viewAt(b, inputs, {at(1), at(2) + at(5), at(3), at(0), at(6)}, shape),
      viewAt(b, weights, {at(0), at(4), at(5), at(6)}, shape), 2);

  // [n, tile, place, phase, o], from the depth [point].
  shape = {batch, tiles, kTileOutputs, dilation, units, points};
  Value init = op.getInit();
  const bool isBias = init && init.getDefiningOp<ViewOp>() &&
                      init.getDefiningOp<ViewOp>().getAccess().isBroadcast(1);
  const Value y = b.contract(
      viewAt(b, buildFloats(b, {kTileOutputs, points}, outputMatrix),
             {at(2), at(5)}, shape),
      viewAt(b, products, {at(5), at(0), at(1), at(3), at(4)}, shape), 1,
      isBias
          ? viewAt(b, init, {at(0), 0, 0, at(4)}, ArrayRef(shape).drop_back())
          : Value());
  const Value result =
      viewAt(b, b.reshape(y, {batch, tiles * kTileOutputs * dilation, units}),
             {at(0), at(1), at(3)}, shapeOf(op));
  op.replaceAllUsesWith(init && !isBias ? b.apply<arith::AddFOp>({result, init})
                                        : result);
}

namespace {
struct ShortenConvolutions
    : impl::ShortenConvolutionsBase<ShortenConvolutions> {
protected:
  void runOnOperation() override {
    bool hasChanged = false;
    getOperation().walk([&](ContractOp op) {
      if (const std::optional<LongConvolution> found =
              matchLongConvolution(op)) {
        shortenConvolution(op, *found);
        hasChanged = true;
      }
    });
    if (hasChanged)
      cleanUp(getOperation());
  }
};
} // namespace

} // namespace rnnc
