// Fourier transforms, their windows, and mel filter banks.

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "frontend/onnx/ops/FourierTable.h"
#include "ir/dialect/External.h"
#include "ir/eval/Element.h"
#include "ir/eval/HostTensor.h"

#include <cmath>

namespace rnnc {

/// The longest window.
constexpr int64_t kMaxWindowLength = 1 << 20;
/// The most elements of a mel filter bank.
constexpr int64_t kMaxMelWeights = 1 << 24;

static int64_t getConstantScalar(Node &node, unsigned index) {
  const SmallVector<int64_t> numbers = node.getConstantInts(index);
  if (numbers.size() != 1)
    node.error("{0} must be one number", node.inputName(index));
  return numbers.empty() ? 0 : numbers.front();
}

/// A constant input that gives a length. After an error it is 1.
static int64_t getSignalLength(Node &node, unsigned index, int64_t most) {
  const int64_t length = getConstantScalar(node, index);
  if (length < 1 || length > most)
    node.error("the length is {0}, but must lie between 1 and {1}", length,
               most);
  return node.hasFailed() ? 1 : length;
}

/// The length that an input gives, which may be chosen at run time, or
/// `otherwise` if the node lacks it.
static FailureOr<Extent> getTransformLength(Node &node, unsigned index,
                                            const Extent &otherwise) {
  const Shape given =
      node.input(index) ? node.getExtents(index) : Shape{otherwise};
  if (given.size() != 1)
    return node.error("{0} must be one number", node.inputName(index));
  if (failed(node.requireAtLeast(given[0], 1, "the length")) ||
      failed(node.checkShape(given)))
    return failure();
  return given[0];
}

/// Whether to multiply by a table, as the first release did: to replay its
/// compile, or so that external weights fold to what its blobs hold. The window
/// of a real signal needs neither, since it is the first row of such a table.
static bool usesFourierTable(Node &node, const FourierKind &kind, Value x,
                             Value window) {
  return kind.length.staticOr(INT64_MAX) <= kLongestTableTransform &&
         (node.getImporter().file.asFirstRelease || isExternal(x) ||
          (window && isExternal(window) && shapeOf(x).back() == 2));
}

/// Transforms `x[..., input, part]`, weighted by `window` unless that is null.
static FailureOr<Value> buildTransform(Node &node, ArrayBuilder &b,
                                       const FourierKind &kind, Value x,
                                       Value window = {}) {
  if (shapeOf(x).back() != 1 && shapeOf(x).back() != 2)
    return node.error("{0} has the shape {1}, but its last axis must be 1 for "
                      "real numbers or 2 for complex ones",
                      node.inputName(0), formatShape(node.input(0).shape()));
  Shape widest(shapeOf(x).drop_back(2));
  widest.append({kind.length, 2});
  if (failed(node.checkShape(widest)))
    return failure();
  if (window)
    window = b.convertFloats(window, elementTypeOf(x));
  if (usesFourierTable(node, kind, x, window))
    return multiplyByFourierTable(b, x, kind, window);
  if (window)
    x = b.apply<arith::MulFOp>(
        {x, b.spreadAlong(window, rankOf(x) - 2, shapeOf(x))});
  return buildFourier(b, x, kind);
}

static LogicalResult importDFT(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0);
  if (failed(node.expectFloat(0)))
    return failure();
  const int64_t given =
      node.input(2) ? getConstantScalar(node, 2)
                    : node.getInt("axis", node.getOpset() < 20 ? 1 : -2);
  const FailureOr<unsigned> axis = node.toAxis(given, x.rank());
  if (failed(axis))
    return failure();
  if (*axis == x.rank() - 1)
    return node.error(
        "the last axis holds the parts of a number, and cannot be transformed");

  const bool isInverse = node.getFlag("inverse");
  const bool isOneSided = node.getFlag("onesided");
  const Extent extent = x.shape()[*axis];
  const FailureOr<Extent> length = getTransformLength(
      node, 1, isInverse && isOneSided ? (extent - 1) * 2 : extent);
  if (failed(length))
    return failure();
  const unsigned last = x.rank() - 2;
  const FailureOr<Value> y =
      buildTransform(node, b, {*length, isInverse, isOneSided},
                     b.moveAxis(x.value, *axis, last));
  if (failed(y))
    return failure();
  return node.result(x.with(b.moveAxis(*y, last, *axis)));
}

static LogicalResult importSTFT(Node &node, ArrayBuilder &b) {
  const Tensor x = node.input(0), window = node.input(2);
  // PyTorch leaves out the axis of the parts.
  if (failed(node.expectFloat(0)) ||
      (x.rank() != 2 && failed(node.expectRank(0, 3))) ||
      (window &&
       (failed(node.expectFloat(2)) || failed(node.expectRank(2, 1)))))
    return failure();
  const Value signal = x.rank() == 2 ? b.insertAxis(x.value, 2) : x.value;
  const Extent samples = x.shape()[1];
  const int64_t hop = getSignalLength(node, 1, kMaxExtent);
  const FailureOr<Extent> given =
      getTransformLength(node, 3, window ? window.shape()[0] : samples);
  if (failed(given))
    return failure();
  const Extent &length = *given;
  const Value weights =
      window ? node.conform(window.value, length, "the window") : Value();
  if (failed(node.requireAtLeast(samples, length, "the length of the signal")))
    return failure();

  const Shape indices = {Access::index(0),
                         Access::index(1) * hop + Access::index(2),
                         Access::index(3)};
  const Shape frames = {x.shape()[0], (samples - length).floorDiv(hop) + 1,
                        length, shapeOf(signal)[2]};
  if (failed(node.checkShape(frames)))
    return failure();
  return node.resultLikeInput(buildTransform(
      node, b, {length, false, node.getFlag("onesided", true)},
      b.view(signal, Access::fromIndices(indices, 4), frames), weights));
}

/// A window that is the sum of `terms[k] * cos(k * angle)`.
static LogicalResult importCosineWindow(Node &node, ArrayBuilder &b,
                                        ArrayRef<double> terms) {
  const int64_t size = getSignalLength(node, 0, kMaxWindowLength);
  const auto period =
      static_cast<double>(size - !node.getFlag("periodic", true));
  HostTensor window = HostTensor::zeros(DType::Float64, size);
  for (int64_t position = 0; position < size; ++position) {
    const double angle =
        2 * llvm::numbers::pi * static_cast<double>(position) / period;
    double sum = 0;
    for (auto [k, term] : llvm::enumerate(terms))
      sum += term * std::cos(static_cast<double>(k) * angle);
    window.setDouble(position, sum);
  }
  return node.result(castTensor(
      b, {b.constant(size, b.getF64Type(), window.bytes), DType::Float64},
      node.findDType("output_datatype").value_or(DType::Float32)));
}

static LogicalResult importBlackmanWindow(Node &node, ArrayBuilder &b) {
  return importCosineWindow(node, b, {0.42, -0.5, 0.08});
}

static LogicalResult importHammingWindow(Node &node, ArrayBuilder &b) {
  if (node.getOpset() < 29)
    return importCosineWindow(node, b, {25.0 / 46, -21.0 / 46});
  return importCosineWindow(
      node, b, {node.getFloat("alpha", 0.54F), -node.getFloat("beta", 0.46F)});
}

static LogicalResult importHannWindow(Node &node, ArrayBuilder &b) {
  return importCosineWindow(node, b, {0.5, -0.5});
}

/// The bins at which the triangles of a mel filter bank start, peak and end.
static FailureOr<SmallVector<int64_t>> findMelEdges(Node &node, int64_t bands,
                                                    int64_t length) {
  const int64_t rate = getConstantScalar(node, 2);
  const SmallVector<double> lowest = node.getConstantFloats(3);
  const SmallVector<double> highest = node.getConstantFloats(4);
  if (lowest.size() != 1 || highest.size() != 1)
    return node.error("each edge must be one number");
  if (rate < 1)
    return node.error("the sample rate is {0}, but must be positive", rate);
  auto toMel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double first = toMel(lowest[0]);
  const double step = (toMel(highest[0]) - first) / double(bands + 2);

  SmallVector<int64_t> edges;
  const int64_t lastBin = length / 2;
  for (int64_t edge = 0; edge < bands + 2; ++edge) {
    const double mel = first + step * double(edge);
    const double hertz = 700 * (std::pow(10, mel / 2595) - 1);
    const double bin = std::floor(double(length + 1) * hertz / double(rate));
    if (!(step >= 0 && bin >= 0 && bin <= double(lastBin)))
      return node.error("the edges are {0} and {1} Hz, but must rise from 0 or "
                        "more to at most half the sample rate of {2}",
                        lowest[0], highest[0], rate);
    edges.push_back(static_cast<int64_t>(bin));
  }
  return edges;
}

static LogicalResult importMelWeightMatrix(Node &node, ArrayBuilder &b) {
  const int64_t length = getSignalLength(node, 1, kMaxWindowLength);
  const int64_t bins = length / 2 + 1;
  const int64_t bands = getSignalLength(node, 0, kMaxMelWeights / bins);
  const FailureOr<SmallVector<int64_t>> edges =
      findMelEdges(node, bands, length);
  if (failed(edges))
    return failure();

  HostTensor matrix = HostTensor::zeros(DType::Float64, {bins, bands});
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t start = (*edges)[band], peak = (*edges)[band + 1];
    const int64_t end = (*edges)[band + 2];
    for (int64_t bin = start; bin < end; ++bin)
      matrix.setDouble(bin * bands + band,
                       bin < peak ? double(bin - start) / double(peak - start)
                                  : double(end - bin) / double(end - peak));
    matrix.setDouble(peak * bands + band, 1);
  }
  return node.result(castTensor(
      b,
      {b.constant(matrix.shape, b.getF64Type(), matrix.bytes), DType::Float64},
      node.findDType("output_datatype").value_or(DType::Float32)));
}

Operators getSignalOperators() {
  return {
      {"BlackmanWindow", 1, 1, importBlackmanWindow},
      {"DFT", 1, 3, importDFT},
      {"HammingWindow", 1, 1, importHammingWindow},
      {"HannWindow", 1, 1, importHannWindow},
      {"MelWeightMatrix", 5, 5, importMelWeightMatrix},
      {"STFT", 2, 4, importSTFT},
  };
}

} // namespace rnnc
