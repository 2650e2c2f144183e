// The sums of a tile whose weights are bytes: their integers, and their scales.

#include "codegen/cpu/SumEmitter.h"

namespace rnnc {

/// Starts the sums from the products of the low bytes, in whole units, if any
/// row has some. That is rare, so the loop is not unrolled.
void SumEmitter::addLowBytes(MutableArrayRef<Value> sums) {
  Value signs;
  for (const Cell &cell : ArrayRef(cells).take_front(
           group.scale.layout.strides[tile.tiling.laneAxis] == 0
               ? tile.rows
               : cells.size())) {
    const Tile::Part part = tile.locate(group.scale, *cell.slot);
    for (int64_t lane = 0;
         lane < (part.lanes.stride == 0 ? 1 : part.lanes.count); ++lane) {
      Ref scale = part.ref;
      scale.layout.offset += part.lanes.stride * lane;
      const Integer bits = e.toBits(e.loadScalar(scale));
      signs = signs ? bits | signs : bits;
    }
  }
  TiledGroup low = group;
  low.writtenOut = 0;
  low.loopBody = 1;
  low.lhs.layout.offset += group.depth.back();
  const Extent isNeeded =
      e.name(e.resize(Integer(e, signs) >> 31, e.getCounterType()));
  e.loop(0, isNeeded, 1, sums,
         [&](const Extent &, MutableArrayRef<Value> carried) {
           SmallVector<Value> parts(carried.size(), getNeutral(0, tile.width));
           if (group.blocks)
             emitSparseLoops(*this, low.lhs, parts);
           else
             emitDepthLoop({e, tile, low, cells}, low.lhs, 0, low.depth.back(),
                           1, parts);
           for (auto [sum, part] : llvm::zip(carried, parts))
             sum = Integer(e, part).shiftSigned(8) + sum;
         });
}

/// Each weight is loaded once, for both.
void SumEmitter::addBothBytes(SmallVectorImpl<Value> &sums) {
  const size_t count = sums.size();
  Ref low = group.lhs;
  low.layout.offset += group.depth.back();
  sums.append(count, getNeutral(0, tile.width));
  if (group.blocks) {
    emitSparseLoops(*this, group.lhs, MutableArrayRef(sums).take_front(count));
    emitSparseLoops(*this, low, MutableArrayRef(sums).drop_front(count));
  } else {
    addRange({group.lhs, low}, 0, group.depth.back(), 1, false, sums);
  }
  for (size_t at = 0; at < count; ++at)
    sums[at] = Integer(e, sums[count + at]).shiftSigned(8) + sums[at];
  sums.truncate(count);
}

SmallVector<Value> SumEmitter::sumIntegers(const Extent &begin,
                                           const Extent &end) {
  const int64_t count = cells.size();
  if (group.dot->hasOwnLoop && streamsWeights() &&
      group.lhs.layout.strides[tile.tiling.laneAxis] == 0) {
    auto locate = [&](const Ref &ref) {
      return e.getAddress(tile.locate(ref, getSlot(0)).ref.at(begin));
    };
    Value operands = locate(group.lhs);
    return e.target.microKernel->emitWholeSums(
        e, operands, locate(group.members[0].rhs), (end - begin).getStatic(),
        count);
  }

  const int64_t pieces = splitsLanes() ? tile.width : 1;
  SmallVector<Value> sums(count * pieces, getNeutral(0, tile.width / pieces));
  if (group.members[0].offsets)
    for (auto [index, sum] : llvm::enumerate(sums))
      sum = tile.load(getMember(index).offsets, getSlot(index));
  if (group.lowBytes == LowBytes::IfUneven)
    addLowBytes(sums);
  if (group.lowBytes == LowBytes::Always)
    addBothBytes(sums);
  else if (group.blocks)
    emitSparseLoops(*this, group.lhs, sums);
  else
    addRange(group.lhs, begin, end, 1, false, sums);
  for (int64_t at = 0; pairsRows() && at < count; ++at) {
    if (getSlot(at).row % 2 == 0)
      continue;
    Value first = sums[at - 1], second = sums[at];
    sums[at - 1] = vector::ShuffleOp::create(e, first, second, {0, 1, 4, 5});
    sums[at] = vector::ShuffleOp::create(e, first, second, {2, 3, 6, 7});
  }
  if (pieces == 1)
    return sums;
  SmallVector<Value> vectors(count, getNeutral(0, tile.width));
  for (auto [index, sum] : llvm::enumerate(sums))
    vectors[index / pieces] = vector::InsertOp::create(
        e, getLane(e, sum), vectors[index / pieces], index % pieces);
  return vectors;
}

/// A total that is null has yet to be started.
void SumEmitter::addScaled(ArrayRef<Value> sums,
                           MutableArrayRef<Value> totals) {
  for (auto [index, sum, total] : llvm::enumerate(sums, totals)) {
    // A blob holds its arrays in the order of their first loads, and stored
    // blobs have the scales before the bias.
    const Ref &scales = getMember(index).scale;
    const Value loaded = scales ? tile.load(scales, getSlot(index)) : Value();
    total = total ? total : getStart(index);
    if (!scales) {
      total = total ? Integer(e, total) + sum : sum;
      continue;
    }
    const Real unitScale(e, loaded);
    if (!group.scale) {
      total = total ? e.multiplyAdd(sum, unitScale, total)
                    : Real(e, sum) * unitScale;
      continue;
    }
    const Real rowScale(e, tile.load(group.scale, getSlot(index)));
    if (tile.kernel.inFixedPoint) {
      total = tile.addToFixedSum(getSum(index), group.lhs, total, sum,
                                 unitScale, rowScale);
      continue;
    }
    const Real whole(e, e.convert<arith::SIToFPOp>(sum, e.getF32Type()));
    const Real term = whole * unitScale;
    total = total ? e.multiplyAdd(term, rowScale, total) : term * rowScale;
  }
}

void SumEmitter::addIntegers(MutableArrayRef<Value> totals) {
  const DotShape &dot = *group.dot;
  const int64_t depth = group.depth.back().getStatic();
  const int64_t run = dot.pairsWeights && !group.blocks
                          ? kLongestIntegerRun / dot.depth
                          : depth;
  const int64_t first = (depth - 1) % run + 1;
  addScaled(sumIntegers(0, first), totals);
  e.loop(first, depth, run, totals,
         [&](const Extent &start, MutableArrayRef<Value> carried) {
           addScaled(sumIntegers(start, start + run), carried);
         });
}

} // namespace rnnc
