// What several passes need.

#ifndef RNNC_PASSES_REWRITING_H
#define RNNC_PASSES_REWRITING_H

#include "ir/dialect/ArrayBuilder.h"

#include "mlir/IR/PatternMatch.h"

namespace rnnc {

/// Applies the patterns until nothing changes. On the way it composes views,
/// folds constants and removes dead operations.
void applyPatterns(func::FuncOp model, RewritePatternSet &&patterns);
/// The same, for patterns that are functions.
template <typename... Ops>
void rewrite(func::FuncOp model,
             LogicalResult (*...functions)(Ops, PatternRewriter &)) {
  RewritePatternSet patterns(model.getContext());
  (patterns.add(functions), ...);
  applyPatterns(model, std::move(patterns));
}

/// The same, with no patterns of the caller's.
inline void cleanUp(func::FuncOp model) { rewrite(model); }

/// The same map, contraction or reduction of other operands, which may have
/// other leading axes.
Value rebuild(ArrayBuilder &b, Operation *op, ValueRange operands);

/// The same computation, view, reshape, concatenation or sort, for operands
/// that all have one more axis at the front.
Value rebuildStacked(ArrayBuilder &b, Operation *op, ValueRange operands);

/// To compute only a view of `op`'s result, `rebuild` it on views of its
/// operands. This gives those, each made by a call of `view`.
SmallVector<Value>
viewOperands(Operation *op, const Access &access, ArrayRef<Extent> shape,
             function_ref<Value(Value, const Access &, ArrayRef<Extent>)> view);

/// Whether the map adds its two operands and does no more.
bool isAddition(MapOp map);

/// The array under any views.
Value getViewedValue(Value array);

/// The operands, and what the operation's regions read from outside.
SetVector<Value> getReadValues(Operation *op);

/// Whether the operation cannot fail, and has no region but a map's.
bool isSafeAnywhere(Operation *op);

/// Moves out of a scan what is the same at every step.
void hoistInvariants(ScanOp scan);

/// What one step of a scan yields.
struct CellResults {
  SmallVector<Value> next, outputs;
};

/// Writes one step of a scan out, with no product marked as hoisted.
CellResults inlineCell(ArrayBuilder &b, ScanOp scan, ValueRange state,
                       ValueRange slices);

} // namespace rnnc

#endif // RNNC_PASSES_REWRITING_H
