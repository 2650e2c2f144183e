#include "passes/stream/TimeAxes.h"

#include "passes/Rewriting.h"

#include "llvm/ADT/TypeSwitch.h"

namespace rnnc {

/// The magnitude of an extent when all free axes are long.
static double estimateSize(const Extent &extent) {
  constexpr int64_t kLongAxis = 5040;
  const Extent known = extent.substitute(
      [&](StringRef) { return std::optional(Extent(kLongAxis)); });
  return std::abs(static_cast<double>(known.staticOr(kLongAxis)));
}

static void addAxes(AxisTrace::Axes &to, ArrayRef<unsigned> axes) {
  for (const unsigned axis : axes)
    if (!llvm::is_contained(to, axis))
      to.push_back(axis);
}

AxisTrace::AxisTrace(func::FuncOp model, const Port &input)
    : inputShape(input.shape) {
  Layout &layout = layouts[model.getArgument(input.index)];
  for (const unsigned axis : llvm::seq<unsigned>(inputShape.size()))
    layout.push_back({{axis, 1, INFINITY}});
  visitAll(model.front());
}

AxisTrace::Parts AxisTrace::getParts(Value array, unsigned axis) const {
  const auto entry = layouts.find(array);
  return entry == layouts.end() || axis >= entry->second.size()
             ? Parts()
             : entry->second[axis];
}

AxisTrace::Axes AxisTrace::getOrigins(Value array, unsigned axis) const {
  Axes axes;
  for (const Part &part : getParts(array, axis))
    addAxes(axes, part.origin);
  return axes;
}

AxisTrace::Axes AxisTrace::getTimeAxes() const {
  Axes axes;
  for (const Sweep &sweep : recurrences.empty() ? windows : recurrences)
    addAxes(axes, sweep.axes);
  return axes;
}

bool AxisTrace::movesAlong(unsigned axis) const {
  return llvm::any_of(
      llvm::concat<const Sweep>(recurrences, windows),
      [&](const Sweep &sweep) { return llvm::is_contained(sweep.axes, axis); });
}

/// Adds the parts that change over `count` positions, `step` apart.
void AxisTrace::addParts(Parts &to, ArrayRef<Part> parts, double step,
                         double count) {
  for (const Part &part : parts) {
    if (step == 0 || step >= part.high ||
        (step * count <= part.low && step < part.low))
      continue;
    if (llvm::none_of(to, [&](Part p) { return p.origin == part.origin; }))
      to.push_back({part.origin, std::max(part.low / step, 1.0),
                    part.high >= step * count ? INFINITY : part.high / step});
  }
}

/// Lets each axis of `from` go on as the one of `to` that is `shift` later.
void AxisTrace::pass(Value from, Value to, int shift) {
  if (!layouts.contains(from) || !isa<ArrayType>(to.getType()))
    return;
  Layout &layout = layouts.try_emplace(to, rankOf(to)).first->second;
  for (const int axis : llvm::seq<int>(layout.size()))
    if (axis >= shift)
      addParts(layout[axis], getParts(from, axis - shift));
}

void AxisTrace::addRecurrence(Operation *op, ValueRange sequences,
                              const Extent &steps) {
  Axes axes;
  for (const Value sequence : sequences)
    addAxes(axes, getOrigins(sequence, 0));
  // Views may lose track of an axis of extent 1.
  if (axes.empty() && steps == 1 && llvm::count(inputShape, steps) == 1)
    axes.push_back(llvm::find(inputShape, steps) - inputShape.begin());
  recurrences.push_back({op, axes});
}

void AxisTrace::visitView(ViewOp op) {
  const Access access = op.getAccess();
  const Shape shape(shapeOf(op));
  Layout layout(shape.size());
  Axes slides;
  for (const unsigned along : llvm::seq(access.getSourceRank())) {
    const Parts parts = getParts(op.getSource(), along);
    // A window shows in positions that are read more than once.
    double reads = 1, span = 1;
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      const double step = estimateSize(access.steps[axis][along]);
      const double count = estimateSize(extent);
      addParts(layout[axis], parts, step, count);
      reads *= step == 0 ? 1 : count;
      span += step * (count - 1);
    }
    if (reads > span && parts.size() == 1)
      addAxes(slides, parts[0].origin);
  }
  if (!slides.empty())
    windows.push_back({op, slides});
  layouts[op] = layout;
}

void AxisTrace::visitReshape(ReshapeOp op) {
  const Value source = op->getOperand(0);
  Parts flat;
  double stride = 1;
  for (const unsigned axis :
       llvm::reverse(llvm::seq<unsigned>(rankOf(source)))) {
    const double count = estimateSize(shapeOf(source)[axis]);
    if (count > 1)
      for (const Part &part : getParts(source, axis))
        flat.push_back({part.origin, stride * part.low,
                        stride * std::min(part.high, count)});
    stride *= count;
  }
  Layout layout(rankOf(op));
  stride = 1;
  for (const unsigned axis : llvm::reverse(llvm::seq<unsigned>(rankOf(op)))) {
    const double count = estimateSize(shapeOf(op)[axis]);
    if (count > 1)
      addParts(layout[axis], flat, stride, count);
    stride *= count;
  }
  layouts[op] = layout;
}

void AxisTrace::visitGather(GatherOp op) {
  const unsigned indexed = op.getIndices().size();
  const unsigned leading = rankOf(op.getIndices()[0]);
  Layout layout(rankOf(op));
  for (auto [along, indices] : llvm::enumerate(op.getIndices())) {
    auto view = indices.getDefiningOp<ViewOp>();
    for (const unsigned axis : llvm::seq(leading)) {
      addParts(layout[axis], getParts(indices, axis));
      // Indices that do not come from the input resample an axis of the table.
      if (!layouts.contains(indices) &&
          (!view || !view.getAccess().isBroadcast(axis)))
        addParts(layout[axis], getParts(op.getTable(), along));
    }
  }
  for (const unsigned axis : llvm::seq<unsigned>(leading, layout.size()))
    layout[axis] = getParts(op.getTable(), axis - leading + indexed);
  layouts[op] = layout;
}

void AxisTrace::visitScan(ScanOp op) {
  // The Streamer takes the body from a scan that it has replaced.
  if (op.getRegion().empty())
    return;
  if (op.getNumCarries() > 0)
    addRecurrence(op, op.getSliced(), op.getSteps());
  for (auto [init, carry] : llvm::zip(op.getInits(), op.getCarries()))
    pass(init, carry);
  for (auto [whole, slice] : llvm::zip(op.getSliced(), op.getSlices()))
    pass(whole, slice, -1);
  visitAll(*op.getBody());
  for (auto [index, yielded, result] : llvm::enumerate(
           op.getBody()->getTerminator()->getOperands(), op->getResults())) {
    const bool isStacked = index >= op.getNumCarries();
    pass(yielded, result, isStacked);
    if (isStacked && layouts.contains(result))
      for (const Value whole : op.getSliced())
        addParts(layouts[result][0], getParts(whole, 0));
  }
}

void AxisTrace::visitAll(Block &block) {
  for (Operation &op : block.without_terminator())
    if (llvm::any_of(getReadValues(&op),
                     [&](Value value) { return layouts.contains(value); }))
      visit(&op);
}

void AxisTrace::visit(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ViewOp view) { visitView(view); })
      .Case([&](ReshapeOp reshape) { visitReshape(reshape); })
      .Case([&](GatherOp gather) { visitGather(gather); })
      .Case([&](ScanOp scan) { visitScan(scan); })
      .Case<LstmOp, GruOp, SimpleOp>([&](auto layer) {
        const Value x = layer.getX();
        if (!layouts.contains(x))
          return;
        addRecurrence(op, x, shapeOf(x)[0]);
        const Parts steps = getParts(x, 0), batch = getParts(x, 1);
        layouts[layer.getY()] = {steps, batch, {}};
        for (const Value final : op->getResults().drop_front())
          layouts[final] = {batch, {}};
      })
      .Case<IfOp, DecideOp>([&](auto) {
        for (Region &region : op->getRegions()) {
          visitAll(region.front());
          for (auto [yielded, result] :
               llvm::zip(region.front().back().getOperands(), op->getResults()))
            pass(yielded, result);
        }
      })
      // All others keep the leading axes of their operands.
      .Default([&](Operation *) {
        for (const Value operand : op->getOperands())
          for (const Value result : op->getResults())
            pass(operand, result);
      });
}

} // namespace rnnc
