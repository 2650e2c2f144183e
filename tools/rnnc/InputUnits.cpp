#include "tools/rnnc/InputUnits.h"

#include "ir/dialect/Constant.h"
#include "ir/eval/HostArray.h"

#include <cmath>

namespace rnnc {

/// A column that differs from the typical one by less may do so by chance, and
/// one that differs by more is dead.
constexpr double kLeastUnit = 32, kLargestUnit = 1e12;
/// A raw feature reaches its product after a few operations.
constexpr int kLongestTrace = 64;

InputUnits::InputUnits(func::FuncOp model) {
  model.walk([&](Operation *op) {
    if (isa<LstmOp, GruOp, SimpleOp>(op))
      readWeights(op->getOperand(0), 2, op->getOperand(1), 1);
    if (auto product = dyn_cast<ContractOp>(op)) {
      for (unsigned axis = rankOf(product); axis < rankOf(product.getLhs());
           ++axis) {
        readWeights(product.getLhs(), axis, product.getRhs(), axis);
        readWeights(product.getRhs(), axis, product.getLhs(), axis);
      }
    }
  });
  for (auto entry = units.begin(); entry != units.end();)
    entry = entry->second == 1 ? units.erase(entry) : std::next(entry);
}

void InputUnits::readWeights(Value operand, unsigned axis, Value weights,
                             unsigned columnAxis) {
  std::optional<HostArray> matrix = HostArray::matchConstant(weights);
  if (!matrix || !isFloat(matrix->dtype) || matrix->getNumElements() == 0 ||
      matrix->strides[columnAxis] == 0)
    return;
  for (auto [extent, stride] : llvm::zip(matrix->shape, matrix->strides))
    if (stride == 0)
      extent = 1;
  std::vector<double> sizes(std::exchange(matrix->shape[columnAxis], 1));
  forEachOffset(matrix->shape, matrix->strides, matrix->offset,
                [&](int64_t at) {
                  for (double &size : sizes) {
                    size = std::max(size, std::abs(matrix->load(at).real));
                    at += matrix->strides[columnAxis];
                  }
                });

  std::vector<double> sorted = sizes;
  llvm::sort(sorted);
  const double typical = sorted[sorted.size() / 2];
  for (double &size : sizes) {
    const double unit = typical / size, ratio = std::max(unit, 1 / unit);
    size = ratio >= kLeastUnit && ratio <= kLargestUnit ? unit : 1;
  }
  stepsLeft = kLongestTrace;
  traceToInput(operand, {axis, 0, sizes});
}

static bool keepsUnits(MapOp map) {
  return llvm::all_of(
      map.getBody()->getOperations(),
      llvm::IsaPred<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::ExtFOp,
                    arith::TruncFOp, arith::ConstantOp, YieldOp>);
}

void InputUnits::traceToInput(Value array, Features features) {
  const auto [axis, start, found] = features;
  if (stepsLeft-- <= 0)
    return;
  if (auto argument = dyn_cast<BlockArgument>(array)) {
    if (auto scan = dyn_cast<ScanOp>(argument.getOwner()->getParentOp())) {
      for (auto [slice, whole] : llvm::zip(scan.getSlices(), scan.getSliced()))
        if (slice == array)
          traceToInput(whole, {axis + 1, start, found});
      return;
    }
    // Of the products that read a feature, the most sensitive one decides.
    for (auto [at, unit] : llvm::enumerate(found)) {
      double &known =
          units.try_emplace({argument.getArgNumber(), axis, start + at}, unit)
              .first->second;
      known = std::min(known, unit);
    }
    return;
  }

  // Goes on with the part of the features that lies in the source.
  auto trace = [&](Value source, unsigned along, const Extent &offset) {
    const int64_t first = features.start + offset.staticOr(0);
    const ArrayRef<double> rest = features.units.drop_front(
        std::min<size_t>(std::max<int64_t>(-first, 0), features.units.size()));
    const int64_t from = std::max<int64_t>(first, 0);
    const int64_t room = shapeOf(source)[along].staticOr(0) - from;
    if (offset.isStatic() && room > 0 && !rest.empty())
      traceToInput(source, {along, from, rest.take_front(room)});
  };
  if (auto view = array.getDefiningOp<ViewOp>()) {
    const Access access = view.getAccess();
    for (unsigned along = 0; along < access.getSourceRank(); ++along) {
      // The taps of a sliding window belong to no position of their own.
      auto moves = [&](const Shape &step) { return step[along] != 0; };
      if (access.steps[axis][along] == 1 &&
          llvm::count_if(access.steps, moves) == 1)
        trace(view.getSource(), along, access.start[along]);
    }
  } else if (auto reshape = array.getDefiningOp<ReshapeOp>()) {
    const ArrayRef<Extent> from = shapeOf(reshape.getSource());
    for (unsigned along = 0; along < from.size(); ++along)
      if (from[along] == shapeOf(array)[axis] &&
          product(from.drop_front(along)) ==
              product(shapeOf(array).drop_front(axis)))
        trace(reshape.getSource(), along, 0);
  } else if (auto concat = array.getDefiningOp<ConcatOp>()) {
    Extent offset = 0;
    for (Value part : concat->getOperands()) {
      trace(part, axis, offset);
      if (concat.getAxis() == axis)
        offset -= shapeOf(part)[axis];
    }
  } else if (auto map = array.getDefiningOp<MapOp>()) {
    if (keepsUnits(map))
      for (Value source : map.getInputs())
        trace(source, axis, 0);
  }
}

void InputUnits::applyTo(Tensors &arguments) const {
  for (const auto &[feature, unit] : units) {
    const auto [index, axis, position] = feature;
    HostTensor &tensor = arguments[index];
    // A half could not hold such a feature.
    if (tensor.dtype != DType::Float32 && tensor.dtype != DType::Float64)
      continue;
    const int64_t run =
        llvm::product_of(ArrayRef(tensor.shape).drop_front(axis + 1));
    for (int64_t first = position * run; first < tensor.getNumElements();
         first += tensor.shape[axis] * run)
      for (int64_t at = first; at < first + run; ++at)
        tensor.setDouble(at, tensor.getDouble(at) * unit);
  }
}

} // namespace rnnc
