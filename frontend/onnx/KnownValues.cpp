// Inputs of a node that decide shapes, and so must be known before it runs.

#include "frontend/onnx/Importer.h"
#include "ir/eval/Fold.h"
#include "ir/eval/HostArray.h"

#include "mlir/IR/IRMapping.h"

namespace rnnc {

/// Bounds the search through a long chain of arithmetic.
constexpr unsigned kMaxRebuilt = 1000;

std::optional<Shape> Importer::readExtents(Value array) {
  Shape assumed;
  std::optional<Shape> extents = getKnownExtents(array, &assumed);
  if (extents)
    unwrapped.append(assumed);
  return extents;
}

LogicalResult Importer::requireNoWrapping(Node &node) {
  // A value that is at most the input's size needs no check. It could wrap only
  // for 2^31 elements, and even then the model means the unwrapped value.
  const Extent size = node.input(0) ? product(node.input(0).shape()) : 0;
  const char *what = "a value of int32 arithmetic on shapes";
  for (const Extent &value : unwrapped)
    if (!isOpaque(value) && !variesByStep(value) &&
        ((!provablyAtMost(value, size) &&
          failed(node.requireAtMost(value, INT32_MAX, what))) ||
         (!provablyAtMost(-value, size) &&
          failed(node.requireAtLeast(value, INT32_MIN, what)))))
      return failure();
  return success();
}

//===----------------------------------------------------------------------===//
// Extents that come from integer inputs
//===----------------------------------------------------------------------===//

Value Importer::bindInput(BlockArgument input) {
  auto *port = llvm::find_if(interface.inputs, [&](const Port &candidate) {
    return candidate.index == input.getArgNumber();
  });
  if (input.getOwner() != &model.front() ||
      (port->dtype != DType::Int32 && port->dtype != DType::Int64))
    return {};

  const int64_t count = typeOf(input).getNumElements().getStatic();
  auto atEntry = OpBuilder::atBlockBegin(&model.front());
  Shape symbols;
  for (int64_t element = 0; element < count; ++element) {
    std::string symbol = port->cName + "_value";
    if (count > 1)
      symbol += std::to_string(element);
    auto isTaken = [&](const Dim &dim) { return dim.cName == symbol; };
    while (llvm::any_of(interface.dims, isTaken))
      symbol += "_";
    if (boundSymbols.try_emplace(symbol, port->name).second)
      BindOp::create(atEntry, builder.getLoc(), symbol, input, element);
    symbols.push_back(Extent::symbol(symbol));
  }
  return builder.extents(symbols, typeOf(input));
}

namespace {
/// Computes integer arrays again, with symbols in place of what is unknown.
class Rebuilder {
public:
  /// `makeSymbols` gives null for an array that must not be replaced.
  Rebuilder(Importer &importer, std::function<Value(Value)> makeSymbols)
      : importer(importer), b(importer.builder),
        makeSymbols(std::move(makeSymbols)) {}

  std::optional<Shape> getExtents(Value array) {
    Value known = rebuild(array);
    return known ? importer.readExtents(known) : std::nullopt;
  }

private:
  Value rebuild(Value array) {
    if (getKnownExtents(array))
      return array;
    if (!isa<IntegerType>(elementTypeOf(array)) ||
        rebuilt.size() > kMaxRebuilt ||
        typeOf(array).getNumElements().staticOr(kMaxExtent) > kMaxShapeElements)
      return {};
    if (auto [found, isNew] = rebuilt.try_emplace(array); !isNew)
      return found->second;
    Value known = rebuildOperation(array.getDefiningOp());
    return rebuilt[array] = known ? known : makeSymbols(array);
  }

  Value rebuildOperation(Operation *op) {
    if (!isa_and_nonnull<ViewOp, ReshapeOp, ConcatOp, GatherOp, MapOp,
                         ReduceOp>(op))
      return {};
    IRMapping mapping;
    for (Value operand : op->getOperands()) {
      Value known = rebuild(operand);
      if (!known)
        return {};
      mapping.map(operand, known);
    }
    Value copy = b.clone(*op, mapping)->getResult(0);
    const std::optional<Shape> extents = importer.readExtents(copy);
    return extents ? b.extents(*extents, typeOf(copy)) : Value();
  }

  Importer &importer;
  ArrayBuilder &b;
  std::function<Value(Value)> makeSymbols;
  DenseMap<Value, Value> rebuilt;
};
} // namespace

std::optional<Shape> Importer::resolveExtents(Value array) {
  const llvm::StringMap<std::string> before = boundSymbols;
  const size_t numUnwrapped = unwrapped.size();
  Rebuilder rebuilder(*this, [&](Value unknown) {
    auto input = dyn_cast<BlockArgument>(unknown);
    return input ? bindInput(input) : Value();
  });
  if (std::optional<Shape> extents = rebuilder.getExtents(array))
    return extents;
  // Take back the new binds: each would refuse calls whose input is below 1.
  for (BindOp bind : llvm::make_early_inc_range(model.getOps<BindOp>()))
    if (!before.contains(bind.getSymbol()))
      bind.erase();
  boundSymbols = before;
  unwrapped.truncate(numUnwrapped);
  return std::nullopt;
}

/// No C name has two underscores in a row.
constexpr StringLiteral kOpaquePrefix = "opaque__";

bool Importer::isOpaque(const Extent &extent) {
  bool found = false;
  extent.forEachSymbol(
      [&](StringRef name) { found |= name.starts_with(kOpaquePrefix); });
  return found;
}

std::optional<std::pair<Shape, Shape>> Importer::relateExtents(Value a,
                                                               Value b) {
  int64_t count = 0;
  auto makeSymbol = [&] {
    return Extent::symbol((kOpaquePrefix + Twine(count++)).str());
  };
  Rebuilder rebuilder(*this, [&](Value unknown) {
    // A symbol is positive, but the difference of two can be anything.
    Shape elements(typeOf(unknown).getNumElements().getStatic());
    for (Extent &element : elements)
      element = makeSymbol() - makeSymbol();
    return builder.extents(elements, typeOf(unknown));
  });
  std::optional<Shape> first = rebuilder.getExtents(a);
  std::optional<Shape> second = rebuilder.getExtents(b);
  if (!first || !second)
    return std::nullopt;
  return std::pair(*first, *second);
}

//===----------------------------------------------------------------------===//
// Reading inputs
//===----------------------------------------------------------------------===//

InFlightDiagnostic Node::suggestFixing(InFlightDiagnostic error,
                                       ValueRange arrays,
                                       ArrayRef<Extent> extents) const {
  if (const std::string flags = importer.getFixingFlags(arrays, Shape(extents));
      !flags.empty())
    error.attachNote() << "add " << flags;
  return error;
}

InFlightDiagnostic Node::reportUnknown(unsigned index) {
  return suggestFixing(
      error("the value of {0} must be known before the model runs",
            inputName(index)),
      input(index).value);
}

static LogicalResult expectElements(Node &node, unsigned index,
                                    bool areFloats) {
  if (!node.input(index))
    return node.error("input {0} is missing", index + 1);
  return node.expectType(index, isFloat(node.input(index).dtype) == areFloats,
                         areFloats ? "hold floats" : "hold integers");
}

Shape Node::getExtents(unsigned index) {
  if (failed(expectElements(*this, index, /*areFloats=*/false)))
    return {};
  if (std::optional<Shape> extents =
          importer.resolveExtents(input(index).value))
    return *extents;
  reportUnknown(index);
  return {};
}

SmallVector<int64_t> Node::getConstantInts(unsigned index) {
  if (failed(expectElements(*this, index, /*areFloats=*/false)))
    return {};
  if (std::optional<Shape> extents = importer.readExtents(input(index).value))
    if (std::optional<SmallVector<int64_t>> numbers = tryStatic(*extents))
      return *numbers;
  reportUnknown(index);
  return {};
}

SmallVector<double> Node::getConstantFloats(unsigned index) {
  if (failed(expectElements(*this, index, /*areFloats=*/true)))
    return {};
  const std::optional<HostArray> array =
      HostArray::matchConstant(input(index).value);
  if (!array || !tryStatic(input(index).shape()))
    reportUnknown(index);
  else if (array->getNumElements() > kMaxShapeElements)
    error("{0} has {1} elements, which is too many", inputName(index),
          array->getNumElements());
  return isRefused ? SmallVector<double>() : array->getReals();
}

SmallVector<int64_t> Node::getIntsOrInput(StringRef name, unsigned index) {
  return input(index) ? getConstantInts(index) : getInts(name);
}

Shape Node::getExtentsOrInput(StringRef name, unsigned index) {
  return input(index) ? getExtents(index) : toShape(getInts(name));
}

} // namespace rnnc
