#include "ir/dialect/Chain.h"
#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Subnormals.h"

namespace rnnc {

#define GEN_PASS_DEF_CHAINSUMS
#include "passes/Passes.h.inc"

/// Each further term builds the chain anew, which takes quadratic time.
constexpr size_t kMostLinks = 32;

/// Adds a product to whatever it is added to, so that the terms share one
/// accumulator.
///
///   (contract(x, W) + b) + (contract(h, R) + c)
///       =>   contract(h, R, contract(x, W, b + c))
static LogicalResult chainSums(MapOp map, PatternRewriter &rewriter) {
  if (!isAddition(map))
    return rewriter.notifyMatchFailure(map, "it is no plain addition");
  if (keepsSubnormals(map))
    return rewriter.notifyMatchFailure(map, "a product would flush an addend");

  SmallVector<ContractOp> links;
  SmallVector<Value> addends;
  for (Value operand : map.getInputs()) {
    if (operand.hasOneUse() && operand.getParentBlock() == map->getBlock()) {
      const Chain chain(operand);
      llvm::append_range(links, chain.links);
      operand = chain.init;
    }
    if (operand)
      addends.push_back(operand);
  }
  if (links.empty())
    return rewriter.notifyMatchFailure(map, "no product is read only here");
  if (links.size() > kMostLinks)
    return rewriter.notifyMatchFailure(map, "the chain is long enough");

  // A kernel reads a sum's initial value before it runs its maps. So if a map
  // computes the addend, chaining would force that map into a separate kernel.
  if (addends.size() == 1 ? isComputation(addends[0].getDefiningOp())
                          : !llvm::all_of(addends, ConstantView::match))
    return rewriter.notifyMatchFailure(map,
                                       "the addition is best left for last");

  ArrayBuilder b(map.getLoc(), rewriter);
  Value sum = addends.size() == 2 ? rebuild(b, map, addends)
              : addends.empty()   ? Value()
                                  : addends[0];
  for (ContractOp link : links) {
    // Users know a dense layer by its product, and not by the bias.
    b.setLoc(link.getLoc());
    sum = b.contract(link.getLhs(), link.getRhs(), link.getDepth().size(), sum,
                     link.getScale(), link.getRoundsOperand());
  }
  rewriter.replaceOp(map, sum);
  for (ContractOp link : llvm::reverse(links))
    rewriter.eraseOp(link);
  return success();
}

namespace {
struct ChainSums : impl::ChainSumsBase<ChainSums> {
protected:
  void runOnOperation() override { rewrite(getOperation(), chainSums); }
};
} // namespace

} // namespace rnnc
