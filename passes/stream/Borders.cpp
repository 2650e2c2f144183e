// Tells which parts of a concatenation along time are made of the frames at one
// end of the sequence. On their own, such views could not be streamed.

#include "passes/stream/Streamer.h"

namespace rnnc {

/// The array under all views and marks, and how the given one reads it.
static std::pair<Value, Access> findRoot(Value array) {
  Access access = Access::identity(rankOf(array));
  while (true) {
    Operation *op = array.getDefiningOp();
    const std::optional<AxisMark> mark = AxisMark::find(op);
    if (auto view = dyn_cast_or_null<ViewOp>(op))
      access = view.getAccess().then(access);
    else if (!mark || mark->kind == AxisMark::Kind::Ones)
      return {array, access};
    array = op->getOperand(0);
  }
}

std::optional<BorderFrames> BorderFrames::match(Value part, Value main,
                                                unsigned axis) {
  const auto [root, own] = findRoot(part);
  const auto [mainRoot, other] = findRoot(main);
  if (root != mainRoot)
    return std::nullopt;
  for (auto [index, extent] : llvm::enumerate(shapeOf(part)))
    if (index != axis && extent != 1 && own.steps[index] != other.steps[index])
      return std::nullopt;

  // How many of the steps that `main` takes along the axis make up a move.
  const Shape unit(llvm::map_range(other.steps[axis], settle));
  auto measure = [&](const Shape &to,
                     const Shape &from) -> std::optional<Extent> {
    const Extent *moves =
        llvm::find_if(unit, [](const Extent &step) { return step != 0; });
    if (moves == unit.end())
      return std::nullopt;
    const size_t along = moves - unit.begin();
    const std::optional<Extent> times =
        settle(to[along] - from[along]).exactDiv(*moves);
    for (auto [end, begin, step] : llvm::zip_equal(to, from, unit))
      if (!times || settle(end - begin) != *times * step)
        return std::nullopt;
    return times;
  };
  const std::optional<Extent> start = measure(own.start, other.start);
  const std::optional<Extent> step =
      measure(own.steps[axis], Shape(unit.size()));
  const Extent count = settle(shapeOf(part)[axis]),
               all = settle(shapeOf(main)[axis]);
  if (!start || !step || !tryStatic({*step, count}))
    return std::nullopt;
  const Extent last = *start + *step * (count - 1);
  const auto [low, high] =
      step->getStatic() < 0 ? std::pair(last, *start) : std::pair(*start, last);
  // In a model of fixed length, any position is so far from both ends.
  auto isNear = [&](const Extent &gap, const Extent &reach) {
    return tryStatic({gap, reach}) && gap.getStatic() >= 0 &&
           (!all.isStatic() ||
            (gap.getStatic() <= 1 && reach.getStatic() < all.getStatic()));
  };
  if (isNear(low, high + 1))
    return BorderFrames{start->getStatic(), step->getStatic(),
                        count.getStatic(), high.getStatic() + 1};
  if (isNear(all - 1 - high, all - low))
    return BorderFrames{(*start - all).getStatic(), step->getStatic(),
                        count.getStatic(), (all - low).getStatic()};
  return std::nullopt;
}

/// Whether the concatenation runs along time, and the part is only padding.
static bool isBorder(ViewOp part, ConcatOp concat, unsigned time) {
  const unsigned axis = concat.getAxis();
  const Extent count = settle(shapeOf(part)[axis]);
  return llvm::all_of(llvm::enumerate(part.getAccess().steps),
                      [&](auto step) {
                        return step.index() == axis || step.value()[time] == 0;
                      }) &&
         llvm::any_of(concat.getInputs(), [&](Value main) {
           const Extent all = settle(shapeOf(main)[axis]);
           return count.isStatic() &&
                  all.staticOr(kMaxExtent) > count.getStatic() &&
                  BorderFrames::match(part, main, axis);
         });
}

/// Whether a cut that starts at the first frame takes the same few of any
/// sequence. In a model of fixed length, `x[:-4]` has a fixed extent too.
static bool takesFirstFrames(ViewOp cut, const Extent &count,
                             const Extent &length) {
  if (count.staticOr(0) < 1 ||
      2 * count.getStatic() >= length.staticOr(kMaxExtent))
    return false;
  const auto mark = AxisMark::find(cut.getSource().getDefiningOp());
  return !length.isStatic() || count == 1 ||
         (mark && mark->kind == AxisMark::Kind::Cut);
}

/// Takes a view that `visitPadding` needs to see as it is. Such a view is a
/// reflected or repeated edge, the start of `concat(x[:n], rest)`, or else the
/// cut in `concat(start, x[:-n])`, which shifts the frames and need not wait
/// for any.
bool Streamer::visitPartOfPadding(ViewOp op) {
  Track track = *find(op.getSource());
  if (track.outer != 1 ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<ConcatOp>))
    return false;
  if (llvm::all_of(op->getUsers(),
                   [&](Operation *user) {
                     return isBorder(op, cast<ConcatOp>(user), track.axis);
                   }) &&
      !op->use_empty())
    return true;
  if (!op->hasOneUse())
    return false;

  auto concat = cast<ConcatOp>(*op->user_begin());
  const unsigned axis = concat.getAxis();
  const Extent count = settle(shapeOf(op)[axis]);
  Access access = op.getAccess();
  Extent index = op.getIndices()[track.axis];
  // A view does not say along what an axis of extent 1 runs.
  if (count == 1 && index == 0 && concat.getInputs().front() == op) {
    access.steps[axis][track.axis] = 1;
    index = Access::index(axis);
  }
  if (settle(shapeOf(concat)[axis]) != track.getWholePeriod() ||
      index != Access::index(axis) ||
      llvm::count(access.steps[axis], 0) + 1 != access.getSourceRank())
    return false;
  const Extent cut = track.getWholePeriod() - count;
  const bool isShift =
      concat.getInputs().back() == op && cut.staticOr(0) > 0 &&
      llvm::all_of(concat.getInputs().drop_back(), [&](Value part) {
        return !find(part) && !BorderFrames::match(part, op, axis);
      });
  if (isShift) {
    track.tail -= cut;
    track.length = Extent::max(track.length - cut, 0);
  } else if (concat.getInputs().size() != 2 ||
             concat.getInputs().front() != op ||
             !takesFirstFrames(op, count, track.getWholePeriod())) {
    return false;
  }
  Shape shape(shapeOf(op));
  shape[axis] = track.getChunkPeriod();
  track.chunk = b.view(track.chunk, access, shape);
  track.axis = axis;
  tracks[op] = track;
  shifts.insert(op);
  return true;
}

} // namespace rnnc
