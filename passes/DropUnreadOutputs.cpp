#include "ir/dialect/Scans.h"
#include "passes/Passes.h"
#include "passes/Rewriting.h"

namespace rnnc {

#define GEN_PASS_DEF_DROPUNREADOUTPUTS
#include "passes/Passes.h.inc"

/// Reads the last step of an output from the final state instead.
///
///   h, y = scan { ... yield n, n }; y[-1]   =>   h
static LogicalResult readFinalState(ViewOp view, PatternRewriter &rewriter) {
  auto scan = view.getSource().getDefiningOp<ScanOp>();
  if (!scan || scan.getLengths() || scan.getGuarded())
    return rewriter.notifyMatchFailure(view,
                                       "the last position may be padding");
  const unsigned number = cast<OpResult>(view.getSource()).getResultNumber();
  if (number < scan.getNumCarries())
    return rewriter.notifyMatchFailure(view, "it reads a state already");
  const auto state = llvm::find(scan.getNextCarries(),
                                scan.getBody()->back().getOperand(number));
  if (state == scan.getNextCarries().end())
    return rewriter.notifyMatchFailure(view, "the output is not a state");

  Access access = view.getAccess();
  if (access.start[0] != (scan.getReverse() ? 0 : scan.getSteps() - 1) ||
      llvm::any_of(access.steps,
                   [](const Shape &step) { return step[0] != 0; }))
    return rewriter.notifyMatchFailure(view, "it reads other steps");
  access.start.erase(access.start.begin());
  for (Shape &step : access.steps)
    step.erase(step.begin());
  ArrayBuilder b(view.getLoc(), rewriter);
  rewriter.replaceOp(
      view, b.view(scan.getResult(state - scan.getNextCarries().begin()),
                   access, shapeOf(view)));
  return success();
}

static LogicalResult dropUnread(ScanOp scan, PatternRewriter &rewriter) {
  Block *body = scan.getBody();
  const unsigned carries = scan.getNumCarries();
  BitVector arguments(body->getNumArguments()), results(scan.getNumResults());
  for (OpResult result : scan.getResults())
    results[result.getResultNumber()] = result.use_empty();
  for (BlockArgument argument : body->getArguments()) {
    const unsigned number = argument.getArgNumber();
    arguments[number] = argument.use_empty();
    if (number < carries)
      results[number] = arguments[number] = arguments[number] &&
                                            results[number] &&
                                            !(number == 0 && scan.getGuarded());
  }
  if (arguments.none() && results.none())
    return rewriter.notifyMatchFailure(scan, "everything is read");

  SmallVector<Value> inits, sliced;
  for (unsigned number = 0; number < arguments.size(); ++number)
    if (!arguments[number])
      (number < carries ? inits : sliced).push_back(scan.getOperand(number));
  body->eraseArguments(arguments);
  rewriter.modifyOpInPlace(&body->back(),
                           [&] { body->back().eraseOperands(results); });

  auto kept = rebuildScan(rewriter, scan, inits, sliced).getResults().begin();
  for (OpResult result : scan.getResults())
    if (!results[result.getResultNumber()])
      rewriter.replaceAllUsesWith(result, *kept++);
  rewriter.eraseOp(scan);
  return success();
}

namespace {
struct DropUnreadOutputs : impl::DropUnreadOutputsBase<DropUnreadOutputs> {
protected:
  void runOnOperation() override {
    rewrite(getOperation(), readFinalState, dropUnread);
  }
};
} // namespace

} // namespace rnnc
