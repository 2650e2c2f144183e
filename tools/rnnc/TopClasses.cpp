#include "tools/rnnc/TopClasses.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Quantized.h"
#include "passes/QuantizedProducts.h"
#include "passes/Sources.h"
#include "tools/rnnc/Comparison.h"
#include "tools/rnnc/Survey.h"

#include <cmath>

namespace rnnc {

//===----------------------------------------------------------------------===//
// What the model's operations say
//===----------------------------------------------------------------------===//

namespace {
/// The dense layer or convolution at the end of a model.
struct ClassHead {
  int64_t units;
  bool hasSigmoid;
};
} // namespace

static bool isConstantArray(Value array) {
  return ConstantView::match(array) || isQuantizedConstant(array);
}

static int64_t countUnits(ContractOp product) {
  const Value operand =
      isConstantArray(product.getLhs()) ? product.getRhs() : product.getLhs();
  int64_t units = 1;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(product)))
    if (isSameAlong(operand, axis))
      units *= extent.staticOr(1);
  return units;
}

/// Whether the map only scales, shifts or converts, or takes a sigmoid.
static bool keepsScores(MapOp map) {
  return isDequantize(map) || map->hasAttr(kQuantizesMark) ||
         llvm::all_of(map.getRegion().front(),
                      llvm::IsaPred<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                                    arith::DivFOp, arith::ExtFOp,
                                    arith::TruncFOp, arith::SIToFPOp,
                                    arith::ConstantOp, SigmoidOp, YieldOp>);
}

/// Follows an output back to a product, through biases, pooling and loops.
static std::optional<ClassHead> findClassHead(Value array) {
  bool hasSigmoid = false;
  DenseSet<Value> seen;
  while (seen.insert(array).second) {
    Operation *op = array.getDefiningOp();
    if (auto product = dyn_cast_or_null<ContractOp>(op))
      return ClassHead{countUnits(product), hasSigmoid};
    auto map = dyn_cast_or_null<MapOp>(op);
    if (map && !keepsScores(map))
      break;
    hasSigmoid |= map && !map.getRegion().getOps<SigmoidOp>().empty();
    SmallVector<Value, 2> sources =
        isa_and_nonnull<MapOp, ReduceOp>(op)
            ? SmallVector<Value, 2>(op->getOperands())
            : getSources(array);
    llvm::erase_if(sources, isConstantArray);
    // A mask times a signal is a signal again.
    if (sources.empty() || (map && sources.size() > 1))
      break;
    array = sources.back();
  }
  return std::nullopt;
}

/// Tells a decision from a count or an index that the model only passes on.
static bool dependsOnProduct(Value array) {
  SetVector<Operation *> ops;
  if (Operation *op = array.getDefiningOp())
    ops.insert(op);
  for (size_t at = 0; at < ops.size(); ++at) {
    const WalkResult result = ops[at]->walk([&](Operation *inner) {
      if (isa<ContractOp, LstmOp, GruOp, SimpleOp>(inner))
        return WalkResult::interrupt();
      for (const Value operand : inner->getOperands())
        if (Operation *source = operand.getDefiningOp())
          ops.insert(source);
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return true;
  }
  return false;
}

static bool holdsReals(const Port &port) {
  return isFloat(port.dtype) || port.quantization;
}

/// The last axis that has as many positions as the head has units.
static std::optional<unsigned> findClassAxis(const Port &port, int64_t units) {
  for (unsigned axis = port.shape.size(); units > 1 && axis-- > 0;)
    if (port.shape[axis] == units)
      return axis;
  return std::nullopt;
}

TopClasses::TopClasses(func::FuncOp model) {
  const Interface interface = Interface::read(model);
  const auto states = guessStatePairs(model);
  for (const Port &port : interface.outputs) {
    if (port.lengthOf || llvm::any_of(states, [&](const auto &pair) {
          return pair.second.index == port.index;
        }))
      continue;
    const Value result = model.front().back().getOperand(port.index);
    if (!holdsReals(port)) {
      if (dependsOnProduct(result))
        outputs.push_back({port, Kind::Labels});
      continue;
    }
    Output &output = outputs.emplace_back(Output{port});
    const std::optional<ClassHead> head = findClassHead(result);
    if (!head)
      continue;
    // Several sigmoids are a mask or gains more often than they are classes.
    if (head->hasSigmoid) {
      if (head->units == 1)
        output.kind = Kind::Probability;
      continue;
    }
    const bool isSignal =
        interface.sampleRate ||
        llvm::any_of(interface.inputs, [&](const Port &input) {
          return holdsReals(input) && input.shape == port.shape;
        });
    if (const auto axis = findClassAxis(port, head->units); axis && !isSignal) {
      output.kind = Kind::Scores;
      output.axis = *axis;
    }
  }
}

//===----------------------------------------------------------------------===//
// Counting
//===----------------------------------------------------------------------===//

/// Visits the elements that compete with one another, by their offsets.
static void forEachDecision(const HostTensor &tensor, const Port &port,
                            unsigned axis,
                            function_ref<void(ArrayRef<int64_t>)> visit) {
  const ArrayRef<int64_t> axes =
      ArrayRef(tensor.shape).take_back(port.shape.size() - axis);
  const int64_t classes = axes[0], stride = llvm::product_of(axes.drop_front());
  SmallVector<int64_t> offsets(classes);
  for (int64_t at = 0; at < tensor.getNumElements() / classes; ++at) {
    for (auto [index, offset] : llvm::enumerate(offsets))
      offset = (at / stride * classes + static_cast<int64_t>(index)) * stride +
               at % stride;
    visit(offsets);
  }
}

/// The last axis along which the values, or their exponentials, are shares that
/// add up to 1.
static std::optional<unsigned> findSoftmaxAxis(const HostTensor &values,
                                               const Port &port) {
  for (unsigned axis = port.shape.size(); axis-- > 0;) {
    const int64_t classes = port.shape[axis].staticOr(0);
    if (classes < 2)
      continue;
    const double slack =
        port.quantization
            ? std::min(port.quantization->scale * static_cast<double>(classes),
                       0.25)
        : port.dtype == DType::Float16 ? 5e-3
                                       : 1e-4;
    bool areShares = true, areLogarithms = true;
    forEachDecision(values, port, axis, [&](ArrayRef<int64_t> offsets) {
      double sum = 0, sumOfExponentials = 0;
      for (const int64_t offset : offsets) {
        const double value = values.getDouble(offset);
        areShares &= value >= 0;
        sum += value;
        sumOfExponentials += std::exp(value);
      }
      areShares &= std::abs(sum - 1) <= slack;
      areLogarithms &= std::abs(sumOfExponentials - 1) <= slack;
    });
    if (areShares || areLogarithms)
      return axis;
  }
  return std::nullopt;
}

void TopClasses::add(const Port &port, const HostTensor &given,
                     const HostTensor &right) {
  const auto output = llvm::find_if(outputs, [&](const Output &other) {
    return other.port.index == port.index;
  });
  if (output == outputs.end() || right.getNumElements() == 0)
    return;
  const HostTensor actual = toReals(given, port),
                   expected = toReals(right, port);
  if (!std::exchange(output->isSettled, true) && holdsReals(output->port) &&
      output->kind != Kind::Probability)
    if (const auto axis = findSoftmaxAxis(expected, output->port)) {
      output->kind = Kind::Scores;
      output->axis = *axis;
    }
  auto count = [&](bool agrees) {
    output->agreeing += agrees;
    ++output->total;
  };
  if (output->kind == Kind::Scores) {
    forEachDecision(
        expected, output->port, output->axis, [&](ArrayRef<int64_t> offsets) {
          auto findTop = [&](const HostTensor &scores) {
            return *llvm::max_element(offsets, [&](int64_t a, int64_t b) {
              return scores.getDouble(a) < scores.getDouble(b);
            });
          };
          // Quantised scores can tie, and then either class is the top one.
          const int64_t chosen = findTop(actual);
          count(!std::isnan(actual.getDouble(chosen)) &&
                expected.getDouble(chosen) ==
                    expected.getDouble(findTop(expected)));
        });
  } else if (output->kind) {
    for (const int64_t at : llvm::seq(expected.getNumElements())) {
      const double a = actual.getDouble(at), b = expected.getDouble(at);
      count(output->kind == Kind::Labels
                ? a == b
                : !std::isnan(a) && (a > 0.5) == (b > 0.5));
    }
  }
}

std::vector<TopClasses::Count> TopClasses::getCounts() const {
  std::vector<Count> counts;
  for (const Output &output : outputs)
    if (output.kind && output.total)
      counts.push_back({output.port.name, *output.kind, output.axis,
                        output.kind == Kind::Scores
                            ? output.port.shape[output.axis].getStatic()
                            : 0,
                        output.agreeing, output.total});
  return counts;
}

} // namespace rnnc
