#include "passes/Passes.h"
#include "passes/Rewriting.h"
#include "passes/Rounding.h"

#include "ir/Constant.h"

namespace rnnc {

#define GEN_PASS_DEF_NARROWTABLES
#include "passes/Passes.h.inc"

/// A narrower row is more likely a list of exact values than an embedding, and
/// its scale would take back most of the saving.
constexpr int64_t kNarrowestEmbedding = 8;

namespace {
struct NarrowTables : impl::NarrowTablesBase<NarrowTables> {
  using Base::Base;

protected:
  void runOnOperation() override {
    tables.clear();
    getOperation().walk([&](GatherOp gather) { narrow(gather); });
    cleanUp(getOperation());
  }

private:
  struct Table {
    Value elements, scales;
  };
  Table round(Value table);
  void narrow(GatherOp gather);

  DenseMap<Value, Table> tables;
};
} // namespace

NarrowTables::Table NarrowTables::round(Value table) {
  std::optional<ConstantView> view = ConstantView::match(table);
  std::optional<SmallVector<int64_t>> shape = tryStatic(shapeOf(table));
  if (!view || !shape || !elementTypeOf(table).isF32() ||
      shape->back() < kNarrowestEmbedding ||
      llvm::product_of(*shape) > view->storage.getNumElements())
    return {};
  std::optional<RoundedRows> rows =
      roundRows(getRawData(view->storage), view->layout, *shape, shape->back(),
                halves ? WeightType::F16 : WeightType::Int8);
  if (!rows) {
    emitWarning(table.getLoc(), "a table stays in float32, because it has a "
                                "value that the narrower type cannot hold");
    return {};
  }
  ArrayBuilder b(table.getLoc(), &getContext());
  b.setInsertionPointAfterValue(table);
  if (halves)
    return {b.constant(*shape, b.getF16Type(), rows->elements), {}};
  return {
      b.constant(*shape, b.getI8Type(), rows->elements),
      b.constant(ArrayRef(*shape).drop_back(), b.getF32Type(), rows->scales)};
}

///   gather(table, i)   =>   gather(bytes, i) * gather(scales, i)
void NarrowTables::narrow(GatherOp gather) {
  if (gather.getIndices().size() == rankOf(gather.getTable()))
    return;
  auto [entry, isNew] = tables.try_emplace(gather.getTable());
  if (isNew)
    entry->second = round(gather.getTable());
  const Table &table = entry->second;
  if (!table.elements)
    return;

  ArrayBuilder b(gather.getLoc(), gather);
  SmallVector<Value> rows{b.gather(table.elements, gather.getIndices())};
  if (table.scales)
    rows.push_back(b.insertAxis(b.gather(table.scales, gather.getIndices()),
                                rankOf(gather) - 1, shapeOf(gather).back()));
  gather.replaceAllUsesWith(
      b.map(rows, [](ImplicitLocOpBuilder &body, ValueRange scalars) -> Value {
        if (scalars.size() == 1)
          return arith::ExtFOp::create(body, body.getF32Type(), scalars[0]);
        return arith::MulFOp::create(
            body, arith::SIToFPOp::create(body, body.getF32Type(), scalars[0]),
            scalars[1]);
      }));
  gather.erase();
}

} // namespace rnnc
