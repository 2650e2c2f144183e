// Checks that a scan can be resident, and finds what it keeps in shared memory.

#include "codegen/gpu/Cell.h"

namespace rnnc {

/// Drops or adds axes of extent 1, from the refs' axis `first` on, to leave
/// `rank` of them. Those that stay get a stride of 0.
static bool fitRank(Shape &shape, ArrayRef<Ref *> refs, unsigned first,
                    size_t rank) {
  for (size_t axis = 0; axis < shape.size();) {
    const bool drops = shape[axis] == 1 && shape.size() > rank;
    for (Ref *ref : refs) {
      Shape &strides = ref->layout.strides;
      if (drops)
        strides.erase(strides.begin() + first + axis);
      else if (shape[axis] == 1)
        strides[first + axis] = 0;
    }
    if (drops)
      shape.erase(shape.begin() + axis);
    else
      ++axis;
  }
  while (shape.size() < rank) {
    shape.insert(shape.begin(), 1);
    for (Ref *ref : refs)
      ref->layout.strides.insert(ref->layout.strides.begin() + first, 0);
  }
  return shape.size() == rank && shape.back().staticOr(0) > 0;
}

static bool normalizeStage(Kernel &stage) {
  SmallVector<Ref *> refs;
  stage.forEachRef([&](Ref &ref) { refs.push_back(&ref); });
  if (!fitRank(stage.shape, refs, 0, 2))
    return false;
  for (Kernel::Term &term : getTerms(stage))
    if (!term.rhs || !fitRank(term.depth, {&term.lhs, &term.rhs}, 2, 1))
      return false;
  return true;
}

static bool collectStages(Steps body, const Scan &scan, Cell &cell) {
  for (Step &step : body) {
    auto *stage = step.getIf<Kernel>();
    if (!stage || !normalizeStage(*stage) ||
        (!cell.stages.empty() && stage->shape[0] != cell.batch))
      return false;
    stage->forEachRef([&](Ref &ref) {
      ref.layout.offset = ref.layout.offset.substitute(
          *scan.position.trySymbol(), cell.position);
    });
    cell.batch = stage->shape[0];
    cell.stages.push_back(std::move(*stage));
  }
  return cell.batch != 0 && (!scan.lengths || scan.sequences == cell.batch);
}

std::optional<Cell::Place> Cell::findPlace(const Ref &ref,
                                           int64_t width) const {
  Place::Half half = Place::Half::Only;
  Extent start = ref.layout.offset;
  if (ref.buffer->parity == parity) {
    const bool isCurrent = start.slope(*parity.trySymbol()) == batch * width;
    half = isCurrent ? Place::Half::Current : Place::Half::Next;
    start -= (isCurrent ? parity : 1 - parity) * batch * width;
  }
  if (!start.isStatic() || (batch != 1 && ref.layout.strides[0] != width))
    return std::nullopt;
  return Place{half, start.getStatic()};
}

const Cell::Local *Cell::findLocal(const Ref &ref) const {
  const auto *found = locals.find(ref.buffer);
  return found == locals.end() ? nullptr : &found->second;
}

/// Adds the buffer that an output goes to, unless it is stacked by steps.
static void addLocal(Cell &cell, const Ref &output) {
  if (cell.moves(output))
    return;
  const bool isCarry = output.buffer->parity == cell.parity;
  const std::optional<Extent> width =
      product(output.buffer->shape).exactDiv(cell.batch * (isCarry ? 2 : 1));
  if (width && width->isStatic() && cell.findPlace(output, width->getStatic()))
    cell.locals.insert({output.buffer, {width->getStatic(), isCarry}});
}

/// Checks that an array with these extents after the batch stays within one row
/// of its local buffer, and notes whether it crosses between units.
static bool noteAccess(Cell &cell, const Ref &ref, ArrayRef<Extent> extents) {
  Cell::Local &local = cell.locals.find(ref.buffer)->second;
  const std::optional<Cell::Place> place = cell.findPlace(ref, local.width);
  const auto strides = tryStatic(ArrayRef(ref.layout.strides).drop_front());
  if (!place || !strides || !ref.buffer->element.isF32())
    return false;
  int64_t low = place->start, high = place->start;
  for (auto [stride, extent] : llvm::zip_equal(*strides, extents))
    (stride < 0 ? low : high) += stride * (extent.getStatic() - 1);
  local.isPublished |= extents.size() > 1 || extents[0] != local.width ||
                       place->start != 0 || high != local.width - 1;
  return low >= 0 && high < local.width;
}

static bool checkStage(Cell &cell, Kernel &stage,
                       const DenseSet<Buffer *> &written) {
  const Extent &units = stage.shape[1];
  auto checkRead = [&](const Ref &ref) {
    return cell.findLocal(ref) ? noteAccess(cell, ref, units)
                               : !written.contains(ref.buffer);
  };
  for (Kernel::Sum &sum : stage.sums) {
    if (sum.init && !checkRead(sum.init))
      return false;
    for (Kernel::Term &term : sum.terms) {
      if (cell.findLocal(term.rhs))
        std::swap(term.lhs, term.rhs);
      const Shape &strides = term.lhs.layout.strides;
      if (!cell.findLocal(term.lhs) || strides[1] != 0 ||
          !noteAccess(cell, term.lhs, {units, term.depth[0]}) ||
          written.contains(term.rhs.buffer) || cell.moves(term.rhs) ||
          term.rhs.layout.strides[0] != 0)
        return false;
    }
  }
  for (const Kernel::Transfer &input : stage.inputs)
    if (!checkRead(input.ref))
      return false;
  return llvm::all_of(stage.outputs, [&](const Kernel::Transfer &output) {
    return !cell.findLocal(output.ref) || noteAccess(cell, output.ref, units);
  });
}

std::optional<Cell> Cell::of(const Scan &scan) {
  Cell cell{scan.step, scan.parity, scan.count, scan.getPosition(scan.step)};
  // The stores of a resident cell hold finished sequences back themselves.
  cell.lengths = scan.lengths;
  if (!collectStages(scan.body, scan, cell))
    return std::nullopt;
  DenseSet<Buffer *> written;
  for (const Kernel &stage : cell.stages) {
    for (const Kernel::Transfer &output : stage.outputs) {
      written.insert(output.ref.buffer);
      addLocal(cell, output.ref);
    }
  }
  for (Kernel &stage : cell.stages) {
    for (const Kernel::Transfer &output : stage.outputs)
      if (!cell.findLocal(output.ref) && !cell.moves(output.ref))
        return std::nullopt;
    if (!checkStage(cell, stage, written))
      return std::nullopt;
  }
  return cell;
}

} // namespace rnnc
