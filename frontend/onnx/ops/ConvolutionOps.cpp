// Convolutions, as contractions of sliding windows. Their results are computed
// with the channel last, the axis that vectorises, and transposed by a view.

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Axes.h"
#include "frontend/onnx/ops/Window.h"
#include "ir/dialect/External.h"
#include "ir/dialect/OverlapAdd.h"
#include "ir/eval/FourierBasis.h"

#include <map>
#include <numeric>

namespace rnnc {

/// The most contractions that one transposed convolution may become.
constexpr size_t kMaxPhaseGroups = 256;
/// The most phases of one axis, which are listed before they are grouped.
constexpr int64_t kMaxPhases = 1 << 20;

namespace {

/// The operands that both kinds of convolution share, checked.
struct Convolution {
  /// `[batch, spatial..., channel]`
  Value x;
  /// `[group, output channel, tap..., input channel]`, channels within a group.
  Value weights;
  /// `[group, output channel]`, or null.
  Value bias;
  Window window;

  static FailureOr<Convolution> read(Node &node, ArrayBuilder &b, Value x,
                                     Value weights, Value bias,
                                     bool isTransposed);
  Value getZero(ArrayBuilder &b) const {
    return b.zeros(typeOf(x).withShape({}));
  }
};

/// Output position `p` of a transposed convolution has the phase `p % stride`.
/// A group is consecutive phases that one contraction can compute:
///
///   y[q * stride + phase + r] = sum over j < taps of
///       x[q + shift - j * inputStep] * w[firstTap + r + j * tapStep]
struct PhaseGroup {
  int64_t phases, taps, firstTap, shift;
};

struct PhasedAxis {
  SmallVector<PhaseGroup> groups;
  int64_t inputStep, tapStep;
  /// How many values of q are computed, and where in x the first one starts.
  Extent count, origin;
};

} // namespace

FailureOr<Convolution> Convolution::read(Node &node, ArrayBuilder &b, Value x,
                                         Value weights, Value bias,
                                         bool isTransposed) {
  const unsigned rank = rankOf(x);
  if (rank < 3)
    return node.expectRank(0, 3);
  if (failed(node.expectStatic(shapeOf(weights), "the shape of the weights")))
    return failure();
  const SmallVector<int64_t> sizes = *tryStatic(shapeOf(weights));
  if (sizes.size() != rank)
    return node.error("the weights have the shape {0}, but must have rank {1}",
                      formatShape(shapeOf(weights)), rank);
  const SmallVector<int64_t> kernel(ArrayRef(sizes).drop_front(2));
  if (const auto declared = node.getInts("kernel_shape");
      !declared.empty() && declared != kernel)
    return node.error("kernel_shape is {0}, but the weights have the shape {1}",
                      formatShape(toShape(declared)),
                      formatShape(shapeOf(weights)));
  const int64_t groups = node.getInt("group", 1);
  if (groups < 1 || groups > kMaxExtent || sizes[0] % groups != 0)
    return node.error("weights of shape {0} cannot form {1} groups",
                      formatShape(shapeOf(weights)), groups);
  FailureOr<Window> window = Window::read(node, kernel);
  if (failed(window))
    return failure();

  Shape grouped(shapeOf(weights));
  grouped[0] = sizes[0] / groups;
  grouped.insert(grouped.begin(), groups);
  weights = b.moveAxis(b.reshape(weights, grouped), isTransposed ? 1 : 2, rank);
  Shape shape(shapeOf(x));
  shape[1] = shapeOf(weights).back() * groups;
  if (failed(node.requireEqual(shapeOf(x)[1], shape[1],
                               "the number of input channels")))
    return failure();
  if (bias) {
    const ArrayRef<Extent> channels = shapeOf(weights).take_front(2);
    bias =
        b.reshape(node.conform(bias, product(channels), "the bias"), channels);
  }
  return Convolution{b.moveAxis(assumeShape(b, x, shape), 1, rank - 1), weights,
                     bias, *window};
}

/// Contracts `windows[p..., channel, tap...]` with weights that broadcast to
/// `[p..., group, output channel, tap..., input channel]`.
static Value contractWindows(ArrayBuilder &b, Value windows, Value weights,
                             Value bias, unsigned spatialRank) {
  const unsigned outer = rankOf(windows) - spatialRank - 1;
  const ArrayRef<Extent> inner = shapeOf(weights).take_back(spatialRank + 3);
  Shape shape(shapeOf(windows).take_front(outer));
  llvm::append_range(shape, inner);

  Shape indices;
  for (unsigned axis = 0; axis < outer; ++axis)
    indices.push_back(Access::index(axis));
  indices.push_back(Access::index(outer) * inner.back() +
                    Access::index(shape.size() - 1));
  for (unsigned axis = 0; axis < spatialRank; ++axis)
    indices.push_back(Access::index(outer + 2 + axis));
  const Value lhs =
      b.view(windows, Access::fromIndices(indices, shape.size()), shape);
  const ArrayRef<Extent> sums = ArrayRef(shape).take_front(outer + 2);
  if (bias)
    bias = b.broadcast(bias, sums);
  if (product(inner.drop_front(2)) == 0)
    return bias ? bias : b.zeros(typeOf(lhs).withShape(sums));
  return b.contract(lhs, b.broadcast(weights, shape), spatialRank + 1, bias);
}

FailureOr<Value> buildConvolution(Node &node, ArrayBuilder &b, Value x,
                                  Value weights, Value bias) {
  FailureOr<Convolution> conv =
      Convolution::read(node, b, x, weights, bias, /*isTransposed=*/false);
  if (failed(conv) || failed(conv->window.fit(node)))
    return failure();
  const Value windows = conv->window.slide(b, conv->x, conv->getZero(b));
  const Value sums =
      contractWindows(b, windows, conv->weights, conv->bias, rankOf(x) - 2);
  Shape shape(shapeOf(sums).drop_back(2));
  shape.push_back(shapeOf(weights)[0]);
  return b.moveAxis(b.reshape(sums, shape), rankOf(x) - 1, 1);
}

static LogicalResult importConv(Node &node, ArrayBuilder &b) {
  if (failed(node.expectSameType()))
    return failure();
  return node.resultLikeInput(buildConvolution(
      node, b, node.input(0).value, node.input(1).value, node.input(2).value));
}

//===----------------------------------------------------------------------===//
// ConvTranspose
//===----------------------------------------------------------------------===//

/// Settles how much of the full output is cut off in front, and how much kept.
static LogicalResult fitTransposed(Node &node, Window &window) {
  const size_t rank = window.axes.size();
  const auto extra = getWindowList(node, "output_padding", rank, 0);
  SmallVector<int64_t> wanted = node.getInts("output_shape");
  if (wanted.size() == rank + 2)
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != rank)
    return node.error("output_shape must have {0} elements", rank);

  Shape shape(node.input(0).shape());
  for (auto [index, axis] : llvm::enumerate(window.axes)) {
    Extent &extent = shape[index + 2];
    const Extent full =
        (extent - 1) * axis.stride + axis.getSpan() + extra[index];
    axis.count = full - axis.before - axis.after;
    if (!wanted.empty() || window.padsToSame()) {
      axis.count = wanted.empty() ? extent * axis.stride : wanted[index];
      window.splitPadding(axis, Extent::max(full - axis.count, 0));
    }
    if (failed(node.expectStatic(axis.before, "the padding")) ||
        failed(node.requireAtLeast(axis.count, 1, "an axis of the output")))
      return failure();
    extent = axis.count;
  }
  return node.checkShape(shape);
}

/// Sorts the taps by the phase of the output that they add to.
static PhasedAxis splitIntoPhases(const WindowAxis &axis) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const Extent first = axis.before.floorDiv(axis.stride);
  PhasedAxis result{{},
                    axis.dilation / common,
                    axis.stride / common,
                    (axis.before + axis.count).ceilDiv(axis.stride) - first,
                    first};
  std::map<int64_t, int64_t> firstTaps;
  for (int64_t tap = 0; tap < std::min(axis.taps, result.tapStep); ++tap)
    firstTaps[tap * axis.dilation % axis.stride] = tap;

  int64_t next = 0;
  auto skipTo = [&](int64_t phase) {
    if (phase > next)
      result.groups.push_back({phase - next, 0, 0, 0});
  };
  for (auto [phase, tap] : firstTaps) {
    skipTo(phase);
    next = phase + 1;
    const PhaseGroup group{
        1, llvm::divideCeilSigned(axis.taps - tap, result.tapStep), tap,
        -(tap * axis.dilation / axis.stride)};
    PhaseGroup *last = result.groups.empty() ? nullptr : &result.groups.back();
    if (last && last->taps == group.taps && last->shift == group.shift &&
        last->firstTap + last->phases == tap)
      ++last->phases;
    else
      result.groups.push_back(group);
  }
  skipTo(axis.stride);
  return result;
}

/// The sums `[batch, (q, phase)..., group, channel]` for the chosen groups of
/// the first axes, and for all phases of the others.
static Value buildPhases(ArrayBuilder &b, const Convolution &conv,
                         ArrayRef<PhasedAxis> axes,
                         SmallVector<PhaseGroup> chosen) {
  const unsigned rank = axes.size();
  if (const unsigned axis = chosen.size(); axis < rank) {
    SmallVector<Value> parts;
    chosen.emplace_back();
    for (const PhaseGroup &group : axes[axis].groups) {
      chosen.back() = group;
      parts.push_back(buildPhases(b, conv, axes, chosen));
    }
    return b.concat(parts, 2 * axis + 2);
  }

  // windows: [batch, (q, phase)..., channel, tap...]
  // weights: [(1, phase)..., group, output channel, tap..., input channel]
  Shape windowShape = {shapeOf(conv.x)[0]}, weightShape;
  Shape xAt = {Access::index(0)};
  Shape weightAt = {Access::index(2 * rank), Access::index(2 * rank + 1)};
  for (auto [index, axis, group] : llvm::enumerate(axes, chosen)) {
    const Extent tap = Access::index(2 * rank + 2 + index);
    windowShape.append({axis.count, group.phases});
    weightShape.append({1, group.phases});
    // The taps are taken from the last, so that the window reads forwards.
    const Extent j = group.taps - 1 - tap;
    xAt.push_back(Access::index(2 * index + 1) + axis.origin + group.shift -
                  j * axis.inputStep);
    weightAt.push_back(Access::index(2 * index + 1) + group.firstTap +
                       j * axis.tapStep);
  }
  windowShape.push_back(shapeOf(conv.x).back());
  llvm::append_range(weightShape, shapeOf(conv.weights).take_front(2));
  for (const PhaseGroup &group : chosen) {
    windowShape.push_back(group.taps);
    weightShape.push_back(group.taps);
  }
  weightShape.push_back(shapeOf(conv.weights).back());
  xAt.push_back(Access::index(2 * rank + 1));
  weightAt.push_back(Access::index(3 * rank + 2));
  auto view = [&](Value source, const Shape &indices, const Shape &shape) {
    return b.view(source, Access::fromIndices(indices, shape.size()), shape);
  };
  return contractWindows(b, view(conv.x, xAt, windowShape),
                         view(conv.weights, weightAt, weightShape), conv.bias,
                         rank);
}

/// If the weights are an inverse Fourier basis, makes each frame by a product
/// of its own, which `recognize-transforms` can replace, and overlaps them.
/// Gives `[batch, sample]`, or null for other weights.
static Value overlapInverseTransforms(ArrayBuilder &b,
                                      const Convolution &conv) {
  const WindowAxis &axis = conv.window.axes[0];
  const Extent reach = shapeOf(conv.x)[1] * axis.stride + axis.taps - 1;
  if (conv.window.axes.size() != 1 || axis.dilation != 1 ||
      axis.stride > axis.taps ||
      product(shapeOf(conv.weights).take_front(2)) != 1 ||
      !provablyAtMost(axis.before + axis.count, reach) ||
      isExternal(conv.weights))
    return {};
  const Value weights = b.take(b.take(conv.weights, 0, 0), 0, 0);
  const auto basis = HostArray::matchConstant(b.moveAxis(weights, 0, 1));
  if (!basis || !FourierBasis::match(*basis))
    return {};
  const Value y = overlapAndAdd(b, b.linear(conv.x, weights), axis.stride,
                                axis.before, axis.count);
  if (!conv.bias)
    return y;
  return b.apply<arith::AddFOp>({y, b.broadcast(conv.bias, shapeOf(y))});
}

/// Each phase of the output is an ordinary convolution with some of the taps,
/// so no zeros are inserted between the inputs.
static LogicalResult importConvTranspose(Node &node, ArrayBuilder &b) {
  if (failed(node.expectSameType()))
    return failure();
  FailureOr<Convolution> conv =
      Convolution::read(node, b, node.input(0).value, node.input(1).value,
                        node.input(2).value, /*isTransposed=*/true);
  if (failed(conv) || failed(fitTransposed(node, conv->window)))
    return failure();
  if (!node.getImporter().file.asFirstRelease)
    if (const Value signal = overlapInverseTransforms(b, *conv))
      return node.resultLikeInput(b.insertAxis(signal, 1));

  SmallVector<PhasedAxis, 2> axes;
  Shape shape = {shapeOf(conv->x)[0]};
  size_t contractions = 1;
  for (auto [index, window] : llvm::enumerate(conv->window.axes)) {
    if (std::min(window.taps, window.stride) > kMaxPhases)
      return node.error("a kernel and a stride that both pass {0} are not "
                        "supported",
                        kMaxPhases);
    PhasedAxis &axis = axes.emplace_back(splitIntoPhases(window));
    if ((contractions *= axis.groups.size()) > kMaxPhaseGroups)
      return node.error("these strides and dilations are not supported");
    int64_t lookBack = 0;
    for (const PhaseGroup &group : axis.groups)
      lookBack =
          std::max(lookBack, (group.taps - 1) * axis.inputStep - group.shift);
    const Extent before = Extent::max(lookBack - axis.origin, 0);
    const Extent after =
        Extent::max(axis.origin + axis.count - shapeOf(conv->x)[index + 1], 0);
    conv->x = padWith(b, conv->x, index + 1, before, after, conv->getZero(b));
    axis.origin += before;
    shape.push_back(axis.count * window.stride);
  }
  shape.push_back(product(shapeOf(conv->weights).take_front(2)));

  Value y = b.reshape(buildPhases(b, *conv, axes, {}), shape);
  for (auto [index, axis] : llvm::enumerate(conv->window.axes))
    y = b.slice(y, index + 1, axis.before.mod(axis.stride), axis.count);
  return node.resultLikeInput(b.moveAxis(y, rankOf(y) - 1, 1));
}

Operators getConvolutionOperators() {
  return {
      {"Col2Im", 3, 3, importCol2Im},
      {"Conv", 2, 3, importConv, Takes::Floats},
      {"ConvTranspose", 2, 3, importConvTranspose, Takes::Floats},
  };
}

} // namespace rnnc
