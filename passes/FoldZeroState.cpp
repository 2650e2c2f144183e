#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Constant.h"
#include "ir/eval/Element.h"

#include <cmath>

namespace rnnc {

#define GEN_PASS_DEF_FOLDZEROSTATE
#include "passes/Passes.h.inc"

/// Zero times an infinity or a NaN is not zero, so the weights must be known.
static bool isFinite(Value array) {
  const DType dtype = getHostType(elementTypeOf(array));
  return !isFloat(dtype) || allElements(array, [&](ArrayRef<char> bytes) {
    return std::isfinite(loadElement(dtype, bytes.data(), 0).real);
  });
}

///   contract(0, weights) + init   =>   init
static LogicalResult dropZeroProduct(ContractOp op, PatternRewriter &rewriter) {
  if ((!(isZero(op.getLhs()) && isFinite(op.getRhs())) &&
       !(isZero(op.getRhs()) && isFinite(op.getLhs()))) ||
      (op.getScale() && !isFinite(op.getScale())))
    return rewriter.notifyMatchFailure(op, "the product may not be zero");
  ArrayBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, op.getInit() ? op.getInit() : b.zeros(op.getType()));
  return success();
}

/// Exporters store a zero state in full, for every sequence of a batch. One
/// broadcast element takes no room in the library.
template <typename Op>
static LogicalResult broadcastZeros(Op op, PatternRewriter &rewriter) {
  for (OpOperand &operand : op->getOpOperands()) {
    Value array = operand.get();
    if (typeOf(array).getNumElements() == 0 || matchSplat(array) ||
        !isZero(array))
      continue;
    Value zeros = ArrayBuilder(op.getLoc(), rewriter).zeros(typeOf(array));
    rewriter.modifyOpInPlace(op, [&] { operand.set(zeros); });
    return success();
  }
  return rewriter.notifyMatchFailure(op, "no operand is a stored zero");
}

namespace {
struct FoldZeroState : impl::FoldZeroStateBase<FoldZeroState> {
protected:
  void runOnOperation() override {
    rewrite(getOperation(), dropZeroProduct, broadcastZeros<ScanOp>,
            broadcastZeros<MapOp>);
  }
};
} // namespace

} // namespace rnnc
