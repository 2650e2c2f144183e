#include "codegen/schedule/Narrowing.h"

#include "codegen/schedule/Dots.h"
#include "codegen/schedule/Terms.h"
#include "ir/dialect/Constant.h"
#include "ir/dialect/Trained.h"
#include "passes/Balancing.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace rnnc {

namespace {
/// The weights of one or more terms.
struct Matrix {
  Buffer *source;
  WeightRows rows;
  /// Where each weight finds the entry of its column in a list of them.
  Layout columnLayout;
  /// For int8; nothing if the bytes are to be widened as they are loaded.
  std::optional<DotNeeds> needs;
  /// The constant that tells the code how its columns are balanced: bytes
  /// of shifts for int8, and factors for f16. It is null if they are even.
  Buffer *columns = nullptr;
  /// Whether a bias may have to cancel most of its product.
  bool isCancelled = false;
  /// Its new form, or null if it stays as it is.
  Buffer *elements = nullptr, *scales = nullptr;
  std::optional<DotChoice> dot = {};
  DotWeights dotWeights = {};
};

/// Walks the plan twice: to find the matrices, and once those have been
/// balanced and rounded, to make the kernels use them.
class Narrower {
public:
  Narrower(Plan &plan, const CompileOptions &options, WeightType type)
      : plan(plan), options(options), target(options.target),
        dots(plan, target), type(type) {}

  LogicalResult run();

private:
  /// Terms that read one operand, which is prepared once for all of them.
  using Readers = SmallVector<std::pair<Kernel::Term *, Matrix *>, 4>;

  bool canWidenBytes(const Kernel &kernel, const Kernel::Term &term) const;
  Matrix *findMatrix(const Kernel &kernel, const Kernel::Term &term);
  SmallVector<Readers, 2> findReaders(Kernel &kernel);
  void findFamilies(Step &step);

  LogicalResult roundFamily(ArrayRef<Matrix *> family);
  LogicalResult round(Matrix &matrix, ArrayRef<char> shifts);

  Ref scaleOperand(const Kernel &kernel, const Kernel::Term &term,
                   const Ref &factors, Steps &before);
  void narrow(const Kernel &kernel, const Readers &readers, Steps &before);

  Plan &plan;
  const CompileOptions &options;
  const Target &target;
  DotRewriter dots;
  const WeightType type;
  /// Equal weights are rounded once, as the steps of an unrolled scan need.
  std::map<std::vector<int64_t>, Matrix> matrices;
  /// Matrices that share an operand anywhere must be balanced alike.
  llvm::EquivalenceClasses<Matrix *> families;
};
} // namespace

static Location getOrigin(const Buffer &buffer) {
  return buffer.origin ? Location(buffer.origin)
                       : UnknownLoc::get(buffer.element.getContext());
}

//===----------------------------------------------------------------------===//
// Finding the weights
//===----------------------------------------------------------------------===//

DenseMap<const Buffer *, WeightType> findWideBuffers(ModuleOp stages,
                                                     const Plan &plan) {
  DenseMap<const char *, WeightType> byData;
  stages.walk([&](ConstantOp constant) {
    if (const unsigned bits = getLeastBits(constant))
      byData[getRawData(constant.getValue()).data()] =
          bits == 16 ? WeightType::F16 : WeightType::F32;
  });
  DenseMap<const Buffer *, WeightType> wide;
  for (const Buffer &buffer : plan.buffers)
    if (const auto found = byData.find(buffer.data.data());
        found != byData.end())
      wide[&buffer] = found->second;
  return wide;
}

WeightType getNarrowedType(const Buffer &buffer,
                           const CompileOptions &options) {
  return buffer.isTrained
             ? options.wideBuffers.lookup_or(&buffer, options.weights)
             : WeightType::F32;
}

/// For a convolution whose windows were not gathered. Its operand cannot be
/// balanced, so it has no shifts, even in a blob.
bool Narrower::canWidenBytes(const Kernel &kernel,
                             const Kernel::Term &term) const {
  const Shape &strides = term.rhs.layout.strides;
  for (size_t axis = 1; axis < term.depth.size(); ++axis)
    if (const size_t at = kernel.shape.size() + axis;
        strides[at - 1] != strides[at] * term.depth[axis])
      return false;
  return readsWindows(kernel, term) && !term.isFilterBank &&
         product(term.depth).getStatic() >= kShallowestInt8 &&
         term.lhs.buffer->element.isF32() && !options.asFirstRelease;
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
      getNarrowedType(*term.rhs.buffer, options) != type ||
      !term.rhs.buffer->element.isF32() ||
      term.rhs.buffer->data.size() == sizeof(float))
    return nullptr;
  const bool isInt8 = type == WeightType::Int8;
  const std::optional<DotNeeds> needs =
      isInt8 ? dots.getNeeds(kernel, term) : std::nullopt;
  const bool widens = isInt8 && !needs;
  if (widens && !canWidenBytes(kernel, term))
    return nullptr;
  Buffer &source = *term.rhs.buffer;
  Shape shape = getOwnShape(kernel.shape, term.rhs);
  llvm::append_range(shape, term.depth);
  Layout layout = term.rhs.layout;
  // One scale serves the whole depth.
  if (const size_t rank = kernel.shape.size(); widens) {
    shape.truncate(rank);
    shape.push_back(product(term.depth));
    layout.strides.erase(layout.strides.begin() + rank,
                         layout.strides.end() - 1);
  }
  WeightRows rows{source.data, layout, *tryStatic(shape), {}};

  std::vector<int64_t> key{static_cast<int64_t>(source.number),
                           layout.offset.getStatic(), widens};
  for (auto [axis, size] : llvm::enumerate(rows.shape)) {
    const bool isGroup = size != 1 && (axis >= kernel.shape.size() ||
                                       term.lhs.layout.strides[axis] != 0);
    rows.isGroup.push_back(isGroup);
    if (size != 1)
      key.insert(key.end(), {size, layout.strides[axis].getStatic(), isGroup});
  }
  rows.isGroup.pop_back();
  key.push_back(rows.shape.back());
  return &matrices
              .try_emplace(std::move(key),
                           Matrix{&source, std::move(rows),
                                  getColumnLayout(kernel, term), needs})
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
             others[0].second->needs.has_value() == matrix->needs.has_value() &&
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

  const bool isHalf = type == WeightType::F16;
  const bool widens = !isHalf && !family[0]->needs;
  Balance found;
  // An old blob may hold as floats what is widened now, so those need a check.
  if (!isExternal || options.unevenColumns != UnevenColumns::Ignore ||
      (widens && options.storedWeights)) {
    const auto rows = llvm::map_to_vector(
        family, [](const Matrix *matrix) { return &matrix->rows; });
    found = balanceProduct(rows, type);
    if (llvm::any_of(family, std::mem_fn(&Matrix::isCancelled)))
      return keepWide(Loss::Mean);
    if (losesColumn(rows, found.shifts, type))
      return keepWide(Loss::Column);
  }

  std::optional<DotNeeds> needs = family[0]->needs;
  for (const Matrix *matrix : family)
    if (needs && matrix->needs)
      needs->isCoarse &= matrix->needs->isCoarse;
  if (widens && found.lostColumn)
    return keepWide(Loss::Column);
  if (widens)
    found = {};

  // The code for external weights must serve other trainings too. Dot products
  // always read shifts, which costs little. Other products never do.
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
  if (isExternal && needs)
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
    matrix->dot = needs ? chooseDot(target, *needs) : std::nullopt;
    if (failed(round(*matrix, found.shifts)))
      return keepWide(Loss::Weight);
  }
  return success();
}

/// Fails if the type cannot hold one of the weights.
LogicalResult Narrower::round(Matrix &matrix, ArrayRef<char> shifts) {
  Buffer &source = *matrix.source;
  const DotShape dot = matrix.dot ? matrix.dot->shape : DotShape();
  Shape padded = toShape(matrix.rows.shape);
  padded.back() = llvm::alignTo(matrix.rows.shape.back(), dot.depth);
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
    matrix.dotWeights = dots.storeWeights(
        std::move(result->elements), padded.back().getStatic(), dot, source);
    matrix.elements = matrix.dotWeights.elements;
    rounding.form = matrix.dotWeights.form;
    matrix.scales =
        plan.addConstant(std::move(result->scales), b.getF32Type(), source);
    padded.back() = 1;
    rounding.scales = {matrix.scales, getBroadcastLayout(padded)};
    rounding.shifts = {matrix.columns, matrix.columnLayout};
  }
  if (!source.isExternal())
    return success();
  matrix.elements->madeOf = {rounding};
  for (Buffer *summary : {matrix.scales, matrix.dotWeights.offsets})
    if (summary)
      summary->madeOf = {{Derivation::Form::Summary, {}, rounding.source, {}}};
  return success();
}

//===----------------------------------------------------------------------===//
// Rewriting the kernels
//===----------------------------------------------------------------------===//

/// A copy of the operand, with each element times the factor of its column.
Ref Narrower::scaleOperand(const Kernel &kernel, const Kernel::Term &term,
                           const Ref &factors, Steps &before) {
  Shape room = *dots.boundRows(kernel, term.lhs);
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
  DotOperand operand;
  for (auto [term, matrix] : readers) {
    if (!matrix->elements ||
        (matrix->columns && !dots.boundRows(kernel, term->lhs)))
      continue;
    const Ref columns{matrix->columns, getColumnLayout(kernel, *term)};
    if (!operand.elements && matrix->needs)
      operand =
          dots.prepareOperand(kernel, *term, *matrix->dot, columns, before);
    if (!operand.elements)
      operand.elements =
          columns ? scaleOperand(kernel, *term, columns, before) : term->lhs;

    Shape shape = getOwnShape(kernel.shape, term->rhs);
    term->rhsScale = {matrix->scales, getBroadcastLayout(shape)};
    if (matrix->needs) {
      DotRewriter::useDots(kernel, *term, operand, matrix->dotWeights);
      continue;
    }
    llvm::append_range(shape, term->depth);
    term->lhs = operand.elements;
    term->rhs = {matrix->elements, getBroadcastLayout(shape)};
  }
}

LogicalResult Narrower::run() {
  plan.walk([&](Step &step) { findFamilies(step); });
  for (const auto *entry : families)
    if (entry->isLeader() &&
        failed(roundFamily(llvm::to_vector(families.members(*entry)))))
      return failure();
  prependToKernels(plan, /*inOneFunction=*/type == WeightType::Int8,
                   [&](Kernel &kernel, Steps &before) {
                     for (const Readers &readers : findReaders(kernel))
                       narrow(kernel, readers, before);
                   });
  return success();
}

LogicalResult narrowWeights(Plan &plan, const CompileOptions &options) {
  for (const WeightType type : {WeightType::Int8, WeightType::F16})
    if ((options.weights == type ||
         llvm::is_contained(llvm::make_second_range(options.wideBuffers),
                            type)) &&
        failed(Narrower(plan, options, type).run()))
      return failure();
  return success();
}

} // namespace rnnc
