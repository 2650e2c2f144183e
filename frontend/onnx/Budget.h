// Keeps the work of an import within ir/Limits.h.

#ifndef RNNC_FRONTEND_ONNX_BUDGET_H
#define RNNC_FRONTEND_ONNX_BUDGET_H

#include "ir/dialect/Ops.h"

#include "mlir/IR/PatternMatch.h"
#include "llvm/Support/Error.h"

namespace rnnc {

struct ModelFile;

/// Refuses a model that would be too large or too deep with its functions
/// inlined, without inlining them.
llvm::Error checkInlinedSize(const ModelFile &file);

/// Listens to the importer's builder, and adds up what it folds.
class Budget : public RewriterBase::Listener {
public:
  /// Reading a constant of the file is free, and raises the limits on folding.
  void addWeights(ElementsAttr weights);
  /// Counts one more node. The error says which limit has been passed.
  llvm::Error admitNode();

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override;
  void notifyOperationErased(Operation *op) override;

private:
  DenseSet<Attribute> constants;
  int64_t nodes = 0, weightBytes = 0, foldedBytes = 0, foldingSteps = 0;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_BUDGET_H
