#include "passes/MergeEqual.h"

#include "passes/Rewriting.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace rnnc {

/// With more scans and branches than this, each is marked with a hash of what
/// it reads, so that CSE compares few of them. The mark has a price: two whose
/// operands are only merged in the same run stay apart.
constexpr size_t kMostUnmarkedRegions = 64;
constexpr StringLiteral kReadsMark = "rnn.reads";

void mergeEqualOperations(func::FuncOp model) {
  SmallVector<Operation *> owners;
  model.walk([&](Operation *op) {
    if (isa<IfOp, ScanOp>(op))
      owners.push_back(op);
  });
  IRRewriter rewriter(model.getContext());
  const bool marks = owners.size() > kMostUnmarkedRegions;
  if (marks)
    for (Operation *op : owners)
      op->setAttr(kReadsMark,
                  rewriter.getI64IntegerAttr(static_cast<int64_t>(
                      llvm::hash_combine_range(getReadValues(op)))));
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, model);
  if (marks)
    model.walk([](Operation *op) { op->removeDiscardableAttr(kReadsMark); });
}

} // namespace rnnc
