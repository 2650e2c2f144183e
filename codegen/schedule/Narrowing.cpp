#include "codegen/schedule/Narrowing.h"

#include "codegen/plan/Nest.h"
#include "codegen/schedule/DotShape.h"
#include "codegen/schedule/Schedule.h"
#include "passes/Rounding.h"

#include <map>

namespace rnnc {

/// With fewer terms, padding and scales make int8 neither smaller nor faster,
/// unless floats are emulated.
constexpr int64_t kShallowestInt8 = 8;

namespace {
class Narrower {
public:
  Narrower(Plan &plan, const Target &target, WeightType type)
      : plan(plan), target(target), dot(getDotShape(target)), type(type) {}

  void narrow(Steps &steps);

private:
  /// A factor in its new form.
  struct Narrowed {
    Ref elements, scales;
  };
  struct Operand {
    Ref source;
    int64_t depth;
    Narrowed narrowed;
  };

  int64_t getOperandLimit(int64_t depth) const;
  std::optional<Shape> boundRows(const Kernel &kernel, const Ref &lhs) const;
  bool suitsInt8(const Kernel &kernel, const Kernel::Term &term) const;
  void arrangeBytes(MutableArrayRef<char> weights) const;
  Buffer *addConstant(std::vector<char> bytes, Type element, const Buffer &of);
  Narrowed roundWeights(const Kernel &kernel, const Kernel::Term &term);
  Narrowed quantizeOperand(const Kernel &kernel, const Kernel::Term &term,
                           Steps &before);
  void narrow(Kernel &kernel, Steps &before);

  Plan &plan;
  const Target &target;
  const DotShape dot;
  const WeightType type;
  /// Equal requests share a buffer, as the steps of an unrolled scan must.
  std::map<std::vector<int64_t>, std::pair<Buffer *, Buffer *>> rounded;
  LetLimits limits;
};
} // namespace

/// The kernel's shape, with 1 along the axes that the array does not vary on.
static Shape getOwnShape(const Kernel &kernel, const Ref &ref) {
  Shape shape;
  for (auto [extent, stride] : llvm::zip(kernel.shape, ref.layout.strides))
    shape.push_back(stride == 0 ? 1 : extent);
  return shape;
}

/// A dense layout that is broadcast along the axes of extent 1.
static Layout getBroadcastLayout(ArrayRef<Extent> shape) {
  Layout layout = Layout::rowMajor(shape);
  for (auto [extent, stride] : llvm::zip(shape, layout.strides))
    if (extent == 1)
      stride = 0;
  return layout;
}

/// As large as the type allows, and small enough that no sum can overflow.
int64_t Narrower::getOperandLimit(int64_t depth) const {
  if (dot.pairsWeights)
    return kInt8Limit;
  return std::min(llvm::maxIntN(std::min(dot.operandBits, 16U)),
                  INT32_MAX / (kInt8Limit * depth));
}

/// The most rows of the operand, in extents that are known on entry.
std::optional<Shape> Narrower::boundRows(const Kernel &kernel,
                                         const Ref &lhs) const {
  const Shape shape = limits.bound(getOwnShape(kernel, lhs));
  return llvm::all_of(shape, isKnownOnEntry) ? std::optional(shape)
                                             : std::nullopt;
}

/// Convolutions keep their floats. Their windows would each be rounded again,
/// and they are often filter banks, whose weak bands 8 bits would drown.
bool Narrower::suitsInt8(const Kernel &kernel, const Kernel::Term &term) const {
  const int64_t depth = term.depth.back().getStatic();
  if (term.depth.size() != 1 || !boundRows(kernel, term.lhs) ||
      depth < (target.hasFloatUnit ? kShallowestInt8 : 1) ||
      getOperandLimit(depth) < kInt8Limit)
    return false;
  const int64_t step = std::abs(term.lhs.layout.strides.back().staticOr(0));
  bool hasUnits =
      getOwnShape(kernel, term.rhs) == Shape(kernel.shape.size(), 1);
  for (auto [extent, own, weights] : llvm::zip(
           kernel.shape, term.lhs.layout.strides, term.rhs.layout.strides)) {
    // Rows lie one after another, or all between two terms.
    const int64_t stride = std::abs(own.staticOr(0));
    if (stride < step * depth && extent != 1 &&
        (extent * stride).staticOr(INT64_MAX) > step)
      return false;
    hasUnits |= own == 0 && weights != 0;
  }
  return hasUnits;
}

void Narrower::arrangeBytes(MutableArrayRef<char> weights) const {
  if (target.dotProduct != DotProduct::Dsp)
    return;
  // sxtb16 unpacks bytes 0 and 2, which meet the first two operands.
  for (size_t at = 0; at < weights.size(); at += 4)
    std::swap(weights[at + 1], weights[at + 2]);
  if (dot.pairsWeights)
    for (size_t at = 0; at < weights.size(); at += 2)
      weights[at + 1] -= static_cast<signed char>(weights[at]) < 0;
}

Buffer *Narrower::addConstant(std::vector<char> bytes, Type element,
                              const Buffer &of) {
  const auto count =
      static_cast<int64_t>(bytes.size() * 8 / element.getIntOrFloatBitWidth());
  Buffer *buffer =
      plan.addBuffer({Buffer::Kind::Constant,
                      element,
                      {count},
                      0,
                      plan.storage.emplace_back(std::move(bytes))});
  buffer->origin = of.origin;
  return buffer;
}

Narrower::Narrowed Narrower::roundWeights(const Kernel &kernel,
                                          const Kernel::Term &term) {
  const Buffer &source = *term.rhs.buffer;
  const Shape rows = getOwnShape(kernel, term.rhs);
  Shape shape = rows;
  llvm::append_range(shape, term.depth);
  const SmallVector<int64_t> sizes = *tryStatic(shape);
  const int64_t together = type == WeightType::Int8 ? dot.depth : 1;
  shape.back() = shape.back().ceilDiv(together);

  std::vector<int64_t> key{static_cast<int64_t>(source.number),
                           term.rhs.layout.offset.getStatic()};
  for (auto [size, stride] : llvm::zip(sizes, term.rhs.layout.strides))
    if (size != 1)
      key.insert(key.end(), {size, stride.getStatic()});
  key.push_back(sizes.back());
  auto [entry, isNew] = rounded.try_emplace(std::move(key));
  auto &[elements, scales] = entry->second;
  if (isNew) {
    Builder b(source.element.getContext());
    std::optional<RoundedRows> result =
        roundRows(source.data, term.rhs.layout, sizes,
                  shape.back().getStatic() * together, type);
    if (!result) {
      emitWarning(source.origin ? Location(source.origin) : b.getUnknownLoc())
          << "some weights stay in float32, because " << getName(type)
          << " cannot hold one of them";
    } else if (type == WeightType::F16) {
      elements =
          addConstant(std::move(result->elements), b.getF16Type(), source);
    } else {
      arrangeBytes(result->elements);
      elements = addConstant(std::move(result->elements),
                             b.getIntegerType(8 * dot.depth), source);
      scales = addConstant(std::move(result->scales), b.getF32Type(), source);
    }
  }
  return {{elements, getBroadcastLayout(shape)},
          {scales, scales ? getBroadcastLayout(rows) : Layout()}};
}

Narrower::Narrowed Narrower::quantizeOperand(const Kernel &kernel,
                                             const Kernel::Term &term,
                                             Steps &before) {
  Builder b(term.lhs.buffer->element.getContext());
  const int64_t depth = term.depth.back().getStatic();
  Shape room = *boundRows(kernel, term.lhs);
  Shape shape = getOwnShape(kernel, term.lhs);
  Narrowed result;
  result.scales = {plan.allocate(b.getF32Type(), room).buffer,
                   getBroadcastLayout(shape)};
  room.push_back(term.depth.back().ceilDiv(dot.depth));
  shape.push_back(room.back());
  result.elements = {
      plan.allocate(b.getIntegerType(dot.operandBits * dot.depth), room).buffer,
      getBroadcastLayout(shape)};

  Quantize row{depth, getOperandLimit(depth), term.lhs, result.elements,
               result.scales};
  Nest nest(plan, before, /*isIndependent=*/false);
  nest.loopOver(ArrayRef(shape).drop_back(),
                {&row.source, &row.target, &row.scale});
  nest.add(std::move(row));
  return result;
}

void Narrower::narrow(Kernel &kernel, Steps &before) {
  if (kernel.sums.empty() || llvm::is_contained(kernel.shape, 0))
    return;
  simplifyDepths(kernel);
  SmallVector<Operand, 2> operands;
  for (Kernel::Sum &sum : kernel.sums) {
    for (Kernel::Term &term : sum.terms) {
      if (!isPackable(term.rhs, kernel.shape, term.depth) ||
          !term.rhs.buffer->element.isF32() || product(term.depth) == 0 ||
          term.rhs.buffer->data.size() == sizeof(float) ||
          (type == WeightType::Int8 && !suitsInt8(kernel, term)))
        continue;
      const Narrowed weights = roundWeights(kernel, term);
      if (!weights.elements)
        continue;
      term.rhs = weights.elements;
      if (type == WeightType::F16)
        continue;

      const int64_t depth = term.depth.back().getStatic();
      auto *operand = llvm::find_if(operands, [&](const Operand &other) {
        return other.source == term.lhs && other.depth == depth;
      });
      if (operand == operands.end())
        operand = &operands.emplace_back(
            Operand{term.lhs, depth, quantizeOperand(kernel, term, before)});
      term.lhs = operand->narrowed.elements;
      term.lhsScale = operand->narrowed.scales;
      term.rhsScale = weights.scales;
      term.depth.back() = term.depth.back().ceilDiv(dot.depth);
    }
  }
}

void Narrower::narrow(Steps &steps) {
  for (Step &step : steps) {
    limits.note(step);
    step.forEachBody([&](Steps &body) { narrow(body); });
    Group group;
    if (auto *kernel = step.getIf<Kernel>())
      narrow(*kernel, group.body);
    // One function spares a call, and its saving of registers.
    if (!group.body.empty()) {
      group.body.push_back(std::move(step));
      step = std::move(group);
    }
  }
}

void narrowWeights(Plan &plan, const Target &target, WeightType type) {
  if (type != WeightType::F32)
    Narrower(plan, target, type).narrow(plan.steps);
}

} // namespace rnnc
