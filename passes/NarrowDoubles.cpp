#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Trained.h"

namespace rnnc {

#define GEN_PASS_DEF_NARROWDOUBLES
#include "passes/Passes.h.inc"

/// A shorter sum or row is more likely exact arithmetic, such as the difference
/// of two times, than a layer.
constexpr int64_t kShortestLayer = 8;

namespace {
struct NarrowDoubles : impl::NarrowDoublesBase<NarrowDoubles> {
protected:
  void runOnOperation() override {
    rounded.clear();
    getOperation().walk([&](ContractOp product) { narrow(product); });
    getOperation().walk([&](GatherOp gather) { narrow(gather); });
    cleanUp(getOperation());
  }

private:
  Value round(Value array);
  bool holdsDoubleWeights(Value array) {
    return elementTypeOf(array).isF64() && hasTrainedMark(array) &&
           holdsTrainedWeights(round(array));
  }
  void narrow(ContractOp product);
  void narrow(GatherOp gather);

  DenseMap<Value, Value> rounded;
};
} // namespace

/// The array in float32. It is rounded under its views, where no element
/// repeats.
Value NarrowDoubles::round(Value array) {
  if (const Value known = rounded.lookup(array))
    return known;
  auto view = array.getDefiningOp<ViewOp>();
  const Value source = view ? round(view.getSource()) : Value();
  ArrayBuilder b(array.getLoc(), &getContext());
  b.setInsertionPointAfterValue(array);
  const Value result = view ? b.view(source, view.getAccess(), shapeOf(view))
                            : b.convertFloats(array, b.getF32Type());
  return rounded[array] = result;
}

///   contract(x, W, b)   =>   extf(contract(truncf(x), truncf(W))) + b
void NarrowDoubles::narrow(ContractOp product) {
  if (!provablyAtMost(kShortestLayer, rnnc::product(product.getDepth())) ||
      !(holdsDoubleWeights(product.getRhs()) ||
        holdsDoubleWeights(product.getLhs())))
    return;
  const Value lhs = round(product.getLhs()), rhs = round(product.getRhs());
  ArrayBuilder b(product.getLoc(), product);
  Value sum = b.convertFloats(b.contract(lhs, rhs, product.getDepth().size()),
                              b.getF64Type());
  if (product.getInit())
    sum = b.apply<arith::AddFOp>({sum, product.getInit()});
  product.replaceAllUsesWith(sum);
}

///   gather(table, i)   =>   extf(gather(truncf(table), i))
void NarrowDoubles::narrow(GatherOp gather) {
  const Value table = gather.getTable();
  if (gather.getIndices().size() == rankOf(table) ||
      !provablyAtMost(kShortestLayer, shapeOf(table).back()) ||
      !holdsDoubleWeights(table))
    return;
  ArrayBuilder b(gather.getLoc(), gather);
  gather.replaceAllUsesWith(b.convertFloats(
      b.gather(round(table), gather.getIndices()), b.getF64Type()));
}

} // namespace rnnc
