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

using PlacedSlot = std::pair<const Tile *, TileSlot>;

static void emitEpilogues(Emitter &e, MutableArrayRef<PlacedSlot> slots) {
  for (auto &[tile, slot] : slots) {
    for (unsigned sum = 0; sum < tile->kernel.sums.size(); ++sum)
      tile->fetch(slot, sum);
    for (const Kernel::Transfer &input : tile->kernel.inputs)
      slot.values[input.value] = tile->load(input.ref, slot);
  }
  if (slots[0].first->kernel.inFixedPoint)
    for (auto &[tile, slot] : slots)
      tile->emitFixedMaps(slot.values);
  else
    weave(e, slots.size(), [&](size_t index) {
      auto &[tile, slot] = slots[index];
      emitMaps(e, tile->kernel, slot.values, tile->width);
    });
  for (size_t at = 0; at < slots[0].first->kernel.outputs.size(); ++at) {
    for (const auto &[tile, slot] : slots) {
      const Kernel::Transfer &output = tile->kernel.outputs[at];
      tile->store(output.ref, slot, slot.values[output.value]);
    }
  }
}

void emitTiles(ArrayRef<Tile> tiles) {
  SmallVector<PlacedSlot> all;
  for (const Tile &tile : tiles) {
    SmallVector<TileSlot> slots;
    for (int64_t row = 0; row < tile.rows; ++row)
      for (int64_t vector = 0; vector < tile.getVectors(); ++vector)
        slots.push_back(
            {row, vector, SmallVector<Value>(tile.kernel.numValues)});
    for (const TiledGroup &group : tile.groups)
      emitSums(tile, group, slots);
    for (TileSlot &slot : slots)
      all.emplace_back(&tile, std::move(slot));
  }
  Emitter &e = tiles[0].e;
  const size_t woven = e.target.isMicrocontroller ? 1 : kWovenEpilogues;
  for (size_t first = 0; first < all.size(); first += woven)
    emitEpilogues(e, MutableArrayRef(all).drop_front(first).take_front(woven));
}

} // namespace rnnc
