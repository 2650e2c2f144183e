// Finishes the schedule of each kernel: cuts it into strips, and packs the
// constants of each in the order in which its tiles read them.

#include "codegen/plan/Limits.h"
#include "codegen/schedule/Packing.h"
#include "codegen/schedule/Tiling.h"

namespace rnnc {

namespace {
struct StripPacker {
  void pack(ArrayRef<Ref *> constants, ArrayRef<Extent> depth,
            int64_t together);
  void packWeights(TiledGroup &group);
  void packColumns(bool ofFloats);

  WeightPacker &packer;
  const Tiling &tiling;
  Strip &strip;
};
} // namespace

static bool variesAlong(const Ref &ref, unsigned axis) {
  return ref.layout.strides[axis] != 0;
}

/// Interleaves the constants into panels, and makes them refer to those.
void StripPacker::pack(ArrayRef<Ref *> constants, ArrayRef<Extent> depth,
                       int64_t together) {
  const int64_t vectors = strip.getVectors();
  const SmallVector<Ref> columns =
      packer.pack(llvm::to_vector(llvm::make_pointee_range(constants)),
                  strip.kernel.shape, depth,
                  {tiling.laneAxis, strip.begin.getStatic(),
                   (strip.end - strip.begin).getStatic(), strip.width, vectors,
                   together, !depth.empty() && !strip.kernel.keepsSubnormals});
  for (auto [index, constant] : llvm::enumerate(constants))
    *constant = strip.packed.emplace_back(
        ArrayRef(columns).slice(index * vectors, vectors))[0];
}

void StripPacker::packWeights(TiledGroup &group) {
  SmallVector<Ref *> weights;
  for (TermGroup::Member &member : group.members)
    if (isPackable(member.rhs, strip.kernel.shape, group.depth))
      weights.push_back(&member.rhs);
  const unsigned across = tiling.laneAxis;

  if (tiling.lanesAlongDepth) {
    for (Ref *ref : weights) {
      const int64_t count = variesAlong(*ref, across)
                                ? strip.kernel.shape[across].getStatic()
                                : 1;
      *ref = packer.pack(
          *ref, strip.kernel.shape, group.depth,
          {across, 0, count, 1, 1, 0, !strip.kernel.keepsSubnormals})[0];
    }
    return;
  }
  auto isLikeFirst = [&](const Ref *ref) {
    return variesAlong(*ref, across) &&
           ref->buffer->element == weights[0]->buffer->element &&
           llvm::all_of(llvm::seq<unsigned>(strip.kernel.shape.size()),
                        [&](unsigned axis) {
                          return variesAlong(*ref, axis) ==
                                 variesAlong(*weights[0], axis);
                        });
  };
  if (weights.size() == group.members.size() &&
      llvm::all_of(weights, isLikeFirst))
    pack(weights, group.depth,
         group.sweeps.back().share(weights.size() * strip.getVectors()));
}

/// Packs what is constant for each unit, such as biases and scales, so that a
/// tile finds it all in whole vectors behind one pointer.
void StripPacker::packColumns(bool ofFloats) {
  SmallVector<Ref *> columns;
  auto add = [&](Ref &ref) {
    if (isPackable(ref, strip.kernel.shape, {}) &&
        (!ofFloats || ref.buffer->element.isF32()) &&
        llvm::all_of(
            llvm::seq<unsigned>(strip.kernel.shape.size()), [&](unsigned axis) {
              return variesAlong(ref, axis) == (axis == tiling.laneAxis);
            }))
      columns.push_back(&ref);
  };
  if (ofFloats)
    for (Kernel::Sum &sum : strip.kernel.sums)
      add(sum.init);
  for (TiledGroup &group : strip.groups)
    for (TermGroup::Member &member : group.members)
      add(ofFloats ? member.scale : member.offsets);
  if (ofFloats)
    for (Kernel::Transfer &input : strip.kernel.inputs)
      add(input.ref);
  if (columns.size() > 1)
    pack(columns, {}, 0);
}

/// Whole panels come first, and narrower ones take what is left.
static void cutIntoStrips(const Kernel &kernel, Tiling &tiling,
                          WeightPacker &packer, BlockPacker &blockPacker) {
  auto add = [&](const Extent &begin, const Extent &end, int64_t positions,
                 int64_t width) {
    if (begin == end)
      return;
    const bool isWhole =
        begin == 0 && positions == tiling.lanes * tiling.vectors;
    Strip &strip = tiling.strips.emplace_back(Strip{
        begin, end, positions, width, isWhole ? end.staticOr(0) / positions : 0,
        kernel, tiling.groups});
    StripPacker constants{packer, tiling, strip};
    for (TiledGroup &group : strip.groups)
      if (group.blocks)
        blockPacker.pack(*group.blocks, kernel, group, begin.getStatic(),
                         end.getStatic(), positions);
      else
        constants.packWeights(group);
    constants.packColumns(/*ofFloats=*/true);
    constants.packColumns(/*ofFloats=*/false);
  };
  const Extent &extent = kernel.shape[tiling.laneAxis];
  const int64_t width = tiling.lanesAlongDepth ? 1 : tiling.lanes;
  const int64_t panel = width * tiling.vectors;
  const Extent whole = extent.floorDiv(panel) * panel;
  add(0, whole, panel, width);

  if (const Extent rest = extent - whole; rest.isStatic()) {
    // A narrower vector is never slower, and on some cores it is faster.
    const int64_t count = rest.getStatic();
    const int64_t narrow =
        count == 1 ? 1 : std::max<int64_t>(4, llvm::PowerOf2Ceil(count));
    return add(whole, extent, count, std::min(width, narrow));
  }
  const Extent vectors = extent.floorDiv(width) * width;
  add(whole, vectors, width, width);
  add(vectors, extent, 1, 1);
}

/// A kernel's vectors have all the target's lanes, unless it sums doubles or
/// needs what the vector unit lacks.
static unsigned chooseLanes(const Kernel &kernel, const Target &target) {
  bool sumsDoubles = false;
  for (const Kernel::Term &term : getTerms(kernel)) {
    if (term.dot)
      return target.lanes;
    sumsDoubles |= term.lhs.buffer->element.isF64();
  }
  if (target.hasPlainVectors && (sumsDoubles || kernel.keepsSubnormals))
    return 1;
  return sumsDoubles ? llvm::divideCeil(target.lanes, 2U) : target.lanes;
}

void scheduleKernels(Plan &plan, const Guess &guess, const Target &target) {
  WeightPacker packer(plan);
  BlockPacker blockPacker(plan);
  Target own = target;
  const int64_t callBytes =
      target.plansAsFirstRelease ? 0 : countConstantBytes(plan);
  plan.forEachKernel([&](Step &step, Scan *cellOf) {
    Kernel &kernel = std::get<Kernel>(step);
    if (llvm::is_contained(kernel.shape, 0))
      return;
    own.lanes = chooseLanes(kernel, target);
    simplifyAxes(kernel);
    auto tiling = std::make_shared<Tiling>(
        chooseTiles(kernel, {cellOf, cellOf ? 0 : callBytes}, guess, own));
    if (kernel.isWrittenOut)
      for (TiledGroup &group : tiling->groups)
        group.writtenOut = INT32_MAX;
    cutIntoStrips(kernel, *tiling, packer, blockPacker);
    step.schedule = std::move(tiling);
  });
}

} // namespace rnnc
