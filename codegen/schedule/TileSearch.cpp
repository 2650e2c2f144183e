// The search for a kernel's axes, tile and loop order. It tries every axis in
// the vector lanes, every other one as the rows, and every tile that fits the
// registers. The units usually end up in the lanes. A tiny cell with a large
// batch gets the batch there, and a narrow product its depth.

#include "codegen/schedule/TileCost.h"

namespace rnnc {

constexpr int64_t kMostRows = 6, kMostRowsIn32Registers = 8;
/// A lone row of dot products waits for its weights. With no more sums than
/// this, each epilogue runs while the next panel is on its way.
constexpr int64_t kMostStreamedSums = 64;
/// Each vector of a tile has its own copy of the epilogue, so a long one limits
/// their number.
constexpr int64_t kMostLongEpilogues = 12, kMostShortEpilogues = 24;
/// A quantised cell rounds after every operation, so its epilogue is about a
/// kilobyte of code. A microcontroller gets one copy of an epilogue this long.
constexpr double kLongestCopiedEpilogue = 110;

/// `TileSize::distance` from the second cache, and from beyond it.
constexpr double kSecondCacheDistance = 2, kFarDistance = 2.7;
/// A core with vectors of 64 bytes reads its second cache faster, or else takes
/// longer over their arithmetic.
constexpr double kWideSecondCacheDistance = 1.3;

/// Sharing a panel among more tiles would leave some of it to tiles that a
/// shorter call does not have.
constexpr int64_t kMostPrefetchers = 4;

/// How many calls with one row are expected for each one with several, where
/// only the call knows.
constexpr double kLoneRowWeight = 6;

/// Blocks must save this much, since the branches of their loops are harder to
/// predict.
constexpr double kLeastBlockGain = 0.85;
/// Each vector has loops of its own. Two are enough to overlap their epilogues.
constexpr int64_t kMostSparseVectors = 2;

namespace {
class TileSearch {
public:
  TileSearch(const Kernel &kernel, const KernelPlace &place, const Guess &guess,
             const Target &target)
      : kernel(kernel), place(place), guess(guess), target(target) {
    tiling.lanes = target.lanes;
    if (const Scan *cellOf = place.cellOf) {
      tiling.parity = cellOf->parity;
      tiling.stepsDone = cellOf->stepsDone;
    }
    for (TermGroup &terms : groupTerms(kernel, target))
      tiling.groups.emplace_back(std::move(terms), guess, target);
    weightBytes = countWeightBytes();
  }
  Tiling choose();

private:
  int64_t getWidth() const { return tiling.lanesAlongDepth ? 1 : target.lanes; }
  double getDistance(double bytes) const;
  double getPanelDistance() const;
  double priceRows(const TileCost &cost, int64_t rows, double distance) const;
  double priceCall(const TileCost &cost, int64_t rows) const;
  double price(const TileCost &cost) const;
  bool isWorthTrying(const TileCost &cost) const;
  void chooseSweeps(const TileCost &cost);
  void tryTiles();
  std::optional<SparseBlocks> chooseBlocks(const TiledGroup &group) const;
  void tryBlocks();
  int64_t countWeightBytes() const;
  bool canSumAcrossLanes() const;
  int64_t countPlaneBytes(bool weights) const;
  void chooseLoopOrder();

  const Kernel &kernel;
  const KernelPlace &place;
  const Guess &guess;
  const Target &target;
  Tiling tiling, best;
  /// For the axes being tried.
  int64_t across = 0, down = 0, planeBytes = 0;
  /// Of all right-hand factors.
  int64_t weightBytes = 0;
};
} // namespace

static int64_t countStored(const TiledGroup &group, int64_t bytes) {
  return group.blocks ? std::llround(bytes * group.blocks->share) : bytes;
}

int64_t TileSearch::countWeightBytes() const {
  int64_t bytes = 0;
  for (const TiledGroup &group : tiling.groups)
    for (const TermGroup::Member &member : group.members)
      if (member.rhs)
        bytes += countStored(
            group, guess(product(group.depth) *
                         product(getOwnShape(kernel.shape, member.rhs))) *
                       member.rhs.buffer->getElementBytes());
  // A lone row reads each weight once, after those of all the other layers.
  const bool isAlone =
      llvm::all_of(tiling.groups, [&](const TiledGroup &group) {
        return product(getOwnShape(kernel.shape, group.lhs)) == 1;
      });
  return isAlone ? std::max(bytes, place.callBytes) : bytes;
}

/// The bytes of all weights, which vary across the lanes but not the rows; or
/// of the other factors, for one row.
int64_t TileSearch::countPlaneBytes(bool weights) const {
  int64_t bytes = 0;
  auto add = [&](const Ref &ref, const TiledGroup &group) {
    if (!ref)
      return;
    const Shape &strides = ref.layout.strides;
    if (weights != (strides[tiling.rowAxis] == 0) ||
        weights != (strides[tiling.laneAxis] != 0))
      return;
    const int64_t row =
        guess(product(group.depth)) * ref.buffer->getElementBytes();
    bytes +=
        weights ? countStored(group, row * guess(kernel.shape[tiling.laneAxis]))
                : row;
  };
  for (const TiledGroup &group : tiling.groups) {
    add(group.lhs, group);
    for (const TermGroup::Member &member : group.members)
      add(member.rhs, group);
  }
  return bytes;
}

/// How far away an array of this size is, when it is read over and over.
double TileSearch::getDistance(double bytes) const {
  if (target.isMicrocontroller || bytes <= 0.75 * target.l1Bytes)
    return 0;
  if (bytes > 0.75 * target.l2Bytes)
    return kFarDistance;
  return target.lanes == 16 && !target.plansAsFirstRelease
             ? kWideSecondCacheDistance
             : kSecondCacheDistance;
}

/// The first tile of rows fetches a panel, and the others find it nearer.
double TileSearch::getPanelDistance() const {
  if (!planeBytes)
    return getDistance(weightBytes);
  // Where the weights change along the rows, each tile of rows fetches its own,
  // and it is the panels that share them.
  for (const TiledGroup &group : tiling.groups)
    if (const Ref &weights = group.members[0].rhs;
        weights && weights.layout.strides[tiling.rowAxis] != 0 &&
        weights.layout.strides[tiling.laneAxis] == 0 &&
        !target.plansAsFirstRelease)
      return getDistance(weightBytes) /
             llvm::divideCeil(across, getWidth() * tiling.vectors);
  return getDistance(1.0 * planeBytes *
                     std::min(across, getWidth() * tiling.vectors) / across);
}

/// One tile of rows, across all panels, with the tails that the emitter makes.
double TileSearch::priceRows(const TileCost &cost, int64_t rows,
                             double distance) const {
  const int64_t width = getWidth(), panel = width * tiling.vectors;
  const int64_t rest = across % panel;
  auto priceTile = [&](int64_t vectors, int64_t lanes) {
    return cost.price({rows, vectors, lanes, distance});
  };
  double total = priceTile(tiling.vectors, width);
  if (std::isinf(total))
    return total;
  total *= llvm::divideFloorSigned(across, panel);
  if (kernel.shape[tiling.laneAxis].isStatic())
    return total + priceTile(llvm::divideCeilSigned(rest, width),
                             std::min(rest, width));
  return total + llvm::divideFloorSigned(rest, width) * priceTile(1, width) +
         rest % width * priceTile(1, 1);
}

double TileSearch::priceCall(const TileCost &cost, int64_t rows) const {
  double total = 0;
  for (int64_t height : tiling.getHeights(kernel.shape[tiling.rowAxis])) {
    int64_t tiles = rows / height;
    rows %= height;
    if (tiles && total == 0) {
      total = priceRows(cost, height, getDistance(weightBytes));
      --tiles;
    }
    if (tiles)
      total += tiles * priceRows(cost, height, getPanelDistance());
  }
  return total;
}

double TileSearch::price(const TileCost &cost) const {
  double total = priceCall(cost, down);
  const Extent &rows = kernel.shape[tiling.rowAxis];
  if (tiling.parity != 0 && !rows.isStatic())
    total = (total + kLoneRowWeight * priceCall(cost, 1)) /
            (1 + kLoneRowWeight / down);
  for (auto [axis, extent] : llvm::enumerate(kernel.shape))
    if (axis != tiling.laneAxis && axis != tiling.rowAxis)
      total *= guess(extent);
  return total;
}

bool TileSearch::isWorthTrying(const TileCost &cost) const {
  const int64_t positions = tiling.rows * tiling.vectors;
  if (positions == 1)
    return true;
  if (target.isMicrocontroller && !target.plansAsFirstRelease &&
      EpilogueCost(kernel).slots > kLongestCopiedEpilogue)
    return false;
  if (tiling.groups.empty())
    return target.hasFloatUnit && tiling.rows == 1 &&
           positions <= (cost.hasFunctions() ? 2 : 4);
  auto isTooWide = [&](const TiledGroup &group) {
    const auto members = static_cast<int64_t>(group.members.size());
    return group.dot &&
           members * tiling.vectors * getWidth() > kMostStreamedSums;
  };
  if (down == 1 && getDistance(weightBytes) > 0 &&
      !target.plansAsFirstRelease && llvm::any_of(tiling.groups, isTooWide))
    return false;
  // A tile need be no wider than a single row can use at once, and the highest
  // ones gain nothing if they take passes.
  const int64_t rows = tiling.rows > kMostRows ? tiling.rows : 1;
  return positions <=
             (cost.hasFunctions() ? kMostLongEpilogues : kMostShortEpilogues) &&
         llvm::all_of(llvm::seq(tiling.groups.size()), [&](size_t index) {
           return tiling.vectors * rows == 1 ||
                  cost.chooseSweep(index, {rows, tiling.vectors, getWidth()})
                          .sweep.columns ==
                      tiling.groups[index].members.size() * tiling.vectors;
         });
}

void TileSearch::chooseSweeps(const TileCost &cost) {
  for (auto [index, group] : llvm::enumerate(best.groups)) {
    for (int64_t rows = 1; rows <= tiling.rows; ++rows) {
      const bool isAlone = rows * 2 > down || rows == 1;
      const double distance =
          isAlone ? getDistance(weightBytes) : getPanelDistance();
      group.sweeps.push_back(
          cost.chooseSweep(index, {rows, tiling.vectors, getWidth(), distance})
              .sweep);
    }
  }
}

void TileSearch::tryTiles() {
  const TileCost cost(kernel, tiling, guess, target);
  across = guess(kernel.shape[tiling.laneAxis]);
  down = guess(kernel.shape[tiling.rowAxis]);
  planeBytes = countPlaneBytes(true);
  // The tiles of a kernel that is written out overlap, so its remainder loses
  // nothing by a narrower tile of its own.
  const int64_t vectors = tiling.lanesAlongDepth ? 1
                          : kernel.isWrittenOut
                              ? std::max<int64_t>(across / target.lanes, 1)
                              : llvm::divideCeil(across, target.lanes);
  const int64_t mostRows =
      target.registers >= 32 && target.lanes > 1 && !target.plansAsFirstRelease
          ? kMostRowsIn32Registers
          : kMostRows;
  // A panel of blocks is a multiple of the highest of them.
  int64_t given = 0;
  for (const TiledGroup &group : tiling.groups)
    if (group.blocks)
      given = std::max(
          given, llvm::divideCeilSigned(group.blocks->height, getWidth()));
  const int64_t most =
      target.isMicrocontroller
          ? given
          : std::max(given, std::min(vectors, kMostSparseVectors));
  for (tiling.rows = 1; tiling.rows <= std::min(mostRows, down);
       ++tiling.rows) {
    for (tiling.vectors = std::max<int64_t>(given, 1);
         given ? tiling.vectors <= most
               : tiling.vectors <= vectors && isWorthTrying(cost);
         tiling.vectors += std::max<int64_t>(given, 1)) {
      const double total = price(cost);
      if (std::isinf(total))
        break;
      // A larger tile is more code, so it has to gain something.
      if (total < best.slots * 0.99) {
        best = tiling;
        best.slots = total;
        chooseSweeps(cost);
      }
    }
  }
}

/// The blocks that cost least for each unit, in a tile of a likely height.
std::optional<SparseBlocks>
TileSearch::chooseBlocks(const TiledGroup &group) const {
  std::optional<SparseBlocks> cheapest;
  double least = INFINITY;
  for (const SparseBlocks &blocks : findBlocks(kernel, group, target)) {
    const int64_t units = kernel.shape[blocks.unitAxis].getStatic();
    const int64_t rows =
        std::min<int64_t>(guess(product(getOwnShape(kernel.shape, group.lhs))),
                          target.isMicrocontroller ? 1 : 3);
    const int64_t vectors = llvm::divideCeilSigned(blocks.height, getWidth());
    const double distance =
        rows == 1 ? getDistance(weightBytes * blocks.share) : 0;
    const double cost =
        priceBlocks(group, blocks, {rows, vectors, getWidth(), distance},
                    target) *
        llvm::divideCeilSigned(units, vectors * getWidth());
    if (cost < least) {
      least = cost;
      cheapest = blocks;
    }
  }
  return cheapest;
}

/// First the groups with many zeros get blocks. Where the others' sums then
/// outgrow the registers, they get blocks too, and keep them all.
void TileSearch::tryBlocks() {
  tiling.lanesAlongDepth = false;
  const double dense = best.slots;
  best.slots *= kLeastBlockGain;
  std::optional<unsigned> unitAxis;
  for (const bool needsZeros : {true, false}) {
    for (TiledGroup &group : tiling.groups) {
      if (group.blocks || (needsZeros && !hasManyZeros(kernel, group)))
        continue;
      group.blocks = chooseBlocks(group);
      if (group.blocks &&
          *(unitAxis = unitAxis.value_or(group.blocks->unitAxis)) !=
              group.blocks->unitAxis)
        group.blocks.reset();
    }
    if (!unitAxis)
      break;
    weightBytes = countWeightBytes();
    tiling.laneAxis = *unitAxis;
    for (tiling.rowAxis = kernel.shape.size(); tiling.rowAxis-- > 0;)
      if (tiling.rowAxis != tiling.laneAxis)
        tryTiles();
    if (!target.isMicrocontroller)
      break;
  }
  if (llvm::none_of(best.groups, [](auto &group) { return group.blocks; }))
    best.slots = dense;
}

bool TileSearch::canSumAcrossLanes() const {
  return target.lanes > 1 && !tiling.groups.empty() &&
         llvm::all_of(tiling.groups, [&](const TiledGroup &group) {
           return group.lhs.layout.strides.back() == 1 && !group.dot &&
                  llvm::all_of(group.members, [&](const auto &member) {
                    return !member.rhs ||
                           isPackable(member.rhs, kernel.shape, group.depth) ||
                           member.rhs.layout.strides.back() == 1;
                  });
         });
}

void TileSearch::chooseLoopOrder() {
  for (const TiledGroup &group : tiling.groups)
    for (const Sweep &sweep : group.sweeps)
      tiling.alternates |= sweep.reusesWeights;
  if (getDistance(countPlaneBytes(true)) == 0)
    return;
  // Each further chunk of rows fetches all weights again, so chunks are even,
  // and a few rows too many get none of their own.
  const int64_t rows = guess(kernel.shape[tiling.rowAxis]);
  const int64_t tiles = llvm::divideCeil(rows, tiling.rows);
  int64_t chunk = std::max<int64_t>(
      1, target.l2Bytes / 2 /
             std::max<int64_t>(countPlaneBytes(false) * tiling.rows, 1));
  if (kernel.shape[tiling.rowAxis].isStatic() || tiles > chunk)
    chunk = llvm::divideCeil(tiles, llvm::divideCeil(tiles, chunk + chunk / 4));
  tiling.rowsPerPanel = chunk * tiling.rows;
  if (getDistance(countPlaneBytes(true)) == kFarDistance && tiles > 1 &&
      !target.isRecompiled)
    tiling.prefetchers = std::min({chunk, tiles, kMostPrefetchers});
  tiling.alternates = tiling.parity != 0;
}

Tiling TileSearch::choose() {
  const unsigned rank = kernel.shape.size();
  for (bool alongDepth : {false, true}) {
    tiling.lanesAlongDepth = alongDepth;
    if (alongDepth && !canSumAcrossLanes())
      continue;
    for (tiling.laneAxis = rank; tiling.laneAxis-- > 0;)
      for (tiling.rowAxis = rank; tiling.rowAxis-- > 0;)
        if (tiling.rowAxis != tiling.laneAxis)
          tryTiles();
  }
  if (place.hasRealWeights && !kernel.isWrittenOut)
    tryBlocks();
  tiling = best;
  chooseLoopOrder();
  // LLVM removes the room again if no tile uses it.
  const int64_t sums = tiling.rows * tiling.vectors * kernel.sums.size();
  if (!target.isMicrocontroller && sums > target.registers / 4)
    tiling.parkedSums = sums;
  return tiling;
}

Tiling chooseTiles(const Kernel &kernel, const KernelPlace &place,
                   const Guess &guess, const Target &target) {
  return TileSearch(kernel, place, guess, target).choose();
}

} // namespace rnnc
