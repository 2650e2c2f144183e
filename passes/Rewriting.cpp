#include "passes/Rewriting.h"

#include "ir/dialect/Subnormals.h"
#include "ir/dialect/Trained.h"
#include "ir/eval/Fold.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

namespace rnnc {

static LogicalResult composeViews(ViewOp op, PatternRewriter &rewriter) {
  if (!op.getSource().getDefiningOp<ViewOp>())
    return rewriter.notifyMatchFailure(op, "the source is no view");
  ArrayBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, b.view(op.getSource(), op.getAccess(), shapeOf(op)));
  return success();
}

template <typename Op>
static LogicalResult foldConstants(Op op, PatternRewriter &rewriter) {
  ArrayBuilder b(op.getLoc(), rewriter);
  Value folded = foldOperation(b, op);
  if (!folded)
    return rewriter.notifyMatchFailure(op, "the result is not known");
  rewriter.replaceOp(op, folded);
  return success();
}

void applyPatterns(func::FuncOp model, RewritePatternSet &&patterns) {
  patterns.add(composeViews);
  patterns.add(foldConstants<MapOp>);
  patterns.add(foldConstants<ContractOp>);
  // Stopping short of a fixed point would cost speed, but nothing else.
  (void)applyPatternsGreedily(
      model, std::move(patterns),
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .enableFolding(false)
          .enableConstantCSE(false)
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
}

/// Gives `result`, which takes the place of `op`, the same mark.
static Value inheritMark(Operation *op, Value result) {
  if (Operation *heir = result.getDefiningOp();
      keepsSubnormals(op) && heir && heir->getName() == op->getName())
    keepSubnormals(heir);
  return result;
}

static Value rebuildUnmarked(ArrayBuilder &b, Operation *op,
                             ValueRange operands) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return b.contract(operands[0], operands[1], contract.getDepth().size(),
                      contract.getInit() ? operands[2] : Value(),
                      contract.getScale() ? operands.back() : Value(),
                      contract.getRoundsOperand());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return b.reduce(reduce.getCombiner(), operands[0],
                    reduce.getDepth().size());
  auto map = cast<MapOp>(op);
  return b.map(operands, [&](ImplicitLocOpBuilder &body, ValueRange scalars) {
    IRMapping mapping;
    mapping.map(map.getBody()->getArguments(), scalars);
    for (Operation &scalar : map.getBody()->without_terminator())
      body.clone(scalar, mapping);
    return mapping.lookup(map.getYielded());
  });
}

Value rebuild(ArrayBuilder &b, Operation *op, ValueRange operands) {
  return inheritMark(op, rebuildUnmarked(b, op, operands));
}

Value rebuildStacked(ArrayBuilder &b, Operation *op, ValueRange operands) {
  const ArrayRef<Extent> shape =
      getStackedType(op->getResult(0).getType(), shapeOf(operands[0])[0])
          .getShape();
  if (auto view = dyn_cast<ViewOp>(op))
    return b.view(operands[0], view.getAccess().withLeadingAxis(), shape);
  if (isa<ReshapeOp>(op))
    return b.reshape(operands[0], shape);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return b.concat(operands, concat.getAxis() + 1);
  if (auto sort = dyn_cast<SortOp>(op))
    return inheritMark(op, b.sort(operands[0], sort.getDescending()));
  if (auto dft = dyn_cast<DftOp>(op))
    return b.dft(operands[0], dft.getInverse(), dft.isReal(),
                 dft.getWindow() ? operands[1] : Value(), dft.getPower());
  return rebuild(b, op, operands);
}

SmallVector<Value> viewOperands(
    Operation *op, const Access &access, ArrayRef<Extent> shape,
    function_ref<Value(Value, const Access &, ArrayRef<Extent>)> view) {
  return llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    const ArrayRef<Extent> depth =
        shapeOf(operand).drop_front(rankOf(op->getResult(0)));
    Shape whole(shape);
    llvm::append_range(whole, depth);
    return view(operand, access.withTrailingAxes(depth.size()), whole);
  });
}

bool isAddition(MapOp map) {
  Operation *add = map.getYielded().getDefiningOp();
  return map.getNumOperands() == 2 &&
         isa_and_nonnull<arith::AddFOp, arith::AddIOp>(add) &&
         llvm::all_of(add->getOperands(), llvm::IsaPred<BlockArgument>) &&
         add->getOperand(0) != add->getOperand(1);
}

Value getViewedValue(Value array) {
  while (auto view = array.getDefiningOp<ViewOp>())
    array = view.getSource();
  return array;
}

SetVector<Value> getReadValues(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

bool isSafeAnywhere(Operation *op) {
  return isa<ConstantOp, ExtentsOp, IotaOp, SeedOp, ViewOp, ReshapeOp, ConcatOp,
             MapOp, ContractOp, ReduceOp, DftOp>(op);
}

void hoistInvariants(ScanOp scan) {
  for (Operation &op : llvm::make_early_inc_range(*scan.getBody())) {
    if (!(isSafeAnywhere(&op) || isa<RequireOp>(op)) ||
        !llvm::all_of(op.getOperands(), [&](Value operand) {
          return scan.isDefinedOutside(operand);
        }))
      continue;
    op.moveBefore(scan);
    // `hoisted` referred to the scan that the product has just left.
    if (auto contract = dyn_cast<ContractOp>(op))
      contract.setHoisted(false);
  }
}

CellResults inlineCell(ArrayBuilder &b, ScanOp scan, ValueRange state,
                       ValueRange slices) {
  IRMapping values;
  // A stored initial state must not be taken for the weights of a product.
  for (auto [carry, value] : llvm::zip(scan.getCarries(), state))
    values.map(carry, keepExact(b, value));
  values.map(scan.getSlices(), slices);
  for (Operation &op : scan.getBody()->without_terminator())
    if (auto contract = dyn_cast<ContractOp>(b.clone(op, values)))
      contract.setHoisted(false);
  auto find = [&](Value value) { return values.lookupOrDefault(value); };
  return {llvm::map_to_vector(scan.getNextCarries(), find),
          llvm::map_to_vector(scan.getStepOutputs(), find)};
}

} // namespace rnnc
