#include "codegen/emit/ComplexRow.h"

namespace rnnc {

static bool areInterleaved(const ComplexRow &row, const Lanes &lanes) {
  return lanes.width > 1 && lanes.stride == 2 && row.partStride == 1;
}

Complex loadComplex(Emitter &e, const ComplexRow &row, const Points &points) {
  const Lanes lanes = points.getLanes(row);
  if (!areInterleaved(row, lanes))
    return {{e, e.load(row.locate(points.first), lanes)},
            {e, e.load(row.locate(points.first, 1), lanes)}};
  const Value both =
      e.load(row.locate(points.first), {2 * lanes.width, 2 * lanes.width, 1});
  return {{e, takeLanes(e, both, 0, lanes.width, 2)},
          {e, takeLanes(e, both, 1, lanes.width, 2)}};
}

void storeComplex(Emitter &e, const ComplexRow &row, const Points &points,
                  const Complex &value) {
  const Lanes lanes = points.getLanes(row);
  if (!areInterleaved(row, lanes)) {
    e.store(row.locate(points.first), lanes, value.re);
    e.store(row.locate(points.first, 1), lanes, value.im);
    return;
  }
  SmallVector<int64_t> mask;
  for (int64_t lane = 0; lane < lanes.width; ++lane)
    mask.append({lane, lane + lanes.width});
  e.store(row.locate(points.first), {2 * lanes.width, 2 * lanes.width, 1},
          vector::ShuffleOp::create(e, value.re, value.im, mask));
}

} // namespace rnnc
