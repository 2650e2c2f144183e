// Recognises a cell in a loop of the plan.

#include "codegen/gpu/Cell.h"

#include "runtime/rnnc_runtime.h"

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
  for (Kernel::Sum &sum : stage.sums)
    for (Kernel::Term &term : sum.terms)
      if (!term.rhs || !fitRank(term.depth, {&term.lhs, &term.rhs}, 2, 1))
        return false;
  return true;
}

/// Takes the lengths from the step that holds finished sequences back. The
/// stores of a resident cell do that themselves.
static bool matchLengths(Step &step, Cell &cell) {
  auto *rows = step.getIf<Loop>();
  auto *length = rows && rows->isIndependent && rows->body.size() == 1
                     ? rows->body[0].getIf<Read>()
                     : nullptr;
  if (!length || length->status != RNNC_ERROR_LENGTH ||
      length->body.size() != 1 || rows->count != cell.batch)
    return false;
  const StringRef row = *rows->counter.trySymbol();
  const Extent &offset = length->source.layout.offset;
  cell.lengths = {length->source.buffer,
                  {offset.substitute(row, 0), {offset.slope(row)}}};
  cell.position = std::get<Compare>(length->body[0]).rhs;
  return true;
}

static bool collectStages(Steps body, Cell &cell) {
  llvm::StringMap<Extent> lets;
  auto expand = [&](Extent &extent) {
    extent = extent.substitute([&](StringRef name) {
      return lets.contains(name) ? std::optional(lets.at(name)) : std::nullopt;
    });
  };
  for (Step &step : body) {
    if (auto *let = step.getIf<Let>(); let && !let->limit) {
      expand(let->value);
      lets[*let->symbol.trySymbol()] = let->value;
    } else if (auto *stage = step.getIf<Kernel>()) {
      stage->forEachRef([&](Ref &ref) { expand(ref.layout.offset); });
      if (!normalizeStage(*stage) ||
          (!cell.stages.empty() && stage->shape[0] != cell.batch))
        return false;
      cell.batch = stage->shape[0];
      cell.stages.push_back(std::move(*stage));
    } else if (&step != &body.back() || !matchLengths(step, cell)) {
      return false;
    }
  }
  expand(cell.position);
  return !cell.stages.empty() && cell.batch != 0;
}

std::optional<Cell::Place> Cell::findPlace(const Ref &ref,
                                           int64_t width) const {
  const Extent parity = counter.mod(2);
  const std::pair<Place::Half, Extent> halves[] = {
      {Place::Half::Only, 0},
      {Place::Half::Current, parity},
      {Place::Half::Next, 1 - parity}};
  for (const auto &[half, index] : halves)
    if (Extent start = ref.layout.offset - index * batch * width;
        start.isStatic() && (batch == 1 || ref.layout.strides[0] == width))
      return Place{half, start.getStatic()};
  return std::nullopt;
}

const Cell::Local *Cell::findLocal(const Ref &ref) const {
  const auto *found = locals.find(ref.buffer);
  return found == locals.end() ? nullptr : &found->second;
}

/// Whether each step has a place of its own there, which a carry's has not.
static bool isStacked(const Cell &cell, const Ref &output) {
  const StringRef counter = *cell.counter.trySymbol();
  const Extent &offset = output.layout.offset;
  return offset.substitute(counter, 0) != offset.substitute(counter, 2);
}

/// Adds the buffer that an output goes to, unless it is stacked by steps.
static void addLocal(Cell &cell, const Ref &output) {
  if (isStacked(cell, output))
    return;
  const bool isCarry = cell.moves(output);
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
  if (!place || !strides || !ref.buffer->element.isF32() ||
      local.isCarry == (place->half == Cell::Place::Half::Only))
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

std::optional<Cell> Cell::match(const Loop &loop) {
  Cell cell;
  cell.counter = loop.counter;
  cell.count = loop.count;
  if (loop.stride != 1 || !collectStages(loop.body, cell))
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
      if (!cell.findLocal(output.ref) && !isStacked(cell, output.ref))
        return std::nullopt;
    if (!checkStage(cell, stage, written))
      return std::nullopt;
  }
  return cell;
}

} // namespace rnnc
