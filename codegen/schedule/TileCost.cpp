#include "codegen/schedule/TileCost.h"

namespace rnnc {

/// Slots for an operation that expands to a polynomial.
constexpr double kFunctionCost = 13;
/// Slots to enter and leave a tile or a loop, and to add up a vector's lanes.
constexpr double kTileCost = 6, kLaneSumCost = 10;
/// Cycles of latency that an epilogue leaves unfilled, for each function on it.
constexpr double kFunctionStall = 8;
constexpr int64_t kMostEpilogues = 4;
/// Slots for each turn of a loop over blocks, and to start on a list of them.
constexpr double kTurnCost = 3, kListCost = 6;
/// How many lists the processor works on at once, which hides their latency.
constexpr double kOverlappingLists = 4;
/// The further slots of a dot product for two rows that has only one.
constexpr double kUnpairedRowCost = 3;

EpilogueCost::EpilogueCost(const Kernel &kernel) {
  for (Kernel::Map map : kernel.maps) {
    for (Operation &op : map.op.getBody()->without_terminator()) {
      const bool isPlain = isa<arith::ArithDialect>(op.getDialect());
      slots += isPlain ? !isa<arith::ConstantOp>(op) : kFunctionCost;
      functions += !isPlain;
    }
  }
}

double TileCost::Spread::count(const TileSize &tile) const {
  return static_cast<double>((alongRows ? tile.rows : 1) *
                             (alongLanes ? tile.vectors : 1));
}

/// A strided vector is put together, or taken apart, lane by lane.
double TileCost::Spread::price(const TileSize &tile) const {
  return count(tile) * (isWhole ? 1 : 2 * tile.width - 1);
}

TileCost::Spread TileCost::getSpread(const Ref &ref, bool isPacked) const {
  const Extent &stride = ref.layout.strides[tiling.laneAxis];
  return {ref.layout.strides[tiling.rowAxis] != 0, stride != 0,
          isPacked || stride == 0 || stride == 1 ||
              ref.buffer->kind == Buffer::Kind::Iota};
}

TileCost::TileCost(const Kernel &kernel, const Tiling &tiling,
                   const Guess &guess, const Target &target)
    : tiling(tiling), target(target), epilogue(kernel) {
  const int64_t lanes = tiling.lanesAlongDepth ? target.lanes : 1;
  for (const TiledGroup &terms : tiling.groups) {
    Group &group = groups.emplace_back(Group{getSpread(terms.lhs), {}});
    const int64_t last = terms.likelyDepth;
    group.terms = last / lanes + last % lanes;
    group.outerTerms = guess(product(ArrayRef(terms.depth).drop_back()));
    for (const TermGroup::Member &member : terms.members) {
      if (!member.rhs)
        continue;
      group.weights.push_back(getSpread(
          member.rhs, isPackable(member.rhs, kernel.shape, terms.depth)));
      group.weightBytes = member.rhs.buffer->getElementBytes();
      group.isWidened = member.rhs.buffer->element != terms.lhs.buffer->element;
    }
    group.splits = !target.isMicrocontroller && !tiling.lanesAlongDepth &&
                   !group.lhs.alongLanes &&
                   !(terms.dot && terms.dot->scalarSums) &&
                   group.weights.size() == terms.members.size() &&
                   llvm::all_of(group.weights, [](const Spread &weights) {
                     return weights.alongLanes && !weights.alongRows;
                   });
    group.byLane = target.multipliesByLane && group.splits && !terms.dot;
    group.canReuseWeights = group.splits && terms.members[0].headStart &&
                            tiling.laneAxis + 1 == kernel.shape.size();
  }

  for (const Kernel::Sum &sum : kernel.sums)
    if (sum.init)
      loads.push_back(getSpread(sum.init));
  for (const Kernel::Transfer &input : kernel.inputs)
    loads.push_back(getSpread(input.ref));
  for (const Kernel::Transfer &output : kernel.outputs)
    stores.push_back(getSpread(output.ref));
}

/// The sums stay in registers, and so does the smaller of the two sets of
/// factors, while the other streams through one more.
bool TileCost::fits(size_t index, const TileSize &tile,
                    const Sweep &sweep) const {
  const Group &group = groups[index];
  const TiledGroup &terms = tiling.groups[index];
  const int64_t steps = sweep.reusesWeights ? 2 : terms.countBytes();
  const double sums = steps * tile.rows * sweep.columns;
  if (tile.rows * tile.vectors * steps == 1 && !group.splits)
    return true;
  if (terms.dot && terms.dot->scalarSums)
    return sums * target.lanes <= terms.dot->scalarSums &&
           (!terms.dot->hasOwnLoop || tile.rows == 1);

  double right = group.splits ? sweep.columns : 0;
  for (const Spread &weights : group.weights)
    right += group.splits ? 0 : weights.count(tile);
  const double left = steps * group.lhs.count(tile);
  const double kept = group.byLane ? left : std::min(left, right);
  // A microcontroller multiplies by general registers, or has many for floats.
  if (target.isMicrocontroller)
    return target.hasFloatUnit && sums <= 8 &&
           sums + (kept > 1 ? right : 1) < target.registers;
  // An engine issues all loads of a loop's body before any arithmetic.
  if (target.isRecompiled)
    return sums + left + right <= target.registers;
  const unsigned temporaries =
      terms.dot ? terms.dot->temporaries : !target.fusesMultiplyAdd;
  return sums + (kept < sums ? kept : 1) + 1 + temporaries <=
             target.registers &&
         sums <= 1.5 * std::max(target.chains, target.registers / 2);
}

/// One pass of some columns over the whole depth, for so many steps at once.
double TileCost::pricePass(size_t index, const TileSize &tile,
                           const Sweep &sweep, unsigned steps) const {
  const Group &group = groups[index];
  const TiledGroup &terms = tiling.groups[index];
  const bool inPairs = group.splits && !terms.dot && tile.vectors == 1 &&
                       sweep.columns % 2 == 0 &&
                       fillsHalfAVector(tile.width, target);
  const unsigned columns = sweep.columns / (inPairs ? 2 : 1);
  const double share =
      static_cast<double>(columns) / (terms.members.size() * tile.vectors);
  const unsigned sums = steps * tile.rows * columns;

  double issued =
             steps * group.lhs.price(tile) / (group.byLane ? target.lanes : 1),
         vectors = 0, elements = 0;
  for (const Spread &weights : group.weights) {
    issued += share * weights.price(tile);
    vectors += share * weights.count(tile);
    elements +=
        share * weights.count(tile) * (weights.alongLanes ? tile.width : 1);
  }
  double slots = terms.dot ? terms.dot->slots : 1;
  if (terms.dot && terms.dot->takesRowPairs)
    slots += kUnpairedRowCost * (group.splits ? tile.rows % 2 : tile.rows) /
             tile.rows;
  const double arithmetic = slots * sums + (group.isWidened ? vectors : 0);
  const int64_t lanes = tiling.lanesAlongDepth ? target.lanes : 1;
  const double stream =
      tile.distance * elements * lanes * group.weightBytes / 32;
  const unsigned parts =
      terms.countPartialSums(sums, lanes, sweep.reusesWeights, target);
  const double latency =
      slots > 1 ? 0 : static_cast<double>(target.chains) / parts;

  const bool splitsLanes =
      terms.dot && terms.dot->scalarSums && !target.plansAsFirstRelease;
  // What does not bound a loop still gets in its way.
  const double each =
      target.isMicrocontroller
          ? (arithmetic + issued) * (splitsLanes ? tile.width : 1)
          : std::max({arithmetic, issued, latency, stream}) + issued / 8 +
                stream / 4;
  return group.outerTerms * group.terms * each + (parts - 1) * sums +
         (tiling.lanesAlongDepth ? kLaneSumCost * sums : 0);
}

double TileCost::priceSweep(size_t index, const TileSize &tile,
                            const Sweep &sweep) const {
  const int64_t columns = tiling.groups[index].members.size() * tile.vectors;
  double cost = 0;
  for (int64_t done = 0; done < columns; done += sweep.columns) {
    const Sweep pass{
        static_cast<unsigned>(std::min<int64_t>(sweep.columns, columns - done)),
        sweep.reusesWeights};
    // Sums that wait for their turn, or for the next step, go through memory.
    const double parking = kTileCost + 2.0 * tile.rows * pass.columns;
    cost += done ? parking : 0;
    if (!sweep.reusesWeights) {
      cost += pricePass(index, tile, pass, tiling.groups[index].countBytes());
      continue;
    }
    const double once =
        std::min(1.0, 1.0 * tile.vectors * tile.width / groups[index].terms);
    cost += once * pricePass(index, tile, pass, 1) +
            (1 - once) / 2 * pricePass(index, tile, pass, 2) + parking;
  }
  return cost;
}

static bool fitsBlocks(const TiledGroup &group, const SparseBlocks &blocks,
                       const TileSize &tile, const Target &target) {
  const int64_t sums = tile.rows * blocks.countPieces();
  if (group.dot && group.dot->scalarSums)
    return sums <= group.dot->scalarSums &&
           (!group.dot->hasOwnLoop || tile.rows == 1);
  if (target.isMicrocontroller)
    return sums <=
           (target.hasFloatUnit ? std::min(8U, target.registers / 2) : 1);
  const int64_t operands = tile.rows * (blocks.picks() ? 3 : 1);
  return sums + tile.rows * tile.vectors + operands + 3 <= target.registers;
}

double priceBlocks(const TiledGroup &group, const SparseBlocks &blocks,
                   const TileSize &tile, const Target &target) {
  if (!fitsBlocks(group, blocks, tile, target))
    return INFINITY;
  const Buffer &weights = *group.members[0].rhs.buffer;
  const double steps = blocks.countSteps();
  const double vectors = steps * blocks.countPieces();
  const double operands = steps * tile.rows;
  double slots = group.dot ? group.dot->slots : 1;
  if (group.dot && group.dot->takesRowPairs)
    slots += kUnpairedRowCost;
  const double arithmetic =
      (slots * tile.rows + (weights.element != group.lhs.buffer->element)) *
          vectors +
      (blocks.picks() ? operands : 0);
  const double issued =
      vectors + (blocks.picks() ? steps : operands + blocks.together);
  const double stream =
      tile.distance * vectors * blocks.width * weights.getElementBytes() / 32;
  const double latency =
      slots > 1 ? 0
                : target.chains / kOverlappingLists * steps /
                      group.countBlockSums(blocks, tile.rows, target);
  // A dense loop has as many instructions for itself, but far more terms.
  double turn = std::max({arithmetic, issued, latency, stream}) + issued / 8 +
                stream / 4 + kTurnCost / 4;
  if (target.isMicrocontroller)
    turn = arithmetic + issued + kTurnCost +
           (group.dot && group.dot->hasOwnLoop ? vectors / blocks.span * 4 : 0);
  const double sums = tile.rows * blocks.countPieces();
  return llvm::divideCeil(tile.vectors * tile.width, blocks.height) *
         group.countBytes() *
         (blocks.turns * turn + blocks.ranges * kListCost +
          sums *
              (group.countBlockSums(blocks, tile.rows, target) + blocks.fold));
}

TileCost::Choice TileCost::chooseSweep(size_t index,
                                       const TileSize &tile) const {
  const Group &group = groups[index];
  const TiledGroup &terms = tiling.groups[index];
  if (terms.blocks)
    return {{static_cast<unsigned>(tile.vectors)},
            terms.members.size() *
                priceBlocks(terms, *terms.blocks, tile, target)};
  const unsigned columns = terms.members.size() * tile.vectors;
  Choice best{{columns}, std::numeric_limits<double>::infinity()};
  for (bool reusesWeights : {false, true}) {
    if (reusesWeights && !group.canReuseWeights)
      break;
    for (unsigned passes = 1; passes <= (group.splits ? columns : 1);
         ++passes) {
      const Sweep sweep{llvm::divideCeil(columns, passes), reusesWeights};
      if (!fits(index, tile, sweep))
        continue;
      if (const double cost = priceSweep(index, tile, sweep); cost < best.cost)
        best = {sweep, cost};
      break;
    }
  }
  return best;
}

double TileCost::price(const TileSize &tile) const {
  if (tile.rows == 0 || tile.vectors == 0)
    return 0;
  const int64_t epilogues = tile.rows * tile.vectors;
  double cost = kTileCost + epilogue.slots * epilogues +
                kFunctionStall * epilogue.functions *
                    (epilogues < kMostEpilogues ? 2.0 : 1.0);
  for (size_t index = 0; index < groups.size(); ++index)
    cost += chooseSweep(index, tile).cost;
  for (const Spread &spread : loads)
    cost += spread.price(tile);
  for (const Spread &spread : stores)
    cost += 1.5 * spread.price(tile);
  return cost;
}

} // namespace rnnc
