// Stores weights in the order in which a tile reads them.

#ifndef RNNC_CODEGEN_SCHEDULE_PACKING_H
#define RNNC_CODEGEN_SCHEDULE_PACKING_H

#include "codegen/plan/Plan.h"

#include <map>

namespace rnnc {

/// Adds packed weights to a plan. Equal requests share a buffer, so the steps
/// of an unrolled scan do not each get a copy.
class WeightPacker {
public:
  explicit WeightPacker(Plan &plan) : plan(plan) {}

  /// `count` positions along `axis` from `start`, cut into panels of `vectors`
  /// times `width`.
  struct Panels {
    unsigned axis;
    int64_t start, count, width, vectors = 1;
    /// How many columns one pass over the depth reads; 0 for all.
    int64_t together = 0;
    /// Stores subnormal floats as 0. WebAssembly has no mode that would keep
    /// them from slowing a product down.
    bool flushes = false;
  };

  /// Interleaves constants that have the axes `shape` and then `depth`, and
  /// vary along the same ones. A column is one vector of one constant:
  ///
  ///   [other axes][panel][pass][depth][column of the pass][lane]
  ///
  /// with zeros past the end of the last panel. Gives each column. Its stride
  /// along the panels' axis holds for the start of each panel.
  SmallVector<Ref> pack(ArrayRef<Ref> constants, ArrayRef<Extent> shape,
                        ArrayRef<Extent> depth, const Panels &panels);

private:
  Plan &plan;
  std::map<std::vector<int64_t>, Buffer *> packed;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_PACKING_H
