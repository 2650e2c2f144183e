#include "tools/rnnc/RandomInputs.h"

#include "ir/Spelling.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rnnc {

/// The most bytes of one random tensor.
constexpr int64_t kMaxBytes = int64_t(1) << 31;

RandomInputs::RandomInputs(func::FuncOp model, uint64_t seed)
    : interface(Interface::read(model)), engine(seed) {
  for (Value argument : model.getArguments())
    uses.push_back(findUses(argument));
  for (RequireOp op : model.getOps<RequireOp>())
    requirements.push_back({op.getLhs() - op.getRhs(), op.getAtMost()});
}

/// Follows the argument's elements through whatever moves or casts them. Going
/// too far does no harm: it only makes the numbers smaller.
RandomInputs::Uses RandomInputs::findUses(Value argument) {
  Uses found;
  llvm::SetVector<Value> values;
  auto follow = [&](Value value) {
    if (elementTypeOf(value).isInteger())
      values.insert(value);
  };
  auto measures = [&](const Extent &steps) {
    found.limits.push_back(steps + 1);
    found.isLength = true;
  };
  follow(argument);
  for (size_t next = 0; next < values.size(); ++next) {
    const Value value = values[next];
    for (Operation *user : value.getUsers()) {
      llvm::TypeSwitch<Operation *>(user)
          .Case<ViewOp, ReshapeOp, ConcatOp, MapOp, ReduceOp>(
              [&](auto op) { follow(op); })
          .Case<GatherOp, ScatterOp>([&](auto op) {
            for (auto [index, extent] :
                 llvm::zip(op.getIndices(), shapeOf(op.getTable())))
              if (index == value)
                found.limits.push_back(extent);
            if (op.getTable() == value)
              follow(op);
          })
          .template Case<LstmOp, GruOp, SimpleOp>(
              [&](auto op) { measures(shapeOf(op.getX())[0]); })
          .Case([&](ScanOp op) {
            if (op.getLengths() == value)
              measures(op.getSteps());
            for (auto [operand, inside] :
                 llvm::zip(op.getOperands(), op.getBody()->getArguments()))
              if (operand == value)
                follow(inside);
          })
          .Case([&](BindOp) { found.isLength = true; });
    }
  }
  return found;
}

std::optional<int64_t> RandomInputs::evaluate(const Extent &extent,
                                              ArrayRef<int64_t> extents) const {
  return extent
      .substitute([&](StringRef symbol) -> std::optional<Extent> {
        for (auto [dim, value] : llvm::zip_equal(interface.dims, extents))
          if (dim.getSymbol() == symbol)
            return value;
        return std::nullopt;
      })
      .tryStatic();
}

bool RandomInputs::isAllowed(ArrayRef<int64_t> extents) const {
  return llvm::all_of(requirements, [&](const Requirement &requirement) {
    const int64_t excess = evaluate(requirement.excess, extents).value_or(0);
    return requirement.atMost ? excess <= 0 : excess == 0;
  });
}

int64_t RandomInputs::draw(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine() % (high - low + 1));
}

SmallVector<int64_t> RandomInputs::chooseExtents(ArrayRef<int64_t> wanted) {
  auto clamp = [&](SmallVector<int64_t> extents) {
    for (auto [dim, extent] : llvm::zip_equal(interface.dims, extents))
      extent = std::max(dim.min, std::min(extent, dim.max));
    return extents;
  };
  // An axis often has to equal another, or a number that the model mentions.
  SmallVector<int64_t> mentioned(wanted);
  for (const Requirement &requirement : requirements)
    mentioned.push_back(std::abs(requirement.excess.getConstantTerm()));

  SmallVector<int64_t> extents = clamp(llvm::to_vector(wanted));
  for (int attempt = 0; attempt < 5000 && !wanted.empty(); ++attempt) {
    if (isAllowed(extents))
      return extents;
    for (auto [extent, first] : llvm::zip_equal(extents, wanted)) {
      const int64_t choices[] = {first, draw(1, 8 + attempt / 4),
                                 mentioned[engine() % mentioned.size()]};
      extent = choices[draw(0, 2)];
    }
    extents = clamp(extents);
  }
  return clamp(llvm::to_vector(wanted));
}

Expected<Tensors> RandomInputs::generate(ArrayRef<int64_t> extents,
                                         std::optional<int64_t> integers) {
  Tensors arguments;
  for (const Port &port : getArgumentPorts(interface)) {
    if (evaluate(port.getBytes(), extents).value_or(INT64_MAX) > kMaxBytes)
      return makeError("input '{0}' is too large to fill at random", port.name);
    HostTensor &tensor = arguments.emplace_back(HostTensor::zeros(
        port.dtype, llvm::map_to_vector(port.shape, [&](const Extent &e) {
          return evaluate(e, extents).value_or(0);
        })));

    const Uses &use = uses[port.index];
    int64_t high = use.limits.empty() ? 3 : INT32_MAX;
    for (const Extent &limit : use.limits)
      high = std::min(high, evaluate(limit, extents).value_or(2) - 1);
    if (getBytes(port.dtype) < 4)
      high = std::min<int64_t>(high, port.dtype == DType::Bool ? 1 : INT8_MAX);
    high = std::max<int64_t>(high, 0);
    const int64_t low = use.isLength ? std::min<int64_t>(high, 1) : 0;

    for (int64_t i = 0; i < tensor.getNumElements(); ++i) {
      if (isFloat(port.dtype))
        tensor.setDouble(i, static_cast<double>(engine() >> 11) * 0x1p-52 - 1);
      else // In a padded batch, the first sequence is as long as the padding.
        tensor.setInt(i, integers.value_or(
                             use.isLength && i == 0 ? high : draw(low, high)));
    }
  }
  return arguments;
}

std::string formatExtents(ArrayRef<Dim> dims, ArrayRef<int64_t> extents) {
  SmallVector<std::string> pairs;
  for (auto [dim, extent] : llvm::zip_equal(dims, extents))
    pairs.push_back(llvm::formatv("{0}={1}", toPrintable(dim.name), extent));
  return llvm::join(pairs, ", ");
}

} // namespace rnnc
