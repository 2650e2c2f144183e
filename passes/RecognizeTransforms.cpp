// Replaces a product whose weights are a Fourier basis by `rnn.dft`. The basis
// may be forward or inverse, with any window, sign and scale. Its real and
// imaginary rows may be stacked, interleaved or in two products, and they start
// at bin 0. A basis that was computed from large float32 angles is too inexact.

#include "ir/dialect/Constant.h"
#include "ir/dialect/External.h"
#include "ir/dialect/Fourier.h"
#include "ir/dialect/OverlapAdd.h"
#include "ir/eval/FourierBasis.h"
#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include <map>

namespace rnnc {

#define GEN_PASS_DEF_RECOGNIZETRANSFORMS
#include "passes/Passes.h.inc"

using BasisOrder = FourierBasis::Order;

namespace {
/// A contraction that multiplies vectors by one constant matrix.
struct MatrixProduct {
  static std::optional<MatrixProduct> match(ContractOp op, Value data,
                                            Value weights);
  /// The vectors, with the axes of the result but that of the units, and then
  /// the depth.
  Value getVectors(ArrayBuilder &b) const;

  ContractOp op;
  Value data, weights;
  unsigned unitAxis, depthAxis;
  /// `[unit, depth]`
  HostArray matrix;
};

class TransformRecognizer {
public:
  explicit TransformRecognizer(func::FuncOp model) : model(model) {}
  void visit(ContractOp op);

private:
  Value getConstant(ArrayRef<double> numbers, Type element);
  Value scale(ArrayBuilder &b, Value x, unsigned axis,
              const std::vector<double> &factors, double tolerance);
  Value buildForward(ArrayBuilder &b, const MatrixProduct &product,
                     FourierBasis basis);
  Value buildInverse(ArrayBuilder &b, const MatrixProduct &product,
                     FourierBasis basis);

  func::FuncOp model;
  /// Products with the cosines and with the sines of one window get the same
  /// constant, so that their transforms merge.
  std::vector<std::vector<double>> windows;
  std::map<std::pair<std::vector<double>, bool>, Value> constants;
  /// The weights that are no basis, with the axis of their units. An unrolled
  /// model has thousands of products with the same ones.
  DenseSet<std::pair<Value, unsigned>> others;
};
} // namespace

std::optional<MatrixProduct> MatrixProduct::match(ContractOp op, Value data,
                                                  Value weights) {
  auto view = data.getDefiningOp<ViewOp>();
  std::optional<HostArray> matrix = HostArray::matchConstant(weights);
  if (!view || !matrix || isExternal(weights) ||
      !isa<Float32Type, Float64Type>(elementTypeOf(weights)))
    return std::nullopt;
  SmallVector<unsigned> units, depths;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(weights)))
    if (extent != 1 && (axis >= rankOf(op) || matrix->strides[axis] != 0))
      (axis < rankOf(op) ? units : depths).push_back(axis);
  if (units.size() != 1 || depths.size() != 1 ||
      !view.getAccess().isBroadcast(units[0]) ||
      !product(op.getDepth()).isStatic())
    return std::nullopt;
  matrix->shape = {matrix->shape[units[0]], matrix->shape[depths[0]]};
  matrix->strides = {matrix->strides[units[0]], matrix->strides[depths[0]]};
  return MatrixProduct{op, data, weights, units[0], depths[0], *matrix};
}

Value MatrixProduct::getVectors(ArrayBuilder &b) const {
  Value vectors = data;
  const unsigned rank = rankOf(op->getResult(0));
  for (unsigned axis = rankOf(data); axis-- > 0;)
    if (axis == unitAxis || (axis >= rank && axis != depthAxis))
      vectors = b.take(vectors, axis, 0);
  return vectors;
}

Value TransformRecognizer::getConstant(ArrayRef<double> numbers, Type element) {
  Value &constant = constants[{numbers.vec(), element.isF64()}];
  if (constant)
    return constant;
  const auto count = static_cast<int64_t>(numbers.size());
  HostTensor tensor = HostTensor::zeros(getHostType(element), count);
  for (int64_t at = 0; at < count; ++at)
    tensor.setDouble(at, numbers[at]);
  ArrayBuilder b(model.getLoc(), &model.front(), model.front().begin());
  return constant = b.constant(count, element, tensor.bytes);
}

/// Multiplies by a factor for each position along an axis, unless all are 1.
Value TransformRecognizer::scale(ArrayBuilder &b, Value x, unsigned axis,
                                 const std::vector<double> &factors,
                                 double tolerance) {
  if (llvm::all_of(factors, [&](double factor) {
        return std::abs(factor - 1) <= tolerance;
      }))
    return x;
  const Value vector = getConstant(factors, elementTypeOf(x));
  return b.apply<arith::MulFOp>({x, b.spreadAlong(vector, axis, shapeOf(x))});
}

/// Gives each view of the product that reads only real parts, or only imaginary
/// ones, the spectrum itself to read. `fuse-transforms` can then see a
/// magnitude.
static void forwardPartViews(const MatrixProduct &product,
                             const FourierBasis &basis, Value spectrum) {
  const unsigned axis = product.unitAxis, last = rankOf(spectrum) - 1;
  for (Operation *user : llvm::to_vector(product.op->getUsers())) {
    auto view = dyn_cast<ViewOp>(user);
    if (!view)
      continue;
    Access access = view.getAccess();
    const auto [low, high] = access.getReach(shapeOf(view), axis);
    if (!low.isStatic() || !high.isStatic())
      continue;
    const int64_t part = basis.getPart(low.getStatic());
    bool keepsToPart = part == basis.getPart(high.getStatic());
    access.start[axis] = basis.getBin(access.start[axis].staticOr(0));
    for (Shape &step : access.steps) {
      if (basis.order != BasisOrder::Interleaved)
        break;
      keepsToPart &= step[axis].staticOr(1) % 2 == 0;
      step[axis] = step[axis].floorDiv(2);
    }
    if (!keepsToPart)
      continue;
    ArrayBuilder b(view.getLoc(), view);
    const Value bins = b.moveAxis(b.take(spectrum, last, part), last - 1, axis);
    view.replaceAllUsesWith(b.view(bins, access, shapeOf(view)));
  }
}

Value TransformRecognizer::buildForward(ArrayBuilder &b,
                                        const MatrixProduct &product,
                                        FourierBasis basis) {
  // Each known window is tried on every later basis.
  constexpr size_t kMostWindows = 16;
  if (windows.size() < kMostWindows &&
      !llvm::is_contained(windows, basis.window))
    windows.push_back(basis.window);
  Value x = product.getVectors(b);
  const unsigned axis = rankOf(x) - 1;
  x = b.insertAxis(scale(b, x, axis, basis.window, 0), axis + 1);
  const Value spectrum =
      b.slice(buildFourier(b, x, {basis.length, false, basis.isOneSided()}),
              axis, 0, basis.bins);

  Value rows = spectrum;
  if (basis.order == BasisOrder::Stacked)
    rows = b.moveAxis(rows, axis + 1, axis);
  else if (basis.order != BasisOrder::Interleaved)
    rows = b.take(rows, axis + 1, basis.getPart(0));
  Shape shape(shapeOf(spectrum).drop_back(2));
  shape.push_back(product.matrix.shape[0]);
  rows = b.reshape(rows, shape);
  llvm::replace(basis.gains, 0.0, 1.0);
  const Value scaled = scale(b, rows, axis, basis.gains, basis.tolerance);
  if (scaled == rows && !ContractOp(product.op).getInit())
    forwardPartViews(product, basis, spectrum);
  return scaled;
}

Value TransformRecognizer::buildInverse(ArrayBuilder &b,
                                        const MatrixProduct &product,
                                        FourierBasis basis) {
  // The inverse divides by the length, and counts a bin twice if it stands for
  // its mirror image too.
  double common = 0;
  for (auto [row, gain] : llvm::enumerate(basis.gains)) {
    const bool isDoubled =
        basis.isOneSided() &&
        2 * basis.getBin(static_cast<int64_t>(row)) % basis.length != 0;
    const double factor = gain * double(basis.length) / (isDoubled ? 2 : 1);
    common = common != 0 ? common : factor;
    gain = gain != 0 ? factor / common : 1;
  }
  for (double &weight : basis.window)
    weight *= common;

  Value x = product.getVectors(b);
  const unsigned axis = rankOf(x) - 1;
  x = scale(b, x, axis, basis.gains, basis.tolerance);
  Shape shape(shapeOf(x).drop_back());
  if (basis.order == BasisOrder::Stacked) {
    shape.append({2, basis.bins});
    x = b.moveAxis(b.reshape(x, shape), axis, axis + 1);
  } else {
    shape.append({basis.bins, basis.order == BasisOrder::Interleaved ? 2 : 1});
    x = padWithZeros(b, b.reshape(x, shape), axis + 1, basis.getPart(0), 0);
  }
  const Value signal =
      b.take(buildFourier(b, x, {basis.length, true, basis.isOneSided()}),
             axis + 1, 0);
  return scale(b, b.slice(signal, axis, 0, product.matrix.shape[0]), axis,
               basis.window, basis.tolerance);
}

void TransformRecognizer::visit(ContractOp op) {
  std::optional<MatrixProduct> product =
      MatrixProduct::match(op, op.getLhs(), op.getRhs());
  if (!product)
    product = MatrixProduct::match(op, op.getRhs(), op.getLhs());
  if (!product || others.contains({product->weights, product->unitAxis}))
    return;
  HostArray transposed = product->matrix;
  std::swap(transposed.shape[0], transposed.shape[1]);
  std::swap(transposed.strides[0], transposed.strides[1]);

  ArrayBuilder b(op.getLoc(), op);
  Value result;
  if (auto forward = FourierBasis::match(product->matrix, windows))
    result = buildForward(b, *product, std::move(*forward));
  else if (auto inverse = FourierBasis::match(transposed))
    result = buildInverse(b, *product, std::move(*inverse));
  if (!result) {
    others.insert({product->weights, product->unitAxis});
    return;
  }
  result = b.moveAxis(result, rankOf(result) - 1, product->unitAxis);
  if (op.getInit() && !isZero(op.getInit()))
    result = b.apply<arith::AddFOp>({result, op.getInit()});
  op.replaceAllUsesWith(result);
}

namespace {
struct RecognizeTransforms
    : impl::RecognizeTransformsBase<RecognizeTransforms> {
protected:
  void runOnOperation() override {
    TransformRecognizer recognizer(getOperation());
    bool hasChanged = false;
    getOperation().walk([&](ContractOp op) {
      recognizer.visit(op);
      hasChanged |= op->use_empty();
    });
    if (hasChanged)
      cleanUp(getOperation());
  }
};
} // namespace

} // namespace rnnc
