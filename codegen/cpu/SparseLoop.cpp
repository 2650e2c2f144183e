// The loops over the blocks of pruned weights; see `schedule/Sparsity.h`.

#include "codegen/cpu/DepthLoop.h"
#include "ir/dialect/Scalar.h"

#include "mlir/IR/TypeUtilities.h"

namespace rnnc {

namespace {
/// Sums are in the order of their partial sum, their row and their piece.
struct SparseLoop : DepthPass {
  Value add(Value lhs, Value rhs) {
    return buildCombiner(e, Combiner::Add, lhs, rhs);
  }
  Value getZeros(int64_t width) {
    return e.broadcast(e.getZeroAttr(element), width);
  }
  Ref getRow(int64_t row) { return tile.locate(operand, getSlot(row)).ref; }
  Extent read(Buffer *buffer, const Extent &at);
  Value loadFolded(const Ref &first);
  Value loadOperand(int64_t row, int64_t step, const Extent &turn,
                    ArrayRef<Extent> places);
  void addWholeBlock(const Ref &weights, const Extent &place,
                     MutableArrayRef<Value> sums);
  void emitTurn(const Extent &turn, MutableArrayRef<Value> sums);
  void emitList(const Extent &list, const Extent &range,
                MutableArrayRef<Value> sums);
  SmallVector<Value> regroupUnits(SmallVector<Value> all);
  void emit(MutableArrayRef<Value> totals);

  const Ref &operand;
  Type element;
  const SparseBlocks &blocks = *group.blocks;
  const int64_t pieces = blocks.countPieces();
  /// For each row, the two vectors that the list picks its operands from.
  SmallVector<Value> tables = {};
};
} // namespace

Extent SparseLoop::read(Buffer *buffer, const Extent &at) {
  Value value = e.loadScalar({buffer, {at, {}}});
  if (value.getType() != e.getCounterType())
    value = e.widen(value, e.getCounterType());
  return e.name(value);
}

/// Consecutive elements, once for each unit of a vector.
Value SparseLoop::loadFolded(const Ref &first) {
  if (blocks.fold == 1)
    return e.load(first, {blocks.width, blocks.width, 0});
  Value few = e.load(first, {blocks.fold, blocks.fold, 1});
  SmallVector<int64_t> mask;
  for (int64_t lane = 0; lane < blocks.width; ++lane)
    mask.push_back(lane % blocks.fold);
  return vector::ShuffleOp::create(e, few, few, mask);
}

Value SparseLoop::loadOperand(int64_t row, int64_t step, const Extent &turn,
                              ArrayRef<Extent> places) {
  const int64_t at = step * blocks.fold;
  if (!blocks.picks())
    return loadFolded(
        getRow(row).at(places[at / blocks.span] + at % blocks.span));
  Value indices =
      loadFolded({blocks.places, {turn * blocks.together + at, {}}});
  Value picked = e.target.microKernel->emitPick(e, tables[2 * row],
                                                tables[2 * row + 1], indices);
  return group.dot ? picked : e.toFloats(picked);
}

/// For a target that writes the loop of a dot product itself.
void SparseLoop::addWholeBlock(const Ref &weights, const Extent &place,
                               MutableArrayRef<Value> sums) {
  Value operands = e.getAddress(getRow(0).at(place));
  for (auto [sum, part] : llvm::zip(
           sums, e.target.microKernel->emitWholeSums(
                     e, operands, e.getAddress(weights), blocks.span, pieces)))
    sum = add(sum, part);
}

void SparseLoop::emitTurn(const Extent &turn, MutableArrayRef<Value> sums) {
  const int64_t steps = blocks.countSteps(), count = tile.rows * pieces;
  const int64_t parts = static_cast<int64_t>(sums.size()) / count;
  const Ref weights{blocks.weights,
                    {turn * steps * pieces * blocks.width, {blocks.width}}};
  Shape places;
  SmallVector<Value> loaded;
  for (int64_t step = 0; step < steps; ++step) {
    const Ref first = weights.at(step * pieces);
    if (!blocks.picks() && step * blocks.fold % blocks.span == 0) {
      places.push_back(
          read(blocks.places,
               turn * blocks.together + step * blocks.fold / blocks.span));
      if (group.dot && group.dot->hasOwnLoop)
        addWholeBlock(first, places.back(), sums);
    }
    if (group.dot && group.dot->hasOwnLoop)
      continue;
    SmallVector<Value> operands;
    for (int64_t row = 0; row < tile.rows; ++row)
      operands.push_back(loadOperand(row, step, turn, places));
    if (loaded.empty() && e.target.lanes == 1)
      loaded = e.target.microKernel->loadWeights(
          e, e.target, [&] { return e.getAddress(first); },
          first.buffer->element, group.dot.has_value(), pieces, steps - step);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      Value factor = loaded.empty() ? e.load(weights.at(step * pieces + piece),
                                             {blocks.width, blocks.width, 1})
                                    : loaded[piece];
      for (int64_t row = 0; row < tile.rows; ++row) {
        Value &sum = sums[step % parts * count + row * pieces + piece];
        sum = addProduct(e, group, sum, operands[row], factor);
      }
    }
    if (!loaded.empty())
      loaded.erase(loaded.begin(), loaded.begin() + pieces);
  }
}

void SparseLoop::emitList(const Extent &list, const Extent &range,
                          MutableArrayRef<Value> sums) {
  tables.clear();
  const int64_t depth = group.depth[0].getStatic();
  for (int64_t row = 0; blocks.picks() && row < tile.rows; ++row) {
    const Extent start =
        e.name(e.emit(range * 2 * blocks.width)
                   .min(blocks.getRangeStart(blocks.ranges, depth)));
    for (const int64_t skip : {int64_t{0}, blocks.width}) {
      if (depth <= skip) {
        tables.push_back(tables.back());
        continue;
      }
      Value table =
          e.load(getRow(row).at(start + skip),
                 {blocks.width, std::min(blocks.width, depth - skip), 1});
      tables.push_back(group.dot ? table : e.toBits(table));
    }
  }
  const Extent begin = read(blocks.starts, list + range);
  e.loop(begin, read(blocks.starts, list + range + 1), 1, sums,
         [&](const Extent &turn, MutableArrayRef<Value> carried) {
           emitTurn(turn, carried);
         });
}

/// Turns the pieces of one row into the tile's vectors, with a lane to a unit.
SmallVector<Value> SparseLoop::regroupUnits(SmallVector<Value> all) {
  if (blocks.fold == 1 && blocks.width == tile.width)
    return all;
  const int64_t needed = llvm::divideCeilSigned(
      tile.getVectors() * tile.width * blocks.fold, blocks.width);
  all.resize(llvm::PowerOf2Ceil(std::max<size_t>(all.size(), needed)),
             getZeros(blocks.width));
  for (; all.size() > 1; all.truncate(all.size() / 2))
    for (size_t at = 0; at < all.size(); at += 2)
      all[at / 2] = joinLanes(e, all[at], all[at + 1]);
  Value units = all[0];
  for (int64_t fold = blocks.fold; fold > 1; fold /= 2) {
    Value even = takeLanes(e, units, 0, countLanes(units) / 2, 2);
    units = add(even, takeLanes(e, units, 1, countLanes(units) / 2, 2));
  }
  all.clear();
  for (int64_t vector = 0; vector < tile.getVectors(); ++vector)
    all.push_back(takeLanes(e, units, vector * tile.width, tile.width));
  return all;
}

void SparseLoop::emit(MutableArrayRef<Value> totals) {
  const int64_t blockRows =
      llvm::divideCeilSigned(tile.positions, blocks.height);
  const Extent panel =
      (tile.origin[tile.tiling.laneAxis] - tile.begin).floorDiv(tile.positions);
  const Extent firstRow = (panel * static_cast<int64_t>(group.members.size()) +
                           (&getMember(0) - group.members.data())) *
                          blockRows;
  const int64_t count = tile.rows * pieces;
  const int64_t parts = group.countBlockSums(blocks, tile.rows, e.target);

  SmallVector<SmallVector<Value>> rows(tile.rows);
  for (int64_t blockRow = 0; blockRow < blockRows; ++blockRow) {
    SmallVector<Value> sums(count * parts, getZeros(blocks.width));
    for (int64_t at = 0; !rowStarts.empty() && at < count; ++at)
      sums[at] = splat(e, rowStarts[at / pieces], blocks.width);
    e.loop(0, blocks.ranges, 1, sums,
           [&](const Extent &range, MutableArrayRef<Value> carried) {
             emitList((firstRow + blockRow) * blocks.ranges, range, carried);
           });
    for (int64_t at = count * parts; at-- > count;)
      sums[at - count] = add(sums[at - count], sums[at]);
    for (int64_t at = 0; at < count; ++at)
      rows[at / pieces].push_back(sums[at]);
  }
  for (SmallVector<Value> &row : rows)
    row = regroupUnits(std::move(row));
  for (auto [index, total] : llvm::enumerate(totals))
    total = add(total, rows[getSlot(index).row][getSlot(index).vector]);
}

void emitSparseLoops(const DepthPass &pass, const Ref &operand,
                     MutableArrayRef<Value> totals) {
  SparseLoop{pass, operand, getElementTypeOrSelf(totals[0])}.emit(totals);
}

} // namespace rnnc
