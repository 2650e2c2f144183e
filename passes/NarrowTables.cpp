#include "passes/Balancing.h"
#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/External.h"
#include "ir/dialect/Trained.h"

namespace rnnc {

#define GEN_PASS_DEF_NARROWTABLES
#include "passes/Passes.h.inc"

constexpr StringLiteral kWayOut =
    "compile without --external-weights, or with wider --weights";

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
    /// Bytes have a scale for each row, and uneven columns a factor each.
    Value elements, scales, factors;
  };
  Table round(Value table);
  void narrow(GatherOp gather);

  DenseMap<Value, Table> tables;
};
} // namespace

NarrowTables::Table NarrowTables::round(Value table) {
  std::optional<ConstantView> view = ConstantView::match(table);
  std::optional<SmallVector<int64_t>> shape = tryStatic(shapeOf(table));
  if (!view || !shape || !holdsTrainedWeights(table) ||
      llvm::is_contained(*shape, 0) || shape->back() < kNarrowestEmbedding ||
      llvm::product_of(*shape) > view->storage.getNumElements())
    return {};
  const bool asHalves = halves || getLeastBits(table) == 16;
  const WeightType type = asHalves ? WeightType::F16 : WeightType::Int8;
  const WeightRows weights{getRawData(view->storage), view->layout, *shape,
                           SmallVector<bool>(shape->size() - 1)};
  Balance balance = balanceTable(weights, type);
  auto keep = [&](Loss loss) {
    if (failed(keepFloats(table.getLoc(), type, loss,
                          isExternal(table) ? kWayOut : "")))
      signalPassFailure();
    return Table();
  };
  if (losesColumn({&weights}, balance.shifts, type))
    return keep(Loss::Column);
  if (isExternal(table)) {
    if (balance.lostColumn) {
      balance.refuse(table.getLoc(), type).attachNote() << kWayOut;
      signalPassFailure();
    }
    balance = {};
  }
  std::optional<RoundedRows> rows =
      roundRows(weights, balance.shifts, shape->back(), type);
  if (!rows)
    return keep(Loss::Weight);
  ArrayBuilder b(table.getLoc(), &getContext());
  b.setInsertionPointAfterValue(table);
  auto store = [&](ArrayRef<int64_t> extents, Type element,
                   ArrayRef<char> bytes) {
    const uint64_t origin = getExternalOrigin(view->storage);
    return origin ? b.constant(getExternalConstant(
                        RankedTensorType::get(extents, element), origin,
                        HeapAsmResourceBlob::allocateAndCopyWithAlign(
                            bytes, alignof(int64_t))))
                  : b.constant(extents, element, bytes);
  };
  Table result;
  result.elements = store(
      *shape, asHalves ? Type(b.getF16Type()) : b.getI8Type(), rows->elements);
  if (!asHalves)
    result.scales =
        store(ArrayRef(*shape).drop_back(), b.getF32Type(), rows->scales);
  if (!balance.shifts.empty())
    result.factors =
        b.constant(shape->back(), b.getF32Type(), balance.getFactors());
  return result;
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
  if (table.factors)
    rows.push_back(b.broadcast(table.factors, shapeOf(gather)));
  gather.replaceAllUsesWith(
      b.map(rows, [&](ImplicitLocOpBuilder &body, ValueRange scalars) {
        const Type f32 = body.getF32Type();
        Value value =
            table.scales ? Value(arith::SIToFPOp::create(body, f32, scalars[0]))
                         : arith::ExtFOp::create(body, f32, scalars[0]);
        for (Value factor : scalars.drop_front())
          value = arith::MulFOp::create(body, value, factor);
        return value;
      }));
  gather.erase();
}

} // namespace rnnc
