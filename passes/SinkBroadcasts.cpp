//   keep = exp(dt[time, n, 1] * a[n, m]); scan(keep) { ... keep_t ... }
//       =>   scan(dt) { ... exp(dt_t[n, 1] * a[n, m]) ... }

#include "passes/Passes.h"
#include "passes/Rewriting.h"
#include "passes/Slicing.h"

namespace rnnc {

#define GEN_PASS_DEF_SINKBROADCASTS
#include "passes/Passes.h.inc"

/// How many maps deep the formula of one slice may be.
constexpr unsigned kDeepestFormula = 32;

/// The map that computes the array, if nothing else reads it, and the array is
/// all of its result in some order.
static MapOp getOwnMap(Value array) {
  if (auto view = array.getDefiningOp<ViewOp>()) {
    if (!array.hasOneUse() || !view.getInverse())
      return {};
    array = view.getSource();
  }
  return array.hasOneUse() ? array.getDefiningOp<MapOp>() : MapOp();
}

/// Whether the array repeats its elements along some axis, or is computed by
/// maps of its own from such arrays alone.
static bool isMadeOfBroadcasts(Value array, Block *block, unsigned depth = 0) {
  if (MapOp map = getOwnMap(array))
    return depth < kDeepestFormula && map->getBlock() == block &&
           llvm::all_of(
               map.getInputs(),
               [&](Value input) {
                 return isMadeOfBroadcasts(input, block, depth + 1);
               });
  const Access access = getAccess(array);
  return llvm::any_of(llvm::seq(rankOf(array)), [&](unsigned axis) {
    return access.isBroadcast(axis) && shapeOf(array)[axis] != 1;
  });
}

/// One step's slice of a view of a map, computed in the scan's body.
static Value computeMapSlice(ArrayBuilder &b, ScanOp scan, Value value,
                             const Access &access, ArrayRef<Extent> shape) {
  Operation *map = value.getDefiningOp();
  auto read = [&](Value input, const Access &own, ArrayRef<Extent> whole) {
    return (getOwnMap(input) ? computeMapSlice : readSlice)(
        b, scan, getViewedValue(input), getAccess(input).then(own), whole);
  };
  const SmallVector<Value> inputs = viewOperands(map, access, shape, read);
  b.setLoc(map->getLoc());
  return rebuild(b, map, inputs);
}

namespace {
struct SinkBroadcasts : impl::SinkBroadcastsBase<SinkBroadcasts> {
protected:
  void runOnOperation() override {
    getOperation().walk([&](ScanOp scan) {
      SmallVector<unsigned> numbers;
      for (auto [number, array] : llvm::enumerate(scan.getSliced()))
        if (getOwnMap(array) && isMadeOfBroadcasts(array, scan->getBlock()) &&
            feedsEpilogues(scan.getSlices()[number]))
          numbers.push_back(number);
      replaceSlices(scan, numbers, computeMapSlice);
    });
    cleanUp(getOperation());
  }
};
} // namespace

} // namespace rnnc
