// The cost model. It counts issue slots, of which a core is taken to have two a
// cycle for arithmetic and two for loads; only the ranking matters.

#include "codegen/schedule/Schedule.h"

#include "codegen/schedule/DotShape.h"

namespace rnnc {

/// What a run-time extent is taken to be. It is small and fills no vector
/// evenly, because a batch is so often 1.
constexpr int64_t kTypicalExtent = 12;

/// Slots for an operation that expands to a polynomial.
constexpr double kFunctionCost = 13;
/// Slots to enter and leave a tile, and to add up the lanes of a vector.
constexpr double kTileCost = 6, kLaneSumCost = 10;
/// Cycles of latency that an epilogue leaves unfilled, for each function on it.
constexpr double kFunctionStall = 8;
constexpr unsigned kMostRows = 6, kMostEpilogues = 4;

static int64_t guess(const Extent &extent) {
  if (extent.isStatic())
    return extent.getStatic();
  const Extent typical =
      extent.substitute([](StringRef) { return Extent(kTypicalExtent); });
  return std::max(typical.staticOr(0), kTypicalExtent);
}

bool isPackable(const Ref &ref, ArrayRef<Extent> shape,
                ArrayRef<Extent> depth) {
  if (!ref || ref.buffer->kind != Buffer::Kind::Constant ||
      !ref.layout.offset.isStatic() || !tryStatic(depth))
    return false;
  Extent elements = product(depth);
  for (auto [extent, stride] : llvm::zip(shape, ref.layout.strides))
    elements *= stride == 0 ? 1 : extent;
  // Packing would spell out a broadcast, or the overlaps of sliding windows.
  return tryStatic(ref.layout.strides) && elements.isStatic() &&
         elements.getStatic() * ref.buffer->getElementBytes() <=
             static_cast<int64_t>(ref.buffer->data.size());
}

unsigned choosePartialSums(const TermGroup &group, unsigned accumulators,
                           const Extent &depth, int64_t depthLanes,
                           const Target &target) {
  if (depthLanes == 1 && depth.staticOr(0) > kLongestRun)
    return 1;
  // Integer additions take one cycle, unless they are part of the dot product.
  if (group.scale && target.dotProduct != DotProduct::Neon)
    return 1;
  const int64_t wanted = llvm::divideCeil(target.chains, accumulators);
  const int64_t room = (target.registers - 2) / accumulators;
  // Each further partial sum costs an addition, so it needs a few terms.
  return std::max<int64_t>(
      1, std::min({wanted, room, guess(depth) / depthLanes / 4}));
}

static SmallVector<TermGroup, 2> groupTerms(const Kernel &kernel,
                                            const Target &target) {
  const unsigned scalarSums = getDotShape(target).scalarSums;
  SmallVector<TermGroup, 2> groups;
  // Hoisted terms first: they can start before the step before has ended.
  for (bool hoisted : {true, false}) {
    for (auto [index, sum] : llvm::enumerate(kernel.sums)) {
      for (const Kernel::Term &term : sum.terms) {
        if (term.hoisted != hoisted)
          continue;
        const unsigned number = index;
        auto *group = llvm::find_if(groups, [&](const TermGroup &other) {
          return other.lhs == term.lhs && other.depth == term.depth &&
                 bool(other.members[0].early) == bool(term.early) &&
                 (!other.scale || !scalarSums ||
                  (other.members.size() + 1) * target.lanes <= scalarSums) &&
                 llvm::none_of(other.members, [&](const auto &member) {
                   return member.sum == number;
                 });
        });
        if (group == groups.end())
          group = &groups.emplace_back(
              TermGroup{term.depth, term.lhs, term.lhsScale, {}});
        group->members.push_back({number, term.rhs, term.rhsScale, term.early});
      }
    }
  }
  return groups;
}

/// Whether the weights pass through a register on their way to a wider type.
static bool isWidened(const TermGroup &group, const TermGroup::Member &member) {
  return member.rhs && member.rhs.buffer->element != group.lhs.buffer->element;
}

namespace {
class CostModel {
public:
  CostModel(const Kernel &kernel, const Target &target);
  Schedule choose();

private:
  struct Tile {
    int64_t rows, vectors;
    /// Lanes in each vector.
    int64_t width;
  };

  bool packs(const Ref &ref, const TermGroup &group) const {
    return isPackable(ref, kernel.shape, group.depth);
  }
  double countLoads(const Ref &ref, const Tile &tile) const;
  double priceLoads(const Ref &ref, const Tile &tile, bool packed) const;
  bool looksAhead(const TermGroup &group) const {
    return schedule.looksAhead && group.members[0].early;
  }
  double priceProducts(const TermGroup &group, const Tile &tile) const;
  double priceProducts(const TermGroup &group, const Tile &tile,
                       unsigned steps) const;
  double priceTile(const Tile &tile) const;
  double price() const;
  bool fitsRegisters(const TermGroup &group) const;
  bool fitsRegisters() const;
  bool canLookAhead() const;
  bool canSumAcrossLanes() const;
  int64_t countBytes(const Ref &ref, const TermGroup &group) const;
  int64_t countPlaneBytes(bool weights) const;
  void chooseLoopOrder();

  const Kernel &kernel;
  const Target &target;
  Schedule schedule;
  double epilogueCost = 0, epilogueStall = 0;
  /// What loading a weight costs: from a farther cache they come at half the
  /// rate.
  double weightDistance = 1;
};
} // namespace

CostModel::CostModel(const Kernel &kernel, const Target &target)
    : kernel(kernel), target(target) {
  schedule.groups = groupTerms(kernel, target);
  int64_t bytes = 0;
  for (const TermGroup &group : schedule.groups)
    for (const TermGroup::Member &member : group.members)
      if (member.rhs)
        bytes += countBytes(member.rhs, group);
  weightDistance = bytes > target.l1Bytes && !target.isMicrocontroller ? 2 : 1;

  for (Kernel::Map map : kernel.maps) {
    for (Operation &op : map.op.getBody()->without_terminator()) {
      const bool cheap = isa<arith::ArithDialect>(op.getDialect());
      epilogueCost += cheap ? !isa<arith::ConstantOp>(op) : kFunctionCost;
      epilogueStall += cheap ? 0 : kFunctionStall;
    }
  }
}

/// How many different vectors of the array a tile touches.
double CostModel::countLoads(const Ref &ref, const Tile &tile) const {
  const Shape &strides = ref.layout.strides;
  return static_cast<double>(
      (strides[schedule.rowAxis] != 0 ? tile.rows : 1) *
      (strides[schedule.laneAxis] != 0 ? tile.vectors : 1));
}

double CostModel::priceLoads(const Ref &ref, const Tile &tile,
                             bool packed) const {
  const Extent &stride = ref.layout.strides[schedule.laneAxis];
  // A strided vector is put together, or taken apart, lane by lane.
  const bool whole = packed || stride == 0 || stride == 1 ||
                     ref.buffer->kind == Buffer::Kind::Iota;
  return countLoads(ref, tile) * (whole ? 1 : 2 * tile.width - 1);
}

double CostModel::priceProducts(const TermGroup &group,
                                const Tile &tile) const {
  if (!looksAhead(group))
    return priceProducts(group, tile, 1);
  const double units = guess(group.depth.back());
  const double once = std::min(1.0, tile.vectors * tile.width / units);
  return once * priceProducts(group, tile, 1) +
         (1 - once) / 2 * priceProducts(group, tile, 2) +
         2 * group.members.size() * tile.rows * tile.vectors;
}

/// The cost of a pass over the whole depth that serves so many steps.
double CostModel::priceProducts(const TermGroup &group, const Tile &tile,
                                unsigned steps) const {
  const unsigned sums = steps * group.members.size() * tile.rows * tile.vectors;
  double loads = steps * priceLoads(group.lhs, tile, false);
  double arithmetic = group.scale ? 2 * sums : sums;
  for (const TermGroup::Member &member : group.members) {
    if (!member.rhs)
      continue;
    loads += weightDistance * member.rhs.buffer->getElementBytes() / 4.0 *
             priceLoads(member.rhs, tile, packs(member.rhs, group));
    if (isWidened(group, member))
      arithmetic += countLoads(member.rhs, tile);
  }

  const unsigned parts =
      choosePartialSums(group, sums, group.depth.back(),
                        schedule.lanesAlongDepth ? target.lanes : 1, target);
  const double latency =
      group.scale ? 0 : static_cast<double>(target.chains) / parts;
  // Between tiles that are bound alike, fewer loads still win.
  const double each = target.isMicrocontroller
                          ? arithmetic + loads
                          : std::max({arithmetic, loads, latency}) + loads / 8;

  double terms = guess(group.depth.back()), extra = (parts - 1) * sums;
  if (schedule.lanesAlongDepth) {
    const int64_t last = guess(group.depth.back());
    terms = llvm::divideCeil(last - last % target.lanes, target.lanes) +
            last % target.lanes;
    extra += kLaneSumCost * sums;
  }
  return guess(product(ArrayRef(group.depth).drop_back())) * terms * each +
         extra;
}

double CostModel::priceTile(const Tile &tile) const {
  if (tile.rows == 0 || tile.vectors == 0)
    return 0;
  const int64_t epilogues = tile.rows * tile.vectors;
  double cost = kTileCost + epilogueCost * epilogues +
                epilogueStall * (epilogues < kMostEpilogues ? 2.0 : 1.0);
  for (const TermGroup &group : schedule.groups)
    cost += priceProducts(group, tile);
  for (const Kernel::Sum &sum : kernel.sums)
    if (sum.init)
      cost += priceLoads(sum.init, tile, false);
  for (const Kernel::Transfer &input : kernel.inputs)
    cost += priceLoads(input.ref, tile, false);
  for (const Kernel::Transfer &output : kernel.outputs)
    cost += 1.5 * priceLoads(output.ref, tile, false);
  return cost;
}

/// The cost of the whole kernel, with the tails that the emitter will make.
double CostModel::price() const {
  const Extent &across = kernel.shape[schedule.laneAxis];
  const Extent &down = kernel.shape[schedule.rowAxis];
  const int64_t width = schedule.lanesAlongDepth ? 1 : target.lanes;
  auto priceRows = [&](int64_t rows) {
    const int64_t panel = width * schedule.vectors;
    const int64_t panels = guess(across) / panel, rest = guess(across) % panel;
    const double cost = panels * priceTile({rows, schedule.vectors, width});
    if (across.isStatic())
      return cost + priceTile({rows, llvm::divideCeilSigned(rest, width),
                               std::min(rest, width)});
    const int64_t whole = rest / width;
    return cost + whole * priceTile({rows, 1, width}) +
           rest % width * priceTile({rows, 1, 1});
  };
  const int64_t tiles = guess(down) / schedule.rows;
  const int64_t rest = guess(down) % schedule.rows;
  double cost = tiles * priceRows(schedule.rows) +
                (down.isStatic() ? priceRows(rest) : rest * priceRows(1));
  for (auto [axis, extent] : llvm::enumerate(kernel.shape))
    if (axis != schedule.laneAxis && axis != schedule.rowAxis)
      cost *= guess(extent);
  return cost;
}

/// The sums stay in registers, and so does the smaller of the two sets of
/// factors, while the other streams through one more.
bool CostModel::fitsRegisters(const TermGroup &group) const {
  const Tile tile{schedule.rows, schedule.vectors, 1};
  const int64_t steps = looksAhead(group) ? 2 : 1;
  const double sums = steps * tile.rows * tile.vectors * group.members.size();
  if (const unsigned most = getDotShape(target).scalarSums; most && group.scale)
    return sums * target.lanes <= most &&
           (target.dotProduct != DotProduct::Thumb1 || tile.rows == 1);
  double right = 0;
  for (const TermGroup::Member &member : group.members)
    right += member.rhs ? countLoads(member.rhs, tile) : 0;
  const double kept = std::min(steps * countLoads(group.lhs, tile), right);
  // A microcontroller multiplies by general registers, or has many for floats.
  if (target.isMicrocontroller)
    return sums + (kept > 1 ? right : 1) < target.registers && sums <= 8;
  const bool fuses = target.fusesMultiplyAdd && !group.scale;
  return sums + (kept < sums ? kept : 1) + (fuses ? 1 : 2) <=
             target.registers &&
         sums <= 1.5 * std::max(target.chains, target.registers / 2);
}

bool CostModel::fitsRegisters() const {
  const int64_t positions = schedule.rows * schedule.vectors;
  if (!target.hasFloatUnit && !llvm::any_of(schedule.groups, [](auto &group) {
        return static_cast<bool>(group.scale);
      }))
    return positions == 1;
  if (schedule.groups.empty())
    return schedule.rows == 1 && positions <= (epilogueStall > 0 ? 2 : 4);
  return (positions == 1 && !schedule.looksAhead) ||
         llvm::all_of(schedule.groups, [&](const TermGroup &group) {
           return fitsRegisters(group);
         });
}

bool CostModel::canLookAhead() const {
  return !schedule.lanesAlongDepth &&
         schedule.laneAxis + 1 == kernel.shape.size() &&
         llvm::any_of(schedule.groups, [](const TermGroup &group) {
           return static_cast<bool>(group.members[0].early);
         });
}

bool CostModel::canSumAcrossLanes() const {
  return target.lanes > 1 && !schedule.groups.empty() &&
         llvm::all_of(schedule.groups, [&](const TermGroup &group) {
           return group.lhs.layout.strides.back() == 1 && !group.scale &&
                  llvm::all_of(group.members, [&](const auto &member) {
                    return !member.rhs || packs(member.rhs, group) ||
                           member.rhs.layout.strides.back() == 1;
                  });
         });
}

int64_t CostModel::countBytes(const Ref &ref, const TermGroup &group) const {
  Extent elements = product(group.depth);
  for (auto [extent, stride] : llvm::zip(kernel.shape, ref.layout.strides))
    elements *= stride == 0 ? 1 : extent;
  return guess(elements) * ref.buffer->getElementBytes();
}

/// The bytes of all weights, which vary across the lanes but not the rows; or
/// of the other factors, for one row.
int64_t CostModel::countPlaneBytes(bool weights) const {
  int64_t bytes = 0;
  auto add = [&](const Ref &ref, const TermGroup &group) {
    if (!ref)
      return;
    const Shape &strides = ref.layout.strides;
    if (weights != (strides[schedule.rowAxis] == 0) ||
        weights != (strides[schedule.laneAxis] != 0))
      return;
    bytes += guess(product(group.depth)) * ref.buffer->getElementBytes() *
             (weights ? guess(kernel.shape[schedule.laneAxis]) : 1);
  };
  for (const TermGroup &group : schedule.groups) {
    add(group.lhs, group);
    for (const TermGroup::Member &member : group.members)
      add(member.rhs, group);
  }
  return bytes;
}

void CostModel::chooseLoopOrder() {
  const int64_t weights = countPlaneBytes(true);
  schedule.alternates = schedule.looksAhead;
  if (weights <= target.l1Bytes * 3 / 4 || target.isMicrocontroller)
    return;
  const int64_t tiles =
      target.l2Bytes / 2 /
      std::max<int64_t>(countPlaneBytes(false) * schedule.rows, 1);
  schedule.rowsPerPanel = std::max<int64_t>(tiles, 1) * schedule.rows;
  schedule.alternates = kernel.parity != 0;
}

Schedule CostModel::choose() {
  Schedule best;
  double lowest = std::numeric_limits<double>::infinity();
  auto tryTiles = [&] {
    const int64_t rows = std::min<int64_t>(
        kMostRows, kernel.shape[schedule.rowAxis].staticOr(kMostRows));
    const Extent &across = kernel.shape[schedule.laneAxis];
    const int64_t vectors = schedule.lanesAlongDepth
                                ? 1
                                : llvm::divideCeil(guess(across), target.lanes);
    for (schedule.rows = 1; schedule.rows <= rows; ++schedule.rows) {
      for (schedule.vectors = 1; schedule.vectors <= vectors && fitsRegisters();
           ++schedule.vectors) {
        // A larger tile is more code, so it has to gain something.
        if (const double cost = price(); cost < lowest * 0.99) {
          lowest = cost;
          best = schedule;
        }
      }
    }
  };

  const unsigned rank = kernel.shape.size();
  for (bool alongDepth : {false, true}) {
    schedule.lanesAlongDepth = alongDepth;
    if (alongDepth && !canSumAcrossLanes())
      continue;
    for (schedule.laneAxis = rank; schedule.laneAxis-- > 0;)
      for (schedule.rowAxis = rank; schedule.rowAxis-- > 0;)
        for (bool ahead : {false, true})
          if (schedule.looksAhead = ahead;
              schedule.rowAxis != schedule.laneAxis &&
              (!ahead || canLookAhead()))
            tryTiles();
  }
  schedule = best;
  chooseLoopOrder();
  return schedule;
}

Schedule chooseSchedule(const Kernel &kernel, const Target &target) {
  return CostModel(kernel, target).choose();
}

} // namespace rnnc
