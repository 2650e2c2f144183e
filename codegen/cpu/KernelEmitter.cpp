// The loops around the tiles of a kernel.

#include "codegen/cpu/SkippedZeros.h"

namespace rnnc {

namespace {
class KernelEmitter {
public:
  KernelEmitter(Emitter &e, const Kernel &kernel, const Tiling &tiling)
      : e(e), kernel(kernel), tiling(tiling), tile{{}, e, tiling} {
    tile.origin.resize(kernel.shape.size());
    tile.hasNonFiniteRows = findNonFiniteRows(e, kernel, tiling);
    if (tiling.parkedSums)
      tile.parking =
          e.allocate(e.getF32Type(), tiling.parkedSums * tiling.lanes,
                     /*alignment=*/4 * tiling.lanes);
  }

  void emitOuterLoops(unsigned axis);

private:
  using Action = function_ref<void()>;

  void emitPlane();
  void forEachRowTile(const Extent &begin, const Extent &end, Action action);
  void forEachPanel(Action action);

  Emitter &e;
  const Kernel &kernel;
  const Tiling &tiling;
  Tile tile;
};
} // namespace

void KernelEmitter::forEachPanel(Action action) {
  for (const Strip &strip : tiling.strips) {
    static_cast<Strip &>(tile) = strip;
    e.loop(strip.begin, strip.end, strip.positions, [&](const Extent &counter) {
      Extent &start = tile.origin[tiling.laneAxis] = counter;
      tile.nextPanel = counter.isStatic() ? 0 : strip.positions;
      if (tiling.alternates && !counter.isStatic()) {
        tile.nextPanel *= 1 - tiling.parity * 2;
        const Extent mirrored =
            strip.begin + strip.end - strip.positions - counter;
        start = e.name(e.emit(counter + tiling.parity * (mirrored - counter)));
      }
      action();
    });
  }
}

void KernelEmitter::forEachRowTile(const Extent &begin, const Extent &end,
                                   Action action) {
  Extent from = begin;
  for (int64_t height : tiling.getHeights(kernel.shape[tiling.rowAxis])) {
    const Extent to = end - (end - from).mod(height);
    tile.rows = height;
    e.loop(from, to, height, [&](const Extent &row) {
      tile.origin[tiling.rowAxis] = row;
      action();
    });
    from = to;
  }
}

void KernelEmitter::emitPlane() {
  auto emit = [&] { emitTiles(tile); };
  const Extent &rows = kernel.shape[tiling.rowAxis];
  if (!tiling.rowsPerPanel)
    return forEachRowTile(0, rows, [&] { forEachPanel(emit); });

  e.loop(0, rows, tiling.rowsPerPanel, [&](const Extent &begin) {
    Extent end = rows;
    if (!begin.isStatic())
      end = e.name(e.emit(rows).min(e.emit(begin + tiling.rowsPerPanel)));
    forEachPanel([&] { forEachRowTile(begin, end, emit); });
  });
}

void KernelEmitter::emitOuterLoops(unsigned axis) {
  if (axis == kernel.shape.size())
    return emitPlane();
  if (axis == tiling.laneAxis || axis == tiling.rowAxis)
    return emitOuterLoops(axis + 1);
  e.loop(0, kernel.shape[axis], 1, [&](const Extent &position) {
    tile.origin[axis] = position;
    emitOuterLoops(axis + 1);
  });
}

/// A kernel with no loops is a single row. All of its sums come first, so that
/// the epilogues of all its tiles can overlap.
static void emitWrittenOut(Emitter &e, const Kernel &kernel,
                           const Tiling &tiling) {
  std::vector<Tile> tiles;
  const int64_t rows = kernel.shape[tiling.rowAxis].getStatic();
  for (int64_t row = 0; row < rows; row += tiling.rows) {
    for (const Strip &strip : tiling.strips) {
      for (int64_t start = strip.begin.getStatic();
           start < strip.end.getStatic(); start += strip.positions) {
        Tile &tile = tiles.emplace_back(Tile{strip, e, tiling});
        tile.origin.resize(kernel.shape.size());
        tile.origin[tiling.rowAxis] = row;
        tile.origin[tiling.laneAxis] = start;
        tile.rows = std::min<int64_t>(tiling.rows, rows - row);
      }
    }
  }
  emitTiles(tiles);
}

void emitKernel(Emitter &e, const Kernel &kernel, const Tiling &tiling) {
  if (kernel.isWrittenOut)
    return emitWrittenOut(e, kernel, tiling);
  KernelEmitter(e, kernel, tiling).emitOuterLoops(0);
}

} // namespace rnnc
