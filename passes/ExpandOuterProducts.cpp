#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Subnormals.h"

namespace rnnc {

#define GEN_PASS_DEF_EXPANDOUTERPRODUCTS
#include "passes/Passes.h.inc"

///   contract(v[n, m, 1], k[n, m, 1], s)   =>   v[n, m] * k[n, m] + s
static LogicalResult expandOuterProduct(ContractOp op,
                                        PatternRewriter &rewriter) {
  if (product(op.getDepth()) != 1 || !elementTypeOf(op.getLhs()).isF32() ||
      !elementTypeOf(op.getRhs()).isF32() || keepsSubnormals(op))
    return rewriter.notifyMatchFailure(op, "it is no single, plain product");
  if (!op.getDepth().empty() &&
      (ConstantView::match(op.getLhs()) || ConstantView::match(op.getRhs())))
    return rewriter.notifyMatchFailure(op, "it is a layer with one input");

  ArrayBuilder b(op.getLoc(), rewriter);
  const Access first = Access::fromAxes(
      llvm::to_vector(llvm::seq<int64_t>(rankOf(op))), rankOf(op.getLhs()));
  Value result =
      b.apply<arith::MulFOp>({b.view(op.getLhs(), first, shapeOf(op)),
                              b.view(op.getRhs(), first, shapeOf(op))});
  if (op.getInit())
    result = b.apply<arith::AddFOp>({result, op.getInit()});
  rewriter.replaceOp(op, result);
  return success();
}

namespace {
struct ExpandOuterProducts
    : impl::ExpandOuterProductsBase<ExpandOuterProducts> {
protected:
  void runOnOperation() override {
    rewrite(getOperation(), expandOuterProduct);
  }
};
} // namespace

} // namespace rnnc
