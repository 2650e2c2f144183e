#include "codegen/schedule/Narrowing.h"

#include "codegen/plan/Nest.h"
#include "codegen/schedule/Guess.h"
#include "codegen/schedule/Terms.h"
#include "codegen/target/MicroKernel.h"
#include "passes/Balancing.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace rnnc {

/// With fewer terms, padding and scales make int8 neither smaller nor faster,
/// unless floats are emulated.
constexpr int64_t kShallowestInt8 = 8;

namespace {
/// The weights of one or more terms.
struct Matrix {
  Buffer *source;
  WeightRows rows;
  /// Where each weight finds the entry of its column in a list of them.
  Layout columnLayout;
  /// The constant that tells the code how its columns are balanced: bytes
  /// of shifts for int8, and factors for f16. It is null if they are even.
  Buffer *columns = nullptr;
  /// Whether a bias may have to cancel most of its product.
  bool isCancelled = false;
  /// Its new form, or null if it stays as it is.
  Buffer *elements = nullptr, *scales = nullptr;
};

/// Walks the plan twice: to find the matrices, and once those have been
/// balanced and rounded, to make the kernels use them.
class Narrower {
public:
  Narrower(Plan &plan, const CompileOptions &options)
      : plan(plan), options(options), target(options.target),
        dot(getDotShape(target)), type(options.weights) {}

  LogicalResult run();

private:
  /// A factor in its new form.
  struct Narrowed {
    Ref elements, scales;
  };
  /// Terms that read one operand, which is prepared once for all of them.
  using Readers = SmallVector<std::pair<Kernel::Term *, Matrix *>, 4>;

  int64_t getOperandLimit(int64_t depth) const;
  std::optional<Shape> boundRows(const Kernel &kernel, const Ref &lhs) const;
  bool suitsInt8(const Kernel &kernel, const Kernel::Term &term) const;
  Matrix *findMatrix(const Kernel &kernel, const Kernel::Term &term);
  SmallVector<Readers, 2> findReaders(Kernel &kernel);
  void findFamilies(Step &step);

  LogicalResult roundFamily(ArrayRef<Matrix *> family);
  LogicalResult round(Matrix &matrix, ArrayRef<char> shifts);

  Narrowed quantizeOperand(const Kernel &kernel, const Kernel::Term &term,
                           const Ref &shifts, Steps &before);
  Ref scaleOperand(const Kernel &kernel, const Kernel::Term &term,
                   const Ref &factors, Steps &before);
  void narrow(const Kernel &kernel, const Readers &readers, Steps &before);
  void narrow(Steps &steps);

  Plan &plan;
  const CompileOptions &options;
  const Target &target;
  const DotShape dot;
  const WeightType type;
  /// Equal weights are rounded once, as the steps of an unrolled scan need.
  std::map<std::vector<int64_t>, Matrix> matrices;
  /// Matrices that share an operand anywhere must be balanced alike.
  llvm::EquivalenceClasses<Matrix *> families;
  const SymbolLimits limits{plan};
};
} // namespace

static Location getOrigin(const Buffer &buffer) {
  return buffer.origin ? Location(buffer.origin)
                       : UnknownLoc::get(buffer.element.getContext());
}

/// A dense layout that is broadcast along the axes of extent 1.
static Layout getBroadcastLayout(ArrayRef<Extent> shape) {
  Layout layout = Layout::rowMajor(shape);
  for (auto [extent, stride] : llvm::zip(shape, layout.strides))
    if (extent == 1)
      stride = 0;
  return layout;
}

//===----------------------------------------------------------------------===//
// Finding the weights
//===----------------------------------------------------------------------===//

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
  const Shape shape = limits.bound(getOwnShape(kernel.shape, lhs));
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
      getOwnShape(kernel.shape, term.rhs) == Shape(kernel.shape.size(), 1);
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

/// Where the term finds the entry of each weight's column in a list of them.
static Layout getColumnLayout(const Kernel &kernel, const Kernel::Term &term) {
  Shape shape = getOwnShape(kernel.shape, term.rhs);
  for (auto [extent, stride] : llvm::zip(shape, term.lhs.layout.strides))
    if (stride == 0)
      extent = 1;
  llvm::append_range(shape, term.depth);
  return getBroadcastLayout(shape);
}

/// Gives null for a term that keeps its floats.
Matrix *Narrower::findMatrix(const Kernel &kernel, const Kernel::Term &term) {
  if (!isPackable(term.rhs, kernel.shape, term.depth) ||
      !term.rhs.buffer->isTrained ||
      term.rhs.buffer->data.size() == sizeof(float) ||
      (type == WeightType::Int8 && !suitsInt8(kernel, term)))
    return nullptr;
  Buffer &source = *term.rhs.buffer;
  Shape shape = getOwnShape(kernel.shape, term.rhs);
  llvm::append_range(shape, term.depth);
  WeightRows rows{source.data, term.rhs.layout, *tryStatic(shape), {}};

  std::vector<int64_t> key{static_cast<int64_t>(source.number),
                           term.rhs.layout.offset.getStatic()};
  for (auto [axis, size] : llvm::enumerate(rows.shape)) {
    const bool isGroup = size != 1 && (axis >= kernel.shape.size() ||
                                       term.lhs.layout.strides[axis] != 0);
    rows.isGroup.push_back(isGroup);
    if (size != 1)
      key.insert(key.end(),
                 {size, term.rhs.layout.strides[axis].getStatic(), isGroup});
  }
  rows.isGroup.pop_back();
  key.push_back(rows.shape.back());
  return &matrices
              .try_emplace(std::move(key),
                           Matrix{&source, std::move(rows),
                                  getColumnLayout(kernel, term)})
              .first->second;
}

SmallVector<Narrower::Readers, 2> Narrower::findReaders(Kernel &kernel) {
  SmallVector<Readers, 2> operands;
  if (llvm::is_contained(kernel.shape, 0))
    return operands;
  simplifyDepths(kernel);
  for (Kernel::Term &term : getTerms(kernel)) {
    Matrix *matrix = findMatrix(kernel, term);
    if (!matrix)
      continue;
    auto *readers = llvm::find_if(operands, [&](const Readers &others) {
      const Kernel::Term &other = *others[0].first;
      return other.lhs == term.lhs && other.depth == term.depth &&
             getColumnLayout(kernel, other) == getColumnLayout(kernel, term);
    });
    if (readers == operands.end())
      readers = &operands.emplace_back();
    readers->emplace_back(&term, matrix);
  }
  return operands;
}

/// Whether the kernel adds a bias to the term that may cancel most of it.
static bool isCancelled(const Kernel &kernel, const Kernel::Term &term,
                        WeightType type) {
  auto readsInput = [](const Kernel::Term &product) {
    return product.lhs.buffer->kind == Buffer::Kind::Input;
  };
  const Shape rows = getOwnShape(kernel.shape, term.rhs);
  auto cancels = [&](const Ref &bias) {
    return isPackable(bias, kernel.shape, {}) && !rows.empty() &&
           bias.buffer->element.isF32() &&
           getOwnShape(kernel.shape, bias) == rows &&
           mayCancelMean({bias.buffer->data, bias.layout, *tryStatic(rows),
                          SmallVector<bool>(rows.size() - 1)},
                         readsInput(term), type);
  };
  // A normalisation after the first layer subtracts its mean in the epilogue.
  if (readsInput(term) && llvm::any_of(kernel.inputs, [&](const auto &input) {
        return cancels(input.ref);
      }))
    return true;
  // Of `W x + R h + b`, it is the input's product that may have a large mean.
  const Kernel::Sum &sum = *llvm::find_if(kernel.sums, [&](const auto &other) {
    return llvm::is_contained(llvm::make_pointer_range(other.terms), &term);
  });
  const bool isOfState = !term.hoisted && !readsInput(term) &&
                         llvm::any_of(sum.terms, [&](const auto &other) {
                           return other.hoisted || readsInput(other);
                         });
  return !isOfState && cancels(sum.init);
}

void Narrower::findFamilies(Step &step) {
  if (auto *kernel = step.getIf<Kernel>())
    for (const Readers &readers : findReaders(*kernel))
      for (auto [term, matrix] : readers) {
        families.unionSets(readers[0].second, matrix);
        matrix->isCancelled |= isCancelled(*kernel, *term, type);
      }
}

//===----------------------------------------------------------------------===//
// Rounding them
//===----------------------------------------------------------------------===//

/// Balances and rounds the matrices, unless that would cost their accuracy.
LogicalResult Narrower::roundFamily(ArrayRef<Matrix *> family) {
  const Buffer &source = *family[0]->source;
  const bool isExternal = llvm::any_of(family, [](const Matrix *matrix) {
    return matrix->source->isExternal();
  });
  WideProducts &wide = *options.wideProducts;
  const std::string name =
      llvm::formatv("{0}{1} {2}+{3}", target.name, plan.batch ? " batch" : "",
                    source.getName(), family[0]->rows.layout.offset);
  if (isExternal && llvm::is_contained(wide.names, name))
    return success();
  auto keepWide = [&](Loss loss) {
    for (Matrix *matrix : family)
      matrix->elements = nullptr;
    if (isExternal && wide.areSettled)
      return keepFloats(getOrigin(source), type, loss,
                        "compile the library from this training, and convert "
                        "other blobs with --upgrade");
    if (isExternal)
      wide.names.push_back(name);
    return keepFloats(getOrigin(source), type, loss);
  };

  Balance found;
  if (!isExternal || options.unevenColumns != UnevenColumns::Ignore) {
    const auto rows = llvm::map_to_vector(
        family, [](const Matrix *matrix) { return &matrix->rows; });
    found = balanceProduct(rows, type);
    if (llvm::any_of(family, std::mem_fn(&Matrix::isCancelled)))
      return keepWide(Loss::Mean);
    if (losesColumn(rows, found.shifts, type))
      return keepWide(Loss::Column);
  }

  // The code for external weights must serve other trainings too. With int8 it
  // always reads shifts, which costs little. With f16 it never does.
  const bool isHalf = type == WeightType::F16;
  if (isExternal &&
      (isHalf || options.unevenColumns == UnevenColumns::Refuse)) {
    if (found.lostColumn && isHalf)
      return keepWide(Loss::Scale);
    if (found.lostColumn) {
      found.refuse(getOrigin(source), type).attachNote()
          << "compile the library again with this rnnc, and convert any blobs "
             "that it refuses with --upgrade";
      return failure();
    }
    found = {};
  }
  if (isExternal && !isHalf)
    found.shifts.resize(family[0]->rows.countColumns());
  Buffer *shifts = nullptr, *columns = nullptr;
  if (!found.shifts.empty()) {
    Builder b(source.element.getContext());
    shifts = plan.addConstant(found.shifts, b.getI8Type(), source);
    shifts->isOptional = isExternal;
    columns = isHalf
                  ? plan.addConstant(found.getFactors(), b.getF32Type(), source)
                  : shifts;
  }
  for (Matrix *matrix : family) {
    matrix->columns = columns;
    if (failed(round(*matrix, found.shifts)))
      return keepWide(Loss::Weight);
  }
  return success();
}

static Derivation::Form arrangeBytes(MutableArrayRef<char> weights,
                                     const DotShape &dot) {
  if (!dot.swapsWeights)
    return Derivation::Form::Byte;
  for (size_t at = 0; at < weights.size(); at += 4)
    std::swap(weights[at + 1], weights[at + 2]);
  if (!dot.pairsWeights)
    return Derivation::Form::SwappedByte;
  for (size_t at = 0; at < weights.size(); at += 2)
    weights[at + 1] -= static_cast<signed char>(weights[at]) < 0;
  return Derivation::Form::PairedByte;
}

/// Fails if the type cannot hold one of the weights.
LogicalResult Narrower::round(Matrix &matrix, ArrayRef<char> shifts) {
  Buffer &source = *matrix.source;
  Shape padded = toShape(matrix.rows.shape);
  padded.back() = llvm::alignTo(matrix.rows.shape.back(),
                                type == WeightType::Int8 ? dot.depth : 1);
  std::optional<RoundedRows> result =
      roundRows(matrix.rows, shifts, padded.back().getStatic(), type);
  if (!result)
    return failure();

  Builder b(source.element.getContext());
  Derivation rounding{Derivation::Form::Half,
                      matrix.rows.shape,
                      {&source, matrix.rows.layout},
                      Layout::rowMajor(padded)};
  if (type == WeightType::F16) {
    matrix.elements =
        plan.addConstant(std::move(result->elements), b.getF16Type(), source);
  } else {
    rounding.form = arrangeBytes(result->elements, dot);
    matrix.elements = plan.addConstant(std::move(result->elements),
                                       b.getIntegerType(8 * dot.depth), source);
    matrix.scales =
        plan.addConstant(std::move(result->scales), b.getF32Type(), source);
    padded.back() = 1;
    rounding.scales = {matrix.scales, getBroadcastLayout(padded)};
    rounding.shifts = {matrix.columns, matrix.columnLayout};
  }
  if (source.isExternal())
    for (Buffer *made : {matrix.elements, matrix.scales})
      if (made)
        made->madeOf = {rounding};
  return success();
}

//===----------------------------------------------------------------------===//
// Rewriting the kernels
//===----------------------------------------------------------------------===//

Narrower::Narrowed Narrower::quantizeOperand(const Kernel &kernel,
                                             const Kernel::Term &term,
                                             const Ref &shifts, Steps &before) {
  Builder b(term.lhs.buffer->element.getContext());
  const int64_t depth = term.depth.back().getStatic();
  Shape room = *boundRows(kernel, term.lhs);
  Shape shape = getOwnShape(kernel.shape, term.lhs);
  Narrowed result;
  result.scales = {plan.allocate(b.getF32Type(), room).buffer,
                   getBroadcastLayout(shape)};
  room.push_back(term.depth.back().ceilDiv(dot.depth));
  shape.push_back(room.back());
  result.elements = {
      plan.allocate(b.getIntegerType(dot.operandBits * dot.depth), room).buffer,
      getBroadcastLayout(shape)};

  Quantize row{depth,           getOperandLimit(depth), term.lhs,
               result.elements, result.scales,          shifts};
  SmallVector<Ref *> arrays{&row.source, &row.target, &row.scale};
  if (shifts)
    arrays.push_back(&row.shifts);
  Nest nest(plan, before, /*isIndependent=*/false);
  nest.loopOver(ArrayRef(shape).drop_back(), arrays);
  nest.add(std::move(row));
  return result;
}

/// A copy of the operand, with each element times the factor of its column.
Ref Narrower::scaleOperand(const Kernel &kernel, const Kernel::Term &term,
                           const Ref &factors, Steps &before) {
  Shape room = *boundRows(kernel, term.lhs);
  Kernel scale{getOwnShape(kernel.shape, term.lhs), 1};
  llvm::append_range(room, term.depth);
  llvm::append_range(scale.shape, term.depth);
  const Ref copy{plan.allocate(term.lhs.buffer->element, room).buffer,
                 getBroadcastLayout(scale.shape)};
  Kernel::Term product{{1}, term.lhs, factors};
  product.lhs.layout.strides.push_back(0);
  product.rhs.layout.strides.push_back(0);
  scale.sums.push_back({0, Combiner::Add, {}, {product}});
  scale.outputs.push_back({0, copy});
  before.emplace_back(std::move(scale));
  return copy;
}

void Narrower::narrow(const Kernel &kernel, const Readers &readers,
                      Steps &before) {
  Narrowed operand;
  for (auto [term, matrix] : readers) {
    if (!matrix->elements || (matrix->columns && !boundRows(kernel, term->lhs)))
      continue;
    if (!operand.elements) {
      const Ref columns{matrix->columns, getColumnLayout(kernel, *term)};
      if (type == WeightType::Int8)
        operand = quantizeOperand(kernel, *term, columns, before);
      else
        operand.elements =
            columns ? scaleOperand(kernel, *term, columns, before) : term->lhs;
    }
    Shape shape = getOwnShape(kernel.shape, term->rhs);
    if (type == WeightType::Int8) {
      term->lhsScale = operand.scales;
      term->rhsScale = {matrix->scales, getBroadcastLayout(shape)};
      term->depth.back() = term->depth.back().ceilDiv(dot.depth);
    }
    llvm::append_range(shape, term->depth);
    term->lhs = operand.elements;
    term->rhs = {matrix->elements, getBroadcastLayout(shape)};
  }
}

void Narrower::narrow(Steps &steps) {
  for (Step &step : std::exchange(steps, {})) {
    step.forEachBody([&](Steps &body) { narrow(body); });
    // Quantising in the kernel's function spares a call, and its saving of
    // registers.
    Group group;
    Steps &before = type == WeightType::Int8 ? group.body : steps;
    if (auto *kernel = step.getIf<Kernel>())
      for (const Readers &readers : findReaders(*kernel))
        narrow(*kernel, readers, before);
    if (group.body.empty()) {
      steps.push_back(std::move(step));
    } else {
      group.body.push_back(std::move(step));
      steps.emplace_back(std::move(group));
    }
  }
}

LogicalResult Narrower::run() {
  plan.walk([&](Step &step) { findFamilies(step); });
  for (const auto *entry : families)
    if (entry->isLeader() &&
        failed(roundFamily(llvm::to_vector(families.members(*entry)))))
      return failure();
  narrow(plan.steps);
  narrow(plan.emptyChunk);
  return success();
}

LogicalResult narrowWeights(Plan &plan, const CompileOptions &options) {
  return options.weights == WeightType::F32 ? success()
                                            : Narrower(plan, options).run();
}

} // namespace rnnc
