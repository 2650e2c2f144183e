// The loops around the tiles of a kernel.

#include "codegen/emit/KernelEmitter.h"

#include "codegen/emit/Tile.h"

namespace rnnc {

namespace {
class KernelEmitter {
public:
  KernelEmitter(Emitter &e, const Kernel &kernel, WeightPacker &packer)
      : e(e), kernel(kernel), packer(packer),
        schedule(chooseSchedule(kernel, e.target)) {
    tile.origin.resize(kernel.shape.size());
    if (kernel.inFixedPoint)
      tile.fixed.emplace(kernel);
    reserveParking();
  }

  void emitOuterLoops(unsigned axis);

private:
  using Action = function_ref<void()>;

  void reserveParking();
  void emitPlane();
  void forEachRowTile(const Extent &begin, const Extent &end, Action action);
  void forEachPanel(Action action);
  void forEachPanel(const Extent &begin, const Extent &end, int64_t positions,
                    int64_t width, Action action);
  void pack(ArrayRef<Ref *> constants, ArrayRef<Extent> depth, int64_t together,
            const Extent &begin, const Extent &end);
  void packWeights(TermGroup &group, const Extent &begin, const Extent &end);
  void packColumns(const Extent &begin, const Extent &end);

  Emitter &e;
  const Kernel &kernel;
  WeightPacker &packer;
  const Schedule schedule;
  Tile tile;
};
} // namespace

/// LLVM removes the room again if no tile uses it.
void KernelEmitter::reserveParking() {
  const int64_t sums = schedule.rows * schedule.vectors * kernel.sums.size();
  if (e.target.isMicrocontroller || sums <= e.target.registers / 4)
    return;
  tile.parking = e.allocate(e.getF32Type(), sums * e.target.lanes,
                            /*alignment=*/4 * e.target.lanes);
}

static bool variesAlong(const Ref &ref, unsigned axis) {
  return ref.layout.strides[axis] != 0;
}

/// Interleaves the constants into panels, and makes them refer to those.
void KernelEmitter::pack(ArrayRef<Ref *> constants, ArrayRef<Extent> depth,
                         int64_t together, const Extent &begin,
                         const Extent &end) {
  const int64_t vectors = tile.getVectors();
  const SmallVector<Ref> columns = packer.pack(
      llvm::to_vector(llvm::make_pointee_range(constants)), kernel.shape, depth,
      {schedule.laneAxis, begin.getStatic(), (end - begin).getStatic(),
       tile.width, vectors, together,
       !depth.empty() && !kernel.keepsSubnormals});
  for (auto [index, constant] : llvm::enumerate(constants))
    *constant = tile.packed.emplace_back(
        ArrayRef(columns).slice(index * vectors, vectors))[0];
}

void KernelEmitter::packWeights(TermGroup &group, const Extent &begin,
                                const Extent &end) {
  SmallVector<Ref *> weights;
  for (TermGroup::Member &member : group.members)
    if (isPackable(member.rhs, kernel.shape, group.depth))
      weights.push_back(&member.rhs);
  const unsigned across = schedule.laneAxis;

  if (schedule.lanesAlongDepth) {
    for (Ref *ref : weights) {
      const int64_t count =
          variesAlong(*ref, across) ? kernel.shape[across].getStatic() : 1;
      *ref =
          packer.pack(*ref, kernel.shape, group.depth,
                      {across, 0, count, 1, 1, 0, !kernel.keepsSubnormals})[0];
    }
    return;
  }
  auto isLikeFirst = [&](const Ref *ref) {
    return variesAlong(*ref, across) &&
           ref->buffer->element == weights[0]->buffer->element &&
           llvm::all_of(llvm::seq<unsigned>(kernel.shape.size()),
                        [&](unsigned axis) {
                          return variesAlong(*ref, axis) ==
                                 variesAlong(*weights[0], axis);
                        });
  };
  if (weights.size() == group.members.size() &&
      llvm::all_of(weights, isLikeFirst))
    pack(weights, group.depth,
         group.sweeps.back().share(weights.size() * tile.getVectors()), begin,
         end);
}

/// Packs what is constant for each unit, such as biases and scales, so that a
/// tile finds it all in whole vectors behind one pointer.
void KernelEmitter::packColumns(const Extent &begin, const Extent &end) {
  SmallVector<Ref *> columns;
  auto add = [&](Ref &ref) {
    if (isPackable(ref, kernel.shape, {}) && ref.buffer->element.isF32() &&
        llvm::all_of(
            llvm::seq<unsigned>(kernel.shape.size()), [&](unsigned axis) {
              return variesAlong(ref, axis) == (axis == schedule.laneAxis);
            }))
      columns.push_back(&ref);
  };
  for (Kernel::Sum &sum : tile.kernel.sums)
    add(sum.init);
  for (TermGroup &group : tile.schedule.groups)
    for (TermGroup::Member &member : group.members)
      add(member.scale);
  for (Kernel::Transfer &input : tile.kernel.inputs)
    add(input.ref);
  if (columns.size() > 1)
    pack(columns, {}, 0, begin, end);
}

void KernelEmitter::forEachPanel(const Extent &begin, const Extent &end,
                                 int64_t positions, int64_t width,
                                 Action action) {
  if (begin == end)
    return;
  tile.kernel = kernel;
  tile.schedule = schedule;
  tile.packed.clear();
  tile.positions = positions;
  tile.width = width;
  tile.wholePanels =
      begin == 0 && positions == e.target.lanes * schedule.vectors
          ? end.staticOr(0) / positions
          : 0;
  for (TermGroup &group : tile.schedule.groups)
    packWeights(group, begin, end);
  packColumns(begin, end);

  e.loop(begin, end, positions, [&](const Extent &counter) {
    Extent &start = tile.origin[schedule.laneAxis] = counter;
    tile.nextPanel = counter.isStatic() ? 0 : positions;
    if (schedule.alternates && !counter.isStatic()) {
      tile.nextPanel *= 1 - kernel.parity * 2;
      const Extent mirrored = begin + end - positions - counter;
      start = e.name(e.emit(counter + kernel.parity * (mirrored - counter)));
    }
    action();
  });
}

void KernelEmitter::forEachPanel(Action action) {
  const Extent &extent = kernel.shape[schedule.laneAxis];
  const int64_t width = schedule.lanesAlongDepth ? 1 : e.target.lanes;
  const int64_t panel = width * schedule.vectors;
  const Extent whole = extent.floorDiv(panel) * panel;
  forEachPanel(0, whole, panel, width, action);

  if (const Extent rest = extent - whole; rest.isStatic()) {
    // A narrower vector is never slower, and on some cores it is faster.
    const int64_t count = rest.getStatic();
    const int64_t narrow =
        count == 1 ? 1 : std::max<int64_t>(4, llvm::PowerOf2Ceil(count));
    forEachPanel(whole, extent, count, std::min(width, narrow), action);
    return;
  }
  const Extent vectors = extent.floorDiv(width) * width;
  forEachPanel(whole, vectors, width, width, action);
  forEachPanel(vectors, extent, 1, 1, action);
}

void KernelEmitter::forEachRowTile(const Extent &begin, const Extent &end,
                                   Action action) {
  Extent from = begin;
  for (int64_t height : schedule.getHeights(kernel.shape[schedule.rowAxis])) {
    const Extent to = end - (end - from).mod(height);
    tile.rows = height;
    e.loop(from, to, height, [&](const Extent &row) {
      tile.origin[schedule.rowAxis] = row;
      action();
    });
    from = to;
  }
}

void KernelEmitter::emitPlane() {
  auto emit = [&] { emitTile(e, tile); };
  const Extent &rows = kernel.shape[schedule.rowAxis];
  if (!schedule.rowsPerPanel)
    return forEachRowTile(0, rows, [&] { forEachPanel(emit); });

  e.loop(0, rows, schedule.rowsPerPanel, [&](const Extent &begin) {
    Extent end = rows;
    if (!begin.isStatic())
      end = e.name(arith::MinSIOp::create(
          e, e.emit(rows), e.emit(begin + schedule.rowsPerPanel)));
    forEachPanel([&] { forEachRowTile(begin, end, emit); });
  });
}

void KernelEmitter::emitOuterLoops(unsigned axis) {
  if (axis == kernel.shape.size())
    return emitPlane();
  if (axis == schedule.laneAxis || axis == schedule.rowAxis)
    return emitOuterLoops(axis + 1);
  e.loop(0, kernel.shape[axis], 1, [&](const Extent &position) {
    tile.origin[axis] = position;
    emitOuterLoops(axis + 1);
  });
}

void emitKernel(Emitter &e, Kernel kernel, WeightPacker &packer) {
  if (llvm::is_contained(kernel.shape, 0))
    return;
  simplifyAxes(kernel);
  KernelEmitter(e, kernel, packer).emitOuterLoops(0);
}

} // namespace rnnc
