// The search for a kernel's axes, tile and loop order.

#include "codegen/schedule/Schedule.h"

#include "codegen/schedule/TileCost.h"

namespace rnnc {

constexpr int64_t kMostRows = 6;
/// Each vector of a tile has its own copy of the epilogue, so a long one limits
/// their number.
constexpr int64_t kMostLongEpilogues = 12, kMostShortEpilogues = 24;

/// `TileSize::distance` from the second cache, and from beyond it.
constexpr double kSecondCacheDistance = 2, kFarDistance = 2.7;

/// Sharing a panel among more tiles would leave some of it to tiles that a
/// shorter call does not have.
constexpr int64_t kMostPrefetchers = 4;

/// How many calls with one row are expected for each one with several, where
/// only the call knows.
constexpr double kLoneRowWeight = 6;

namespace {
class ScheduleSearch {
public:
  ScheduleSearch(const Kernel &kernel, const Target &target)
      : kernel(kernel), target(target) {
    schedule.groups = groupTerms(kernel, target);
    for (const TermGroup &group : schedule.groups)
      for (const TermGroup::Member &member : group.members)
        if (member.rhs)
          weightBytes += countBytes(member.rhs, group);
  }
  Schedule choose();

private:
  int64_t getWidth() const {
    return schedule.lanesAlongDepth ? 1 : target.lanes;
  }
  double getDistance(double bytes) const;
  double getPanelDistance() const;
  double priceRows(const TileCost &cost, int64_t rows, double distance) const;
  double priceCall(const TileCost &cost, int64_t rows) const;
  double price(const TileCost &cost) const;
  bool isWorthTrying(const TileCost &cost) const;
  void chooseSweeps(const TileCost &cost);
  void tryTiles();
  bool canSumAcrossLanes() const;
  int64_t countBytes(const Ref &ref, const TermGroup &group) const;
  int64_t countPlaneBytes(bool weights) const;
  void chooseLoopOrder();

  const Kernel &kernel;
  const Target &target;
  Schedule schedule, best;
  double lowest = std::numeric_limits<double>::infinity();
  /// For the axes being tried.
  int64_t across = 0, down = 0, planeBytes = 0;
  /// Of all right-hand factors.
  int64_t weightBytes = 0;
};
} // namespace

int64_t ScheduleSearch::countBytes(const Ref &ref,
                                   const TermGroup &group) const {
  Extent elements = product(group.depth);
  for (auto [extent, stride] : llvm::zip(kernel.shape, ref.layout.strides))
    elements *= stride == 0 ? 1 : extent;
  return guessExtent(elements) * ref.buffer->getElementBytes();
}

/// The bytes of all weights, which vary across the lanes but not the rows; or
/// of the other factors, for one row.
int64_t ScheduleSearch::countPlaneBytes(bool weights) const {
  int64_t bytes = 0;
  auto add = [&](const Ref &ref, const TermGroup &group) {
    if (!ref)
      return;
    const Shape &strides = ref.layout.strides;
    if (weights != (strides[schedule.rowAxis] == 0) ||
        weights != (strides[schedule.laneAxis] != 0))
      return;
    bytes += guessExtent(product(group.depth)) * ref.buffer->getElementBytes() *
             (weights ? guessExtent(kernel.shape[schedule.laneAxis]) : 1);
  };
  for (const TermGroup &group : schedule.groups) {
    add(group.lhs, group);
    for (const TermGroup::Member &member : group.members)
      add(member.rhs, group);
  }
  return bytes;
}

/// How far away an array of this size is, when it is read over and over.
double ScheduleSearch::getDistance(double bytes) const {
  if (target.isMicrocontroller || bytes <= 0.75 * target.l1Bytes)
    return 0;
  return bytes <= 0.75 * target.l2Bytes ? kSecondCacheDistance : kFarDistance;
}

/// The first tile of rows fetches a panel, and the others find it nearer.
double ScheduleSearch::getPanelDistance() const {
  if (!planeBytes)
    return getDistance(weightBytes);
  return getDistance(1.0 * planeBytes *
                     std::min(across, getWidth() * schedule.vectors) / across);
}

/// One tile of rows, across all panels, with the tails that the emitter makes.
double ScheduleSearch::priceRows(const TileCost &cost, int64_t rows,
                                 double distance) const {
  const int64_t width = getWidth(), panel = width * schedule.vectors;
  const int64_t rest = across % panel;
  auto priceTile = [&](int64_t vectors, int64_t lanes) {
    return cost.price({rows, vectors, lanes, distance});
  };
  double total = priceTile(schedule.vectors, width);
  if (std::isinf(total))
    return total;
  total *= llvm::divideFloorSigned(across, panel);
  if (kernel.shape[schedule.laneAxis].isStatic())
    return total + priceTile(llvm::divideCeilSigned(rest, width),
                             std::min(rest, width));
  return total + llvm::divideFloorSigned(rest, width) * priceTile(1, width) +
         rest % width * priceTile(1, 1);
}

double ScheduleSearch::priceCall(const TileCost &cost, int64_t rows) const {
  double total = 0;
  for (int64_t height : schedule.getHeights(kernel.shape[schedule.rowAxis])) {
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

double ScheduleSearch::price(const TileCost &cost) const {
  double total = priceCall(cost, down);
  const Extent &rows = kernel.shape[schedule.rowAxis];
  if (kernel.parity != 0 && !rows.isStatic())
    total = (total + kLoneRowWeight * priceCall(cost, 1)) /
            (1 + kLoneRowWeight / down);
  for (auto [axis, extent] : llvm::enumerate(kernel.shape))
    if (axis != schedule.laneAxis && axis != schedule.rowAxis)
      total *= guessExtent(extent);
  return total;
}

bool ScheduleSearch::isWorthTrying(const TileCost &cost) const {
  const int64_t positions = schedule.rows * schedule.vectors;
  if (positions == 1)
    return true;
  if (schedule.groups.empty())
    return target.hasFloatUnit && schedule.rows == 1 &&
           positions <= (cost.hasFunctions() ? 2 : 4);
  // A tile need be no wider than a single row can use at once.
  return positions <=
             (cost.hasFunctions() ? kMostLongEpilogues : kMostShortEpilogues) &&
         llvm::all_of(llvm::seq(schedule.groups.size()), [&](size_t index) {
           return schedule.vectors == 1 ||
                  cost.chooseSweep(index, {1, schedule.vectors, getWidth()})
                          .sweep.columns ==
                      schedule.groups[index].members.size() * schedule.vectors;
         });
}

void ScheduleSearch::chooseSweeps(const TileCost &cost) {
  for (auto [index, group] : llvm::enumerate(best.groups)) {
    for (int64_t rows = 1; rows <= schedule.rows; ++rows) {
      const bool isAlone = rows * 2 > down || rows == 1;
      const double distance =
          isAlone ? getDistance(weightBytes) : getPanelDistance();
      group.sweeps.push_back(cost.chooseSweep(index, {rows, schedule.vectors,
                                                      getWidth(), distance})
                                 .sweep);
    }
  }
}

void ScheduleSearch::tryTiles() {
  const TileCost cost(kernel, schedule, target);
  across = guessExtent(kernel.shape[schedule.laneAxis]);
  down = guessExtent(kernel.shape[schedule.rowAxis]);
  planeBytes = countPlaneBytes(true);
  const int64_t vectors =
      schedule.lanesAlongDepth ? 1 : llvm::divideCeil(across, target.lanes);
  for (schedule.rows = 1; schedule.rows <= std::min(kMostRows, down);
       ++schedule.rows) {
    for (schedule.vectors = 1;
         schedule.vectors <= vectors && isWorthTrying(cost);
         ++schedule.vectors) {
      const double total = price(cost);
      if (std::isinf(total))
        break;
      // A larger tile is more code, so it has to gain something.
      if (total < lowest * 0.99) {
        lowest = total;
        best = schedule;
        chooseSweeps(cost);
      }
    }
  }
}

bool ScheduleSearch::canSumAcrossLanes() const {
  return target.lanes > 1 && !schedule.groups.empty() &&
         llvm::all_of(schedule.groups, [&](const TermGroup &group) {
           return group.lhs.layout.strides.back() == 1 && !group.scale &&
                  llvm::all_of(group.members, [&](const auto &member) {
                    return !member.rhs ||
                           isPackable(member.rhs, kernel.shape, group.depth) ||
                           member.rhs.layout.strides.back() == 1;
                  });
         });
}

void ScheduleSearch::chooseLoopOrder() {
  for (const TermGroup &group : schedule.groups)
    for (const Sweep &sweep : group.sweeps)
      schedule.alternates |= sweep.looksAhead;
  if (getDistance(countPlaneBytes(true)) == 0)
    return;
  // Each further chunk of rows fetches all weights again, so chunks are even,
  // and a few rows too many get none of their own.
  const int64_t rows = guessExtent(kernel.shape[schedule.rowAxis]);
  const int64_t tiles = llvm::divideCeil(rows, schedule.rows);
  int64_t chunk = std::max<int64_t>(
      1, target.l2Bytes / 2 /
             std::max<int64_t>(countPlaneBytes(false) * schedule.rows, 1));
  if (kernel.shape[schedule.rowAxis].isStatic() || tiles > chunk)
    chunk = llvm::divideCeil(tiles, llvm::divideCeil(tiles, chunk + chunk / 4));
  schedule.rowsPerPanel = chunk * schedule.rows;
  if (getDistance(countPlaneBytes(true)) == kFarDistance && tiles > 1 &&
      !target.isRecompiled)
    schedule.prefetchers = std::min({chunk, tiles, kMostPrefetchers});
  schedule.alternates = kernel.parity != 0;
}

Schedule ScheduleSearch::choose() {
  const unsigned rank = kernel.shape.size();
  for (bool alongDepth : {false, true}) {
    schedule.lanesAlongDepth = alongDepth;
    if (alongDepth && !canSumAcrossLanes())
      continue;
    for (schedule.laneAxis = rank; schedule.laneAxis-- > 0;)
      for (schedule.rowAxis = rank; schedule.rowAxis-- > 0;)
        if (schedule.rowAxis != schedule.laneAxis)
          tryTiles();
  }
  schedule = best;
  chooseLoopOrder();
  return schedule;
}

Schedule chooseSchedule(const Kernel &kernel, const Target &target) {
  return ScheduleSearch(kernel, target).choose();
}

} // namespace rnnc
