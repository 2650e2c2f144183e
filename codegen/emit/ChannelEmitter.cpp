#include "codegen/emit/ChannelEmitter.h"

#include "codegen/emit/ModuleEmitter.h"
#include "codegen/emit/VectorMath.h"
#include "codegen/schedule/channels/Channels.h"
#include "ir/dialect/Scalar.h"

namespace rnnc {

namespace {
struct ChannelTile {
  /// One vector of the tile, at `elements` positions along the row from `at`.
  struct Point {
    int64_t vector;
    Extent at = 0;
    int64_t elements = 1;
    SmallVector<Value> values = {};
  };

  void emit(Steps &steps);

  int64_t countVectors() const {
    return llvm::divideCeil(count, tiling.getVectorChannels());
  }
  std::pair<Ref, Lanes> locate(const Ref &ref, const Point &point) const;
  Value load(const Ref &ref, const Point &point) const;
  void store(const Ref &ref, const Point &point, Value value) const;

  void walkRow(int64_t length, int64_t stride, MutableArrayRef<Value> carried,
               function_ref<void(const Extent &, int64_t)> emitPiece) const;
  void emitTransposingCopy(const Kernel &kernel) const;
  void emitPoints(const Kernel &kernel, const RowLoop &loop,
                  MutableArrayRef<Point> points) const;
  Value addToFold(const Kernel::Fold &fold, const Point &point,
                  Value total) const;
  void finishFold(const Kernel::Fold &fold, const Point &point,
                  MutableArrayRef<Value> parts) const;
  void prefetch(const Ref &ref, int64_t length, const RowLoop &loop) const;
  void emitPass(const Kernel &kernel, const RowLoop &loop) const;

  Emitter &e;
  const ChannelTiling &tiling;
  ArrayRef<Extent> origin;
  const int64_t count;
  MapEmitter emitOwnMaps;
};
} // namespace

std::pair<Ref, Lanes> ChannelTile::locate(const Ref &ref,
                                          const Point &point) const {
  const int64_t lanes = tiling.lanes, width = tiling.getVectorChannels();
  const Shape &strides = ref.layout.strides;
  if (ref.buffer->isLocal())
    return {{ref.buffer,
             {strides.back() * point.at * tiling.getTileChannels() +
                  point.vector * lanes,
              {}}},
            {lanes, lanes, 1}};
  const int64_t first = point.vector * width;
  return {ref.advance(tiling.axis, first).locate(origin).at(point.at),
          tiling.lanesAlongRows ? Lanes{lanes, point.elements, strides.back()}
                                : Lanes{lanes, std::min(width, count - first),
                                        strides[tiling.axis]}};
}

Value ChannelTile::load(const Ref &ref, const Point &point) const {
  const auto [part, lanes] = locate(ref, point);
  return e.load(part, lanes);
}

void ChannelTile::store(const Ref &ref, const Point &point, Value value) const {
  const auto [part, lanes] = locate(ref, point);
  e.store(part, lanes, value);
}

/// Goes along a row in pieces of `stride` elements, and then what is left.
void ChannelTile::walkRow(
    int64_t length, int64_t stride, MutableArrayRef<Value> carried,
    function_ref<void(const Extent &, int64_t)> emitPiece) const {
  const int64_t looped = tiling.isWrittenOut ? 0 : length / stride * stride;
  e.loop(
      0, looped, stride, carried,
      [&](const Extent &at, MutableArrayRef<Value>) { emitPiece(at, stride); });
  for (int64_t at = looped; at < length; at += stride)
    emitPiece(at, std::min(stride, length - at));
}

/// Each round swaps the blocks on either side of the diagonal, and the next
/// does so with blocks of twice the size.
static void transposeSquare(Emitter &e, MutableArrayRef<Value> square) {
  const int64_t size = square.size();
  for (int64_t block = 1; block < size; block *= 2) {
    SmallVector<int64_t> upper, lower;
    for (int64_t lane = 0; lane < size; ++lane) {
      upper.push_back(lane & block ? size + lane - block : lane);
      lower.push_back(upper.back() + block);
    }
    for (int64_t row = 0; row < size; ++row) {
      if (row & block)
        continue;
      const Value first = square[row], second = square[row + block];
      square[row] = vector::ShuffleOp::create(e, first, second, upper);
      square[row + block] = vector::ShuffleOp::create(e, first, second, lower);
    }
  }
}

void ChannelTile::emitTransposingCopy(const Kernel &kernel) const {
  const Ref &from = kernel.inputs[0].ref, &to = kernel.outputs[0].ref;
  const bool isLoad = to.buffer->isLocal();
  const int64_t lanes = tiling.lanes;
  auto copySquare = [&](int64_t vector, const Extent &at, int64_t elements) {
    const auto [corner, channels] = locate(isLoad ? from : to, {vector, at});
    auto getRow = [&, corner = corner, stride = channels.stride](int64_t row) {
      return Ref{corner.buffer, {corner.layout.offset + stride * row, {}}};
    };
    SmallVector<Value> square;
    for (int64_t row = 0; row < (isLoad ? channels.count : elements); ++row)
      square.push_back(isLoad ? e.load(getRow(row), {lanes, elements, 1})
                              : load(from, {vector, at + row}));
    square.resize(lanes, square.back());
    transposeSquare(e, square);
    for (int64_t row = 0; row < (isLoad ? elements : channels.count); ++row)
      isLoad ? store(to, {vector, at + row}, square[row])
             : e.store(getRow(row), {lanes, elements, 1}, square[row]);
  };
  walkRow(kernel.shape.back().getStatic(), lanes, {},
          [&](const Extent &at, int64_t elements) {
            for (int64_t vector = 0; vector < countVectors(); ++vector)
              copySquare(vector, at, elements);
          });
}

/// Replaces a sum of products by multiply-adds.
static Value fuseProducts(Emitter &e, Value value) {
  auto sum = value.getDefiningOp<arith::AddFOp>();
  for (unsigned side = 2; sum && side-- > 0;) {
    auto term = sum.getOperand(side).getDefiningOp<arith::MulFOp>();
    if (!term)
      continue;
    const OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(sum);
    const Value fused =
        e.multiplyAdd(term.getLhs(), term.getRhs(),
                      fuseProducts(e, sum.getOperand(1 - side)));
    value.replaceAllUsesWith(fused);
    return fused;
  }
  return value;
}

void ChannelTile::emitPoints(const Kernel &kernel, const RowLoop &loop,
                             MutableArrayRef<Point> points) const {
  for (const Kernel::Transfer &input : kernel.inputs)
    for (Point &point : points)
      if (!point.values[input.value])
        point.values[input.value] = load(input.ref, point);
  weave(e, points.size(), [&](size_t index) {
    MutableArrayRef<Value> values = points[index].values;
    emitOwnMaps(kernel, values);
    for (const Kernel::Transfer &output : kernel.outputs)
      if (loop.updatesCarry && output.ref.buffer->isLocal())
        values[output.value] = fuseProducts(e, values[output.value]);
  });
  for (const Kernel::Transfer &output : kernel.outputs)
    for (const Point &point : points)
      store(output.ref, point, point.values[output.value]);
}

Value ChannelTile::addToFold(const Kernel::Fold &fold, const Point &point,
                             Value total) const {
  const Value first = point.values[fold.factors[0]];
  const Value next =
      fold.factors.size() == 1
          ? buildCombiner(e, fold.combiner, total, first)
          : e.multiplyAdd(first, point.values[fold.factors[1]], total);
  if (point.elements == tiling.getVectorElements())
    return next;
  // The lanes past the end of the row keep what they had.
  SmallVector<int64_t> lanes;
  for (int64_t lane = 0; lane < tiling.lanes; ++lane)
    lanes.push_back(lane < point.elements ? lane : tiling.lanes + lane);
  return vector::ShuffleOp::create(e, next, total, lanes);
}

void ChannelTile::finishFold(const Kernel::Fold &fold, const Point &point,
                             MutableArrayRef<Value> parts) const {
  for (size_t gap = 1; gap < parts.size(); gap *= 2)
    for (size_t part = 0; part + gap < parts.size(); part += 2 * gap)
      parts[part] =
          buildCombiner(e, fold.combiner, parts[part], parts[part + gap]);
  Value total = parts[0];
  // Each round joins lanes that are `gap` apart, so that all get the result.
  for (int64_t gap = tiling.getVectorElements() / 2; gap > 0; gap /= 2) {
    const auto partners = llvm::map_to_vector(
        llvm::seq(tiling.lanes), [&](int64_t lane) { return lane ^ gap; });
    total = buildCombiner(e, fold.combiner, total,
                          vector::ShuffleOp::create(e, total, total, partners));
  }
  if (fold.init)
    total = buildCombiner(e, fold.combiner, load(fold.init, point), total);
  store(fold.ref, point, total);
}

/// Asks for each line that the tile has of a sequence, unless they are so many
/// that the processor follows them by itself.
void ChannelTile::prefetch(const Ref &ref, int64_t length,
                           const RowLoop &loop) const {
  constexpr int64_t kMostLines = 16;
  Ref ahead = ref;
  const Extent step = ref.layout.offset.slope(*loop.position.trySymbol());
  ahead.layout.offset += step * loop.prefetchDistance;
  const Extent &across = ref.layout.strides[tiling.axis],
               &along = ref.layout.strides.back();
  const Extent span = across * (count - 1) + along * (length - 1) + 1;
  const int64_t line = kBufferAlignment / ref.buffer->getElementBytes();
  if (step == 0 || ref.buffer->kind == Buffer::Kind::Iota ||
      span.staticOr(INT64_MAX) > kMostLines * line)
    return;
  for (int64_t done = 0; done < span.getStatic(); done += line)
    LLVM::Prefetch::create(
        e,
        e.getAddress(
            {ref.buffer, {ahead.locate(origin).layout.offset + done, {}}}),
        /*rw=*/0, /*hint=*/3, /*cache=*/1);
}

void ChannelTile::emitPass(const Kernel &kernel, const RowLoop &loop) const {
  if (loop.prefetchDistance)
    for (const auto *transfers : {&kernel.inputs, &kernel.outputs})
      for (const Kernel::Transfer &transfer : *transfers)
        prefetch(transfer.ref, kernel.shape.back().getStatic(), loop);
  const int64_t width = tiling.getVectorElements();
  // The inputs that are the same along the row are loaded once.
  SmallVector<Point> starts;
  SmallVector<Value> totals;
  for (int64_t vector = 0; vector < countVectors(); ++vector) {
    Point &start = starts.emplace_back(Point{vector});
    start.values.resize(kernel.numValues);
    for (const Kernel::Transfer &input : kernel.inputs)
      if (input.ref.layout.strides.back() == 0)
        start.values[input.value] = load(input.ref, start);
    for (const Kernel::Fold &fold : kernel.folds)
      totals.append(loop.parts, e.broadcast(getNeutralElement(fold.combiner,
                                                              e.getF32Type()),
                                            tiling.lanes));
  }
  auto getParts = [&](int64_t vector, size_t fold) {
    return MutableArrayRef(totals).slice(
        (vector * kernel.folds.size() + fold) * loop.parts, loop.parts);
  };

  auto emitPiece = [&](const Extent &at, int64_t elements) {
    SmallVector<Point> points;
    for (int64_t done = 0; done < elements; done += width)
      for (const Point &start : starts)
        points.push_back({start.vector, at + done,
                          std::min(width, elements - done), start.values});
    emitPoints(kernel, loop, points);
    for (auto [index, point] : llvm::enumerate(points)) {
      for (auto [number, fold] : llvm::enumerate(kernel.folds)) {
        Value &total =
            getParts(point.vector, number)[index / starts.size() % loop.parts];
        total = addToFold(fold, point, total);
      }
    }
  };
  walkRow(kernel.shape.back().getStatic(), loop.unroll * width, totals,
          emitPiece);
  for (const Point &start : starts)
    for (auto [number, fold] : llvm::enumerate(kernel.folds))
      finishFold(fold, start, getParts(start.vector, number));
}

void ChannelTile::emit(Steps &steps) {
  for (Step &step : steps) {
    const auto *loop = static_cast<const RowLoop *>(step.schedule.get());
    if (!loop)
      emitControl(e, step, [&](Steps &body) { emit(body); });
    else if (loop->transposes)
      emitTransposingCopy(std::get<Kernel>(step));
    else
      emitPass(std::get<Kernel>(step), *loop);
  }
}

void emitChannelTile(Emitter &e, Step &channels, ArrayRef<Extent> origin,
                     int64_t count, MapEmitter emitOwnMaps) {
  ChannelTile{e, ChannelTiling::of(channels), origin, count, emitOwnMaps}.emit(
      std::get<Channels>(channels).body);
}

/// Loops along the next axis after those of `origin`. Whole tiles come first,
/// and narrower ones take what is left.
static void emitChannelLoops(Emitter &e, Step &step, Shape origin,
                             int64_t count) {
  const ChannelTiling &tiling = ChannelTiling::of(step);
  const Shape &shape = std::get<Channels>(step).shape;
  const size_t axis = origin.size();
  if (axis == shape.size())
    return emitChannelTile(
        e, step, origin, count,
        [&](const Kernel &kernel, MutableArrayRef<Value> values) {
          emitMaps(e, kernel, values, tiling.lanes);
        });

  const Extent &extent = shape[axis];
  SmallVector<int64_t> widths{1};
  if (const int64_t whole = tiling.getTileChannels(); axis == tiling.axis)
    widths = extent.isStatic()
                 ? SmallVector<int64_t>{whole, extent.getStatic() % whole}
                 : SmallVector<int64_t>{whole, tiling.getVectorChannels(), 1};
  origin.emplace_back();
  Extent from = 0;
  for (const int64_t width : widths) {
    if (from == extent)
      break;
    const Extent to = extent.isStatic() ? extent - (extent - from).mod(width)
                                        : extent.floorDiv(width) * width;
    e.loop(from, to, width, [&](const Extent &start) {
      origin.back() = start;
      emitChannelLoops(e, step, origin, axis == tiling.axis ? width : count);
    });
    from = to;
  }
}

void emitChannels(Emitter &e, Step &channels) {
  emitChannelLoops(e, channels, {}, 1);
}

} // namespace rnnc
