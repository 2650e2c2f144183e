// One tile's loops over the depth of its sums.

#include "codegen/emit/Tile.h"

#include "codegen/emit/FixedPoint.h"
#include "codegen/emit/Primitives.h"
#include "codegen/emit/VectorMath.h"
#include "codegen/schedule/DotShape.h"
#include "codegen/schedule/Lookahead.h"
#include "ir/Scalar.h"

#include "mlir/IR/TypeUtilities.h"

namespace rnnc {

namespace {
/// The budget for unrolling, in multiply-adds: a sum this short is written out,
/// and a longer one loops over about so many.
struct Unrolling {
  int64_t writtenOut, loopBody;
};
} // namespace

static Unrolling getUnrolling(const Target &target, const TermGroup &group) {
  if (target.isRecompiled)
    return {16, 1};
  if (!target.isMicrocontroller)
    return {128, 48};
  // A microcontroller hides none of a loop's own instructions, but the offset
  // of a Helium load reaches only 32 vectors.
  return {target.lanes == 1 || group.scale ? 128 : 32, 32};
}

namespace {
/// One pass over the depth.
class SumEmitter {
public:
  /// Where one total belongs.
  struct Cell {
    const TermGroup::Member *member;
    TileSlot *slot;
  };

  SumEmitter(Emitter &e, const Tile &tile, const TermGroup &group,
             ArrayRef<Cell> cells)
      : e(e), tile(tile), group(group), cells(cells),
        looksAhead(group.sweeps[tile.rows - 1].looksAhead && tile.wholePanels) {
  }

  void emit();

private:
  /// One load within a step of a sum.
  struct Factor : Tile::Part {
    Value value = {};
  };
  /// `sums[accumulator] += factors[lhs] * factors[rhs]`; `rhs` may be -1.
  struct Update {
    unsigned accumulator;
    Combiner combiner;
    int lhs, rhs;
  };
  /// What each position along the depth repeats.
  struct Pattern {
    SmallVector<Factor> factors;
    SmallVector<Update> updates;
  };

  /// Totals go through the cells, once for each operand and partial sum.
  const TermGroup::Member &getMember(size_t total) const {
    return *cells[total % cells.size()].member;
  }
  TileSlot &getSlot(size_t total) const {
    return *cells[total % cells.size()].slot;
  }
  const Kernel::Sum &getSum(size_t total) const {
    return tile.kernel.sums[getMember(total).sum];
  }
  Value getNeutral(size_t total, int64_t width);
  Value getStart(size_t total);

  Pattern makePattern(ArrayRef<Ref> operands, int64_t depthLanes) const;
  void emitUpdates(Pattern pattern, ArrayRef<Extent> position,
                   ArrayRef<Value> loaded, MutableArrayRef<Value> sums);
  SmallVector<Value> loadWeights(const Ref &first, int64_t positions);
  SmallVector<Value> loadOperands(const Factor &operand,
                                  ArrayRef<Extent> position, int64_t positions);
  void prefetch(const Ref &weights, const Extent &position, int64_t terms);
  void emitTerms(Pattern pattern, Shape position, int64_t terms, int64_t stride,
                 MutableArrayRef<Value> sums);
  void emitDepth(const Pattern &pattern, const Extent &begin, const Extent &end,
                 int64_t stride, Shape position, MutableArrayRef<Value> sums);
  void addRange(ArrayRef<Ref> operands, const Extent &begin, const Extent &end,
                int64_t depthLanes, bool apart, MutableArrayRef<Value> totals);
  void addAll(MutableArrayRef<Value> totals);
  void addLookingAhead(SmallVectorImpl<Value> &totals);
  SmallVector<Value> sumIntegers(const Extent &begin, const Extent &end);
  void addScaled(ArrayRef<Value> sums, MutableArrayRef<Value> totals);
  void addIntegers(MutableArrayRef<Value> totals);

  /// Whether all rows share the weights, which are then read in one stream.
  bool streamsWeights() const {
    const Ref &weights = group.members[0].rhs;
    return tile.findColumns(weights) &&
           weights.layout.strides[tile.schedule.rowAxis] == 0;
  }
  /// Whether each lane has an accumulator of its own, in a general register.
  bool splitsLanes() const {
    return group.scale && getDotShape(e.target).scalarSums;
  }

  Emitter &e;
  const Tile &tile;
  const TermGroup &group;
  ArrayRef<Cell> cells;
  const bool looksAhead;
};
} // namespace

Value SumEmitter::getNeutral(size_t total, int64_t width) {
  Type element = group.scale ? e.getI32Type() : group.lhs.buffer->element;
  return e.broadcast(getNeutralElement(getSum(total).combiner, element), width);
}

/// What the total holds before this group; null if nothing.
Value SumEmitter::getStart(size_t total) {
  const Kernel::Sum &sum = getSum(total);
  if (Value value = tile.fetch(e, getSlot(total), getMember(total).sum);
      value || !sum.init)
    return value;
  Value init = tile.load(e, sum.init, getSlot(total));
  return tile.inFixedPoint ? startFixedSum(e, init) : init;
}

/// Each operand is multiplied by the weights of all members.
SumEmitter::Pattern SumEmitter::makePattern(ArrayRef<Ref> operands,
                                            int64_t depthLanes) const {
  Pattern pattern;
  auto add = [&](const Ref &ref, const TileSlot &slot, int64_t lane) {
    Factor factor{tile.locate(ref, slot)};
    if (depthLanes > 1)
      factor.lanes = {depthLanes, depthLanes, 1};
    if (splitsLanes()) {
      factor.ref.layout.offset +=
          factor.lanes.stride * std::min(lane, factor.lanes.count - 1);
      factor.lanes = {};
    }
    const auto *found =
        llvm::find_if(pattern.factors, [&](const Factor &other) {
          return other.ref == factor.ref &&
                 other.lanes.stride == factor.lanes.stride &&
                 (factor.lanes.stride == 0 ||
                  other.lanes.count == factor.lanes.count);
        });
    const int index = found - pattern.factors.begin();
    if (found == pattern.factors.end())
      pattern.factors.push_back(factor);
    return index;
  };
  llvm::SmallDenseSet<int, 16> left, right;
  const size_t totals = cells.size();
  for (size_t total = 0; total < operands.size() * totals; ++total) {
    const Ref &weights = getMember(total).rhs;
    for (int64_t lane : llvm::seq<int64_t>(splitsLanes() ? tile.width : 1)) {
      const int lhs = add(operands[total / totals], getSlot(total), lane);
      const int rhs = weights ? add(weights, getSlot(total), lane) : -1;
      pattern.updates.push_back({static_cast<unsigned>(pattern.updates.size()),
                                 getSum(total).combiner, lhs, rhs});
      left.insert(lhs);
      right.insert(rhs);
    }
  }
  // Finish with each factor of the larger set before loading the next.
  llvm::sort(pattern.updates, [&](const Update &a, const Update &b) {
    if (left.size() > right.size())
      return std::tie(a.lhs, a.accumulator) < std::tie(b.lhs, b.accumulator);
    return std::tie(a.rhs, a.accumulator) < std::tie(b.rhs, b.accumulator);
  });
  return pattern;
}

static Ref getAtDepth(Ref ref, ArrayRef<Extent> position) {
  for (const Extent &at : position)
    ref = ref.at(at);
  return ref;
}

/// `loaded` holds this position's part of the panel, if that is in registers.
void SumEmitter::emitUpdates(Pattern pattern, ArrayRef<Extent> position,
                             ArrayRef<Value> loaded,
                             MutableArrayRef<Value> sums) {
  auto load = [&](int index) {
    Factor &factor = pattern.factors[index];
    if (!factor.value)
      factor.value = e.load(getAtDepth(factor.ref, position), factor.lanes);
    return factor.value;
  };
  const Extent &first =
      pattern.factors[pattern.factors.size() > 1].ref.layout.offset;
  for (const Update &update : pattern.updates) {
    Value &sum = sums[update.accumulator];
    Value term = load(update.lhs);
    if (update.rhs < 0) {
      sum = buildCombiner(e, update.combiner, sum, term);
      continue;
    }
    const Ref &weights = pattern.factors[update.rhs].ref;
    Value factor = loaded.empty()
                       ? load(update.rhs)
                       : loaded[(weights.layout.offset - first).getStatic()];
    if (group.scale)
      sum = emitDotProduct(e, sum, term, factor);
    else if (isa<FloatType>(getElementTypeOrSelf(term)))
      sum = emitMultiplyAdd(
          e, term,
          weights.buffer->element.isF16() ? widenHalves(e, factor) : factor,
          sum);
    else
      sum =
          arith::AddIOp::create(e, sum, arith::MulIOp::create(e, term, factor));
  }
}

/// Loads the weights of the next positions with Arm's multiple loads. Gives
/// nothing where they are to be loaded one by one.
SmallVector<Value> SumEmitter::loadWeights(const Ref &first,
                                           int64_t positions) {
  const int64_t each = group.members.size() * tile.getVectors();
  if (e.target.lanes != 1 || !streamsWeights())
    return {};
  if (e.target.dotProduct == DotProduct::Dsp && group.scale)
    return loadWords(e, e.getAddress(first), each, e.getI32Type(), 1);
  if (!e.target.loadsRegisterRuns || !first.buffer->element.isF32() ||
      each > kLongestRegisterRun)
    return {};
  return loadRegisterRun(e, e.getAddress(first),
                         std::min(kLongestRegisterRun / each, positions) *
                             each);
}

/// Helium multiplies by a general register, so it loads operands in pairs.
SmallVector<Value> SumEmitter::loadOperands(const Factor &operand,
                                            ArrayRef<Extent> position,
                                            int64_t positions) {
  if (e.target.dotProduct != DotProduct::Helium || positions < 2 ||
      operand.lanes.stride != 0 || operand.lanes.width == 1 ||
      !operand.ref.buffer->element.isF32() ||
      operand.ref.layout.strides.back() != 1)
    return {};
  return loadWords(e, e.getAddress(getAtDepth(operand.ref, position)), 2,
                   e.getF32Type(), operand.lanes.width);
}

/// Asks for this tile's share of what the same terms read in the next panel.
void SumEmitter::prefetch(const Ref &weights, const Extent &position,
                          int64_t terms) {
  const Schedule &schedule = tile.schedule;
  if (!schedule.prefetchers || tile.nextPanel == 0 ||
      tile.rows != schedule.rows || looksAhead || group.depth.size() != 1 ||
      !streamsWeights())
    return;
  const int64_t share = llvm::divideCeil(weights.layout.strides[0].getStatic(),
                                         schedule.prefetchers);
  const Extent turn = tile.origin[schedule.rowAxis]
                          .floorDiv(schedule.rows)
                          .mod(schedule.prefetchers);
  Ref ahead = weights.at(0);
  ahead.layout.offset +=
      group.members[0].rhs.layout.strides[schedule.laneAxis] * tile.nextPanel +
      (turn * group.depth[0] + position) * share;
  const int64_t line = kBufferAlignment / weights.buffer->getElementBytes();
  for (int64_t done = 0; done < terms * share;
       done += line, ahead.layout.offset += line)
    LLVM::Prefetch::create(e, e.getAddress(ahead), /*rw=*/0, /*hint=*/2,
                           /*cache=*/1);
}

/// Writes out so many terms, from `position` on.
void SumEmitter::emitTerms(Pattern pattern, Shape position, int64_t terms,
                           int64_t stride, MutableArrayRef<Value> sums) {
  const int64_t count = pattern.updates.size(), parts = sums.size() / count;
  const int64_t each = group.members.size() * tile.getVectors();
  if (pattern.factors.size() > 1)
    prefetch(pattern.factors[1].ref, position.back(), terms);
  SmallVector<Value> weights, operands;
  for (int64_t term = 0; term < terms; ++term, position.back() += stride) {
    if (operands.empty())
      operands = loadOperands(pattern.factors[0], position, terms - term);
    if (weights.empty() && pattern.factors.size() > 1)
      weights = loadWeights(getAtDepth(pattern.factors[1].ref, position),
                            terms - term);
    pattern.factors[0].value = operands.empty() ? Value() : operands.front();
    emitUpdates(pattern, position, weights,
                sums.slice(term % parts * count, count));
    if (!operands.empty())
      operands.erase(operands.begin());
    if (!weights.empty())
      weights.erase(weights.begin(), weights.begin() + each);
  }
}

/// Loops over the depth, whose last axis runs from `begin` to `end`. `sums`
/// holds one or more sets of partial sums, which take the terms in turn.
void SumEmitter::emitDepth(const Pattern &pattern, const Extent &begin,
                           const Extent &end, int64_t stride, Shape position,
                           MutableArrayRef<Value> sums) {

  ArrayRef<Extent> depth = group.depth;
  const int64_t count = pattern.updates.size();
  const Unrolling budget = getUnrolling(e.target, group);
  position.emplace_back();
  if (position.size() < depth.size()) {
    const Extent &extent = depth[position.size() - 1];
    auto emitRest = [&](const Extent &at, MutableArrayRef<Value> carried) {
      position.back() = at;
      emitDepth(pattern, begin, end, stride, position, carried);
    };
    if (product(depth).staticOr(budget.writtenOut + 1) * count >
            budget.writtenOut * stride ||
        !tryStatic(depth))
      return e.loop(0, extent, 1, sums, emitRest);
    for (int64_t at = 0; at < extent.getStatic(); ++at)
      emitRest(at, sums);
    return;
  }

  auto run = [&](const Extent &from, const Extent &to, int64_t unroll) {
    e.loop(from, to, unroll * stride, sums,
           [&](const Extent &start, MutableArrayRef<Value> carried) {
             position.back() = start;
             emitTerms(pattern, position, unroll, stride, carried);
           });
  };
  const Extent terms = (end - begin).floorDiv(stride);
  if (terms.isStatic() && terms.getStatic() * count <= budget.writtenOut)
    return run(begin, end, terms.getStatic());

  const int64_t unroll =
      sums.size() / count *
      llvm::bit_floor(std::max<uint64_t>(1, budget.loopBody / sums.size()));
  const Extent rest = terms.mod(unroll), whole = end - rest * stride;
  run(begin, whole, unroll);
  run(whole, end, rest.staticOr(1));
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
      tile.schedule.lanesAlongDepth && depthLanes == 1
          ? 1
          : choosePartialSums(group, count, depthLanes, looksAhead, e.target);
  apart |= depthLanes > 1;
  SmallVector<Value> sums;
  for (size_t index = 0; index < count * parts; ++index)
    sums.push_back(index < count && !apart
                       ? totals[index]
                       : getNeutral(index, depthLanes * tile.width));

  emitDepth(makePattern(operands, depthLanes), begin, end, depthLanes, {},
            sums);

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
  const Extent &last = group.depth.back();
  const int64_t lanes = tile.schedule.lanesAlongDepth ? e.target.lanes : 1;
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

/// Ranges of the depth are counted in panels, so that they unroll evenly.
void SumEmitter::addLookingAhead(SmallVectorImpl<Value> &totals) {
  const size_t count = totals.size();
  const int64_t size = tile.positions, panels = tile.wholePanels;
  const Extent &odd = tile.kernel.parity;
  const Extent own = e.name(e.emit(tile.origin.back().floorDiv(size)));
  auto evaluate = [&](const Extent &panel) {
    return e.name(e.emit(panel)) * size;
  };
  Value isFirst = e.compare(arith::CmpIPredicate::eq,
                            e.emit(tile.kernel.stepsDone), e.emit(0));
  for (size_t total = 0; total < count; ++total) {
    Value early = tile.load(e, getMember(total).early, getSlot(total));
    totals[total] =
        arith::SelectOp::create(e, isFirst, totals[total],
                                arith::AddFOp::create(e, totals[total], early));
  }
  // The first step has the whole of the other triangle to do.
  const Extent onceEnd = e.name(
      arith::SelectOp::create(e, isFirst, e.emit(panels), e.emit(own + 1)));
  addRange(group.lhs, own * size, onceEnd * size, 1, false, totals);
  addRange(group.lhs, panels * size, group.depth.back(), 1, false, totals);

  totals.append(count, getNeutral(0, tile.width));
  const Extent begin = evaluate(odd * (own + 1));
  addRange({group.lhs, getAtNextStep(group.lhs, tile.kernel)}, begin,
           evaluate(own + odd * (panels - own)), 1, false, totals);
  for (size_t total = 0; total < count; ++total)
    tile.store(e, getMember(total).early, getSlot(total),
               totals[count + total]);
  totals.truncate(count);
}

SmallVector<Value> SumEmitter::sumIntegers(const Extent &begin,
                                           const Extent &end) {
  const int64_t count = cells.size();
  if (e.target.dotProduct == DotProduct::Thumb1 && streamsWeights() &&
      group.lhs.layout.strides[tile.schedule.laneAxis] == 0) {
    auto locate = [&](const Ref &ref) {
      return e.getAddress(tile.locate(ref, getSlot(0)).ref.at(begin));
    };
    Value operands = locate(group.lhs);
    return emitThumb1Sums(e, operands, locate(group.members[0].rhs),
                          (end - begin).getStatic(), count);
  }

  const int64_t pieces = splitsLanes() ? tile.width : 1;
  SmallVector<Value> sums(count * pieces, getNeutral(0, tile.width / pieces));
  addRange(group.lhs, begin, end, 1, false, sums);
  if (pieces == 1)
    return sums;
  SmallVector<Value> vectors(count, getNeutral(0, tile.width));
  for (auto [index, sum] : llvm::enumerate(sums))
    vectors[index / pieces] =
        vector::InsertOp::create(e, vector::ExtractOp::create(e, sum, 0),
                                 vectors[index / pieces], index % pieces);
  return vectors;
}

/// A total that is null has yet to be started.
void SumEmitter::addScaled(ArrayRef<Value> sums,
                           MutableArrayRef<Value> totals) {
  for (auto [index, sum, total] : llvm::enumerate(sums, totals)) {
    Value rowScale = tile.load(e, group.scale, getSlot(index));
    Value unitScale = tile.load(e, getMember(index).scale, getSlot(index));
    total = total ? total : getStart(index);
    if (tile.inFixedPoint) {
      total = addToFixedSum(e, total, sum, unitScale, rowScale);
      continue;
    }
    Value term = arith::MulFOp::create(
        e, arith::SIToFPOp::create(e, unitScale.getType(), sum), unitScale);
    total = total ? emitMultiplyAdd(e, term, rowScale, total)
                  : arith::MulFOp::create(e, term, rowScale);
  }
}

void SumEmitter::addIntegers(MutableArrayRef<Value> totals) {
  const DotShape dot = getDotShape(e.target);
  const int64_t depth = group.depth.back().getStatic();
  const int64_t run = dot.pairsWeights ? kLongestIntegerRun / dot.depth : depth;
  const int64_t first = (depth - 1) % run + 1;
  addScaled(sumIntegers(0, first), totals);
  e.loop(first, depth, run, totals,
         [&](const Extent &start, MutableArrayRef<Value> carried) {
           addScaled(sumIntegers(start, start + run), carried);
         });
}

void SumEmitter::emit() {
  SmallVector<Value> totals(cells.size());
  if (group.scale) {
    addIntegers(totals);
  } else {
    for (auto [index, total] : llvm::enumerate(totals))
      if (!(total = getStart(index)))
        total = getNeutral(index, tile.width);
    if (looksAhead)
      addLookingAhead(totals);
    else
      addAll(totals);
  }
  for (auto [index, total] : llvm::enumerate(totals))
    getSlot(index).values[getSum(index).value] = total;
  if (e.target.loadsRegisterRuns || e.target.dotProduct == DotProduct::Dsp ||
      (e.target.dotProduct == DotProduct::Helium && group.scale))
    for (Value total : totals)
      computeNow(e, total);
}

/// Parks the sums that a pass does not add to, if it needs their registers.
static void makeRoom(Emitter &e, const Tile &tile,
                     ArrayRef<SumEmitter::Cell> cells, bool looksAhead,
                     MutableArrayRef<TileSlot> slots) {
  constexpr size_t kFactorRegisters = 3;
  SmallVector<std::pair<TileSlot *, unsigned>> idle;
  for (TileSlot &slot : slots) {
    for (unsigned sum = 0; sum < tile.kernel.sums.size(); ++sum) {
      Value value = slot.values[tile.kernel.sums[sum].value];
      if (value && getElementTypeOrSelf(value).isF32() &&
          llvm::none_of(cells, [&](const SumEmitter::Cell &cell) {
            return cell.slot == &slot && cell.member->sum == sum;
          }))
        idle.emplace_back(&slot, sum);
    }
  }
  const size_t busy =
      std::max<size_t>(cells.size() * (looksAhead ? 2 : 1), e.target.chains);
  if (tile.parking &&
      idle.size() + busy + kFactorRegisters > e.target.registers)
    for (auto [slot, sum] : idle)
      tile.park(e, *slot, sum);
}

void emitSums(Emitter &e, const Tile &tile, const TermGroup &group,
              MutableArrayRef<TileSlot> slots) {
  const int64_t vectors = tile.getVectors();
  const int64_t columns = vectors * group.members.size();
  const int64_t each = group.sweeps[tile.rows - 1].share(columns);
  for (int64_t first = 0; first < columns; first += each) {
    SmallVector<SumEmitter::Cell> cells;
    for (int64_t column = first; column < std::min(first + each, columns);
         ++column)
      for (TileSlot &slot : slots)
        if (slot.vector == column % vectors)
          cells.push_back({&group.members[column / vectors], &slot});
    makeRoom(e, tile, cells, group.sweeps[tile.rows - 1].looksAhead, slots);
    SumEmitter(e, tile, group, cells).emit();
  }
}

} // namespace rnnc
