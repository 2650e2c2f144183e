// One tile's loads, epilogue and stores.

#include "codegen/cpu/Tile.h"

#include "codegen/emit/VectorMath.h"

namespace rnnc {

/// How many epilogues are woven together. More would only spill.
constexpr size_t kWovenEpilogues = 3;

Tile::Part Tile::locate(const Ref &ref, const TileSlot &slot) const {
  const int64_t lane = slot.vector * width;
  Part part{ref.advance(tiling.laneAxis, lane),
            {width, std::min(width, positions - lane),
             ref.layout.strides[tiling.laneAxis]}};
  if (const auto *columns = findColumns(ref))
    part = {(*columns)[slot.vector], {width, width, 1}};
  part.ref = part.ref.advance(tiling.rowAxis, slot.row).locate(origin);
  return part;
}

Value Tile::load(const Ref &ref, const TileSlot &slot) const {
  const Part part = locate(ref, slot);
  return e.load(part.ref, part.lanes);
}

void Tile::store(const Ref &ref, const TileSlot &slot, Value vector) const {
  const Part part = locate(ref, slot);
  e.store(part.ref, part.lanes, vector);
}

void Tile::park(TileSlot &slot, unsigned sum) const {
  Value &value = slot.values[kernel.sums[sum].value];
  const int64_t place =
      (slot.row * getVectors() + slot.vector) * kernel.sums.size() + sum;
  Value address = e.advance(parking, e.getF32Type(), place * e.target.lanes);
  LLVM::StoreOp::create(e, value, address, /*alignment=*/4 * width,
                        /*isVolatile=*/true);
  value = address;
}

Value Tile::fetch(TileSlot &slot, unsigned sum) const {
  Value &value = slot.values[kernel.sums[sum].value];
  if (value && value.getType() == e.getPointerType())
    value =
        LLVM::LoadOp::create(e, VectorType::get(width, e.getF32Type()), value,
                             /*alignment=*/4 * width, /*isVolatile=*/true);
  return value;
}

/// An epilogue is one long chain of dependent operations. Taking those of a few
/// slots in turn lets each fill the others' latency.
static void weaveMaps(const Tile &tile, MutableArrayRef<TileSlot> slots) {
  Emitter &e = tile.e;
  std::array<Block, kWovenEpilogues> strands;
  for (auto [slot, strand] : llvm::zip(slots, strands)) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(&strand);
    emitMaps(e, tile.kernel, slot.values, tile.width);
  }
  while (!strands[0].empty())
    for (Block &strand : MutableArrayRef(strands.data(), slots.size()))
      strand.front().moveBefore(e.getInsertionBlock(), e.getInsertionPoint());
}

static void emitEpilogues(const Tile &tile, MutableArrayRef<TileSlot> slots) {
  const Kernel &kernel = tile.kernel;
  for (TileSlot &slot : slots) {
    for (unsigned sum = 0; sum < kernel.sums.size(); ++sum)
      tile.fetch(slot, sum);
    for (const Kernel::Transfer &input : kernel.inputs)
      slot.values[input.value] = tile.load(input.ref, slot);
  }
  if (kernel.inFixedPoint)
    for (TileSlot &slot : slots)
      tile.emitFixedMaps(slot.values);
  else
    weaveMaps(tile, slots);
  for (const Kernel::Transfer &output : kernel.outputs)
    for (const TileSlot &slot : slots)
      tile.store(output.ref, slot, slot.values[output.value]);
}

void emitTile(const Tile &tile) {
  SmallVector<TileSlot> slots;
  for (int64_t row = 0; row < tile.rows; ++row)
    for (int64_t vector = 0; vector < tile.getVectors(); ++vector)
      slots.push_back({row, vector, SmallVector<Value>(tile.kernel.numValues)});

  for (const TiledGroup &group : tile.groups)
    emitSums(tile, group, slots);
  const size_t woven = tile.e.target.isMicrocontroller ? 1 : kWovenEpilogues;
  for (size_t first = 0; first < slots.size(); first += woven)
    emitEpilogues(tile,
                  MutableArrayRef(slots).drop_front(first).take_front(woven));
}

} // namespace rnnc
