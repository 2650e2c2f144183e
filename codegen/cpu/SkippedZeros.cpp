#include "codegen/cpu/SkippedZeros.h"

namespace rnnc {

/// Magnitudes order as their bits do, and from these on they are not finite.
constexpr int64_t kInfinityBits = 255 << 23;

/// Raises `most` to the bits of the largest magnitudes in an array.
static void raiseToLargest(Emitter &e, const Ref &array, ArrayRef<Extent> shape,
                           Value &most) {
  const int64_t width = countLanes(most);
  if (shape.size() > 1)
    return e.loop(0, shape[0], 1, most,
                  [&](const Extent &at, MutableArrayRef<Value> carried) {
                    raiseToLargest(e, array.at(at), shape.drop_front(),
                                   carried[0]);
                  });
  auto take = [&](const Extent &at, int64_t count, Value &carried) {
    Value x = e.load(array.at(at), {width, count, array.layout.strides[0]});
    carried = Integer(e, carried).max(e.toBits(x) & INT32_MAX);
  };
  const int64_t rest = shape[0].getStatic() % width;
  e.loop(0, shape[0] - rest, width, most,
         [&](const Extent &at, MutableArrayRef<Value> carried) {
           take(at, width, carried[0]);
         });
  if (rest)
    take(shape[0] - rest, rest, most);
}

static Integer holdsNonFinite(Emitter &e, const Ref &array,
                              ArrayRef<Extent> shape, int64_t width) {
  Value most = e.broadcast(e.getI32IntegerAttr(0), width);
  raiseToLargest(e, array, shape, most);
  return Integer(e, vector::ReductionOp::create(e, vector::CombiningKind::MAXSI,
                                                most))
      .is(Cmp::sge, kInfinityBits);
}

Value findNonFiniteRows(Emitter &e, const Kernel &kernel,
                        const Tiling &tiling) {
  Value found;
  for (const TiledGroup &group : tiling.groups) {
    if (!group.blocks || group.dot)
      continue;
    Shape shape = getOwnShape(kernel.shape, group.lhs);
    shape.push_back(group.depth[0]);
    const Integer here = holdsNonFinite(e, group.lhs, shape, tiling.lanes);
    found = found ? here | found : here;
  }
  return found;
}

SmallVector<Value> getRowStarts(const Tile &tile, const TiledGroup &group) {
  SmallVector<Value> starts;
  if (!group.blocks || group.dot)
    return starts;
  Emitter &e = tile.e;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Ref operands = tile.locate(group.lhs, {row, 0, {}}).ref;
    const Integer zero = e.integer(0, e.getI32Type());
    Value bits = e.choose(
        tile.hasNonFiniteRows, e.getI32Type(),
        [&] {
          // With all its bits set, a float is a NaN.
          return e.resize(holdsNonFinite(e, operands, group.depth, 1),
                          e.getI32Type());
        },
        [&] { return zero; });
    starts.push_back(e.toFloats(bits));
  }
  return starts;
}

} // namespace rnnc
