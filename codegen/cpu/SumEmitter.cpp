// One tile's sums: their passes, ranges of the depth and partial sums.

#include "codegen/cpu/SumEmitter.h"

#include "codegen/cpu/SkippedZeros.h"
#include "ir/dialect/Scalar.h"

#include "mlir/IR/TypeUtilities.h"

namespace rnnc {

Value SumEmitter::getNeutral(size_t total, int64_t width) {
  Type element = group.lhs.buffer->element;
  if (group.dot || (element.isInteger(8) && getMember(total).rhs))
    element = e.getI32Type();
  return e.broadcast(getNeutralElement(getSum(total).combiner, element), width);
}

/// What the total holds before this group; null if nothing.
Value SumEmitter::getStart(size_t total) {
  const Kernel::Sum &sum = getSum(total);
  if (Value value = tile.fetch(getSlot(total), getMember(total).sum);
      value || !sum.init)
    return value;
  Value init = tile.load(sum.init, getSlot(total));
  return tile.kernel.inFixedPoint ? tile.startFixedSum(sum, init) : init;
}

static vector::CombiningKind toVectorKind(Combiner combiner, Type element) {
  using Kind = vector::CombiningKind;
  if (combiner == Combiner::Max)
    return isa<FloatType>(element) ? Kind::MAXIMUMF : Kind::MAXSI;
  if (combiner == Combiner::Min)
    return isa<FloatType>(element) ? Kind::MINIMUMF : Kind::MINSI;
  return combiner == Combiner::Add ? Kind::ADD : Kind::MUL;
}

/// Adds the terms in a range of the last depth axis to `totals`. With several
/// `depthLanes`, that axis is in the lanes. If the range is `apart`, it is
/// summed from zero and added afterwards.
void SumEmitter::addRange(ArrayRef<Ref> operands, const Extent &begin,
                          const Extent &end, int64_t depthLanes, bool apart,
                          MutableArrayRef<Value> totals) {
  if (begin == end)
    return;
  const size_t count = totals.size();
  const unsigned parts =
      tile.tiling.lanesAlongDepth && depthLanes == 1
          ? 1
          : group.countPartialSums(count, depthLanes, reusesWeights(),
                                   e.target);
  apart |= depthLanes > 1;
  SmallVector<Value> sums;
  for (size_t index = 0; index < count * parts; ++index)
    sums.push_back(index < count && !apart
                       ? totals[index]
                       : getNeutral(index, depthLanes * tile.width * fold));

  emitDepthLoop(*this, operands, begin, end, depthLanes, sums);

  for (auto [index, total] : llvm::enumerate(totals)) {
    const Combiner combiner = getSum(index).combiner;
    for (size_t gap = 1; gap < parts; gap *= 2)
      for (size_t part = 0; part + gap < parts; part += 2 * gap)
        sums[part * count + index] =
            buildCombiner(e, combiner, sums[part * count + index],
                          sums[(part + gap) * count + index]);
    Value sum = sums[index];
    if (depthLanes > 1) {
      sum = vector::ReductionOp::create(
          e, toVectorKind(combiner, getElementTypeOrSelf(sum)), sum,
          arith::FastMathFlags::reassoc);
      sum = vector::BroadcastOp::create(e, total.getType(), sum);
    }
    total = apart ? buildCombiner(e, combiner, total, sum) : sum;
  }
}

void SumEmitter::addAll(MutableArrayRef<Value> totals) {
  if (group.blocks)
    return emitSparseLoops(*this, group.lhs, totals);
  const Extent &last = group.depth.back();
  const int64_t lanes = tile.tiling.lanesAlongDepth ? e.target.lanes : 1;
  const int64_t run = kLongestRun * lanes;
  const bool isLong = !last.isStatic() || last.getStatic() > run;
  const Extent runs = isLong ? last.floorDiv(run) * run : 0;
  const Extent vectors = last.floorDiv(lanes) * lanes;
  e.loop(0, runs, run, totals,
         [&](const Extent &start, MutableArrayRef<Value> carried) {
           addRange(group.lhs, start, start + run, lanes, true, carried);
         });
  addRange(group.lhs, runs, vectors, lanes, isLong, totals);
  addRange(group.lhs, vectors, last, 1, false, totals);
}

/// Whether the tile is a remainder of half a vector or less, and the weights of
/// each two members lie side by side.
bool SumEmitter::canPairMembers() const {
  if (!fillsHalfAVector(tile.width, e.target) || tile.getVectors() != 1 ||
      tile.tiling.lanesAlongDepth || !streamsWeights() ||
      group.lhs.layout.strides[tile.tiling.laneAxis] != 0 ||
      cells.size() % (2 * tile.rows) != 0)
    return false;
  for (size_t total = 0; total < cells.size(); total += 2 * tile.rows) {
    Ref next = getMember(total).rhs;
    next.layout.offset += tile.width;
    if (!(next == getMember(total + tile.rows).rhs) ||
        getSum(total).combiner != getSum(total + tile.rows).combiner)
      return false;
  }
  return true;
}

/// Puts two gates in each vector, for half the multiply-adds.
void SumEmitter::addInPairs(MutableArrayRef<Value> totals) {
  const int64_t rows = tile.rows, width = tile.width;
  SmallVector<size_t> firsts;
  SmallVector<Cell> paired;
  SmallVector<Value> wide;
  for (size_t total = 0; total < cells.size(); ++total) {
    if (total / rows % 2)
      continue;
    firsts.push_back(total);
    paired.push_back(cells[total]);
    wide.push_back(joinLanes(e, totals[total], totals[total + rows]));
  }
  SumEmitter{{e, tile, group, paired, /*fold=*/2}}.addAll(wide);
  for (auto [total, both] : llvm::zip(firsts, wide))
    for (int64_t half : {0, 1})
      totals[total + half * rows] = takeLanes(e, both, half * width, width);
}

/// See `codegen/schedule/WeightReuse.h`. Ranges of the depth are counted in
/// panels, so that they unroll evenly.
void SumEmitter::addReusingWeights(SmallVectorImpl<Value> &totals) {
  const size_t count = totals.size();
  const int64_t size = tile.positions, panels = tile.wholePanels;
  const Extent &odd = tile.tiling.parity;
  const Extent own = e.name(e.emit(tile.origin.back().floorDiv(size)));
  auto evaluate = [&](const Extent &panel) {
    return e.name(e.emit(panel)) * size;
  };
  const Integer isFirst = e.emit(tile.tiling.stepsDone).is(Cmp::eq, 0);
  for (size_t total = 0; total < count; ++total) {
    Value headStart = tile.load(getMember(total).headStart, getSlot(total));
    totals[total] = isFirst.select(
        totals[total], arith::AddFOp::create(e, totals[total], headStart));
  }
  // The first step has the whole of the other triangle to do.
  const Extent onceEnd =
      e.name(isFirst.select(e.emit(panels), e.emit(own + 1)));
  addRange(group.lhs, own * size, onceEnd * size, 1, false, totals);
  addRange(group.lhs, panels * size, group.depth.back(), 1, false, totals);

  totals.append(count, getNeutral(0, tile.width));
  const Extent begin = evaluate(odd * (own + 1));
  addRange({group.lhs, group.lhs.inOtherHalf()}, begin,
           evaluate(own + odd * (panels - own)), 1, false, totals);
  for (size_t total = 0; total < count; ++total)
    tile.store(getMember(total).headStart, getSlot(total),
               totals[count + total]);
  totals.truncate(count);
}

void SumEmitter::emit() {
  SmallVector<Value> totals(cells.size());
  if (group.dot) {
    addIntegers(totals);
  } else if (group.members[0].scale) {
    SmallVector<Value> sums(cells.size(), getNeutral(0, tile.width));
    addAll(sums);
    addScaled(sums, totals);
  } else {
    for (auto [index, total] : llvm::enumerate(totals))
      if (!(total = getStart(index)))
        total = getNeutral(index, tile.width);
    if (reusesWeights())
      addReusingWeights(totals);
    else if (canPairMembers())
      addInPairs(totals);
    else
      addAll(totals);
  }
  for (auto [index, total] : llvm::enumerate(totals))
    getSlot(index).values[getSum(index).value] = total;
}

/// Whether code with a loop or a branch comes after the group's.
static bool precedesLoop(const Tile &tile, const TiledGroup &group) {
  return std::any_of(&group + 1, tile.groups.end(), [&](const auto &later) {
    const Extent terms = product(later.depth) * later.countBytes() * tile.rows *
                         tile.getVectors() *
                         static_cast<int64_t>(later.members.size());
    return later.blocks || later.lowBytes == LowBytes::IfUneven ||
           terms.staticOr(INT64_MAX) > later.writtenOut;
  });
}

/// Parks the sums that the pass does not add to, if it needs their registers.
static void makeRoom(const DepthPass &pass, MutableArrayRef<TileSlot> slots) {
  constexpr size_t kFactorRegisters = 3;
  const Tile &tile = pass.tile;
  SmallVector<std::pair<TileSlot *, unsigned>> idle;
  for (TileSlot &slot : slots) {
    for (unsigned sum = 0; sum < tile.kernel.sums.size(); ++sum) {
      Value value = slot.values[tile.kernel.sums[sum].value];
      if (value && getElementTypeOrSelf(value).isF32() &&
          llvm::none_of(pass.cells, [&](const DepthPass::Cell &cell) {
            return cell.slot == &slot && cell.member->sum == sum;
          }))
        idle.emplace_back(&slot, sum);
    }
  }
  const Target &target = pass.e.target;
  const size_t busy = std::max<size_t>(
      pass.cells.size() * (pass.reusesWeights() ? 2 : pass.group.countBytes()),
      target.chains);
  if (tile.parking && idle.size() + busy + kFactorRegisters > target.registers)
    for (auto [slot, sum] : idle)
      tile.park(*slot, sum);
}

void emitSums(const Tile &tile, const TiledGroup &group,
              MutableArrayRef<TileSlot> slots) {
  const Target &target = tile.e.target;
  const int64_t vectors = tile.getVectors();
  const int64_t columns = vectors * group.members.size();
  const int64_t each =
      group.blocks ? vectors : group.sweeps[tile.rows - 1].share(columns);
  const SmallVector<Value> rowStarts = getRowStarts(tile, group);
  for (int64_t first = 0; first < columns; first += each) {
    SmallVector<DepthPass::Cell> cells;
    for (int64_t column = first; column < std::min(first + each, columns);
         ++column)
      for (TileSlot &slot : slots)
        if (slot.vector == column % vectors)
          cells.push_back({&group.members[column / vectors], &slot});
    const DepthPass pass{tile.e, tile, group, cells, /*fold=*/1, rowStarts};
    makeRoom(pass, slots);
    SumEmitter{pass}.emit();
    if (target.isMicrocontroller || target.lanes == 1 ||
        precedesLoop(tile, group) || (group.dot && first + each < columns))
      for (size_t total = 0; total < cells.size(); ++total)
        target.microKernel->finishSum(
            tile.e, target,
            pass.getSlot(total).values[pass.getSum(total).value],
            /*isInt8=*/group.dot.has_value());
  }
}

} // namespace rnnc
