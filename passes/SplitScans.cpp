// Takes a cell with a matrix state apart, along the cycles of its data flow.
// In an mLSTM, the stabiliser m does not depend on the memory C:
//
//   scan { m = max(m + f, i); k = exp(i - m); C = C + v * k; y = C q / d }
//       =>   m = scan { m = max(m + f, i) }
//            k = exp(i - m)
//            s = scan { C = C + v * k; s = C q }
//            y = s / d
//
// No value with as many axes as the matrix is stored between the parts.

#include "ir/dialect/Scans.h"
#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SCCIterator.h"

#include <deque>

namespace {
/// A carry, or the result of an operation of the cell that is not a view.
struct CellNode {
  mlir::Value value;
  /// What must be computed before it, or in the same scan.
  llvm::SmallVector<CellNode *> needs = {};
};
} // namespace

template <> struct llvm::GraphTraits<CellNode *> {
  using NodeRef = CellNode *;
  using ChildIteratorType = CellNode **;
  static NodeRef getEntryNode(NodeRef node) { return node; }
  // NOLINTBEGIN: LLVM's spelling.
  static CellNode **child_begin(NodeRef node) { return node->needs.begin(); }
  static CellNode **child_end(NodeRef node) { return node->needs.end(); }
  // NOLINTEND
};

namespace rnnc {

#define GEN_PASS_DEF_SPLITSCANS
#include "passes/Passes.h.inc"

static int64_t countLongAxes(Value array) {
  return rankOf(array) - llvm::count(shapeOf(array), 1);
}

/// How many terms the operation adds up in all; 0 if it is no sum.
static Extent countTerms(Operation *op) {
  return isa_and_nonnull<ContractOp, ReduceOp>(op)
             ? typeOf(op->getOperand(0)).getNumElements()
             : 0;
}

namespace {
class ScanSplitter {
public:
  explicit ScanSplitter(ScanOp scan) : scan(scan), b(scan.getLoc(), scan) {
    for (Value carry : scan.getCarries())
      matrixAxes = std::max(matrixAxes, countLongAxes(carry));
  }
  void run();

private:
  /// Values that depend on one another, or a lone one that is in no cycle.
  struct Part {
    SetVector<Value> values;
    bool isCycle;
  };

  SmallVector<Value> getInputs(Value value);
  std::vector<Part> findParts();
  bool holdsMatrixState(const Part &part) const;
  Value getSequence(Value value);
  void buildScan(const Part &part);

  ScanOp scan;
  ArrayBuilder b;
  int64_t matrixAxes = 0;
  /// Values of the cell, with a first axis of steps.
  DenseMap<Value, Value> sequences;
  /// What other parts, or the scan's outputs, read.
  DenseSet<Value> shared;
};
} // namespace

/// The operands of a result, or the next value of a carry.
SmallVector<Value> ScanSplitter::getInputs(Value value) {
  if (auto carry = dyn_cast<BlockArgument>(value))
    return {scan.getNextCarries()[carry.getArgNumber()]};
  return value.getDefiningOp()->getOperands();
}

/// Each part comes after those that it needs.
std::vector<ScanSplitter::Part> ScanSplitter::findParts() {
  std::deque<CellNode> nodes;
  for (Value carry : scan.getCarries())
    nodes.push_back({carry});
  for (Operation &op : scan.getBody()->without_terminator())
    if (!isa<ViewOp>(op))
      nodes.push_back({op.getResult(0)});
  CellNode root;
  DenseMap<Value, CellNode *> byValue;
  for (CellNode &node : nodes)
    root.needs.push_back(byValue[node.value] = &node);
  for (CellNode &node : nodes) {
    for (Value input : getInputs(node.value)) {
      CellNode *source = byValue.lookup(getViewedValue(input));
      if (source)
        node.needs.push_back(source);
      if (source && countLongAxes(source->value) >= matrixAxes)
        source->needs.push_back(&node);
    }
  }

  std::vector<Part> parts;
  for (auto cycle = llvm::scc_begin(&root); cycle->front() != &root; ++cycle) {
    Part &part = parts.emplace_back();
    for (CellNode *node : *cycle)
      part.values.insert(node->value);
    part.isCycle = cycle.hasCycle() || isa<BlockArgument>(part.values[0]);
    for (Value value : part.values)
      for (Value input : getInputs(value))
        if (!part.values.contains(getViewedValue(input)))
          shared.insert(getViewedValue(input));
  }
  return parts;
}

bool ScanSplitter::holdsMatrixState(const Part &part) const {
  const auto terms = llvm::map_to_vector(part.values, [](Value value) {
    return countTerms(value.getDefiningOp());
  });
  return llvm::any_of(part.values, [&](Value carry) {
    const Extent size = typeOf(carry).getNumElements();
    return isa<BlockArgument>(carry) && countLongAxes(carry) == matrixAxes &&
           size != 0 && llvm::is_contained(terms, size) &&
           llvm::all_of(terms, [&](const Extent &count) {
             return provablyAtMost(count, size);
           });
  });
}

Value ScanSplitter::getSequence(Value value) {
  if (scan.isDefinedOutside(value))
    return b.insertAxis(value, 0, scan.getSteps());
  if (Value known = sequences.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  const SmallVector<Value> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value input) { return getSequence(input); });
  b.setLoc(op->getLoc());
  return sequences[value] = rebuildStacked(b, op, operands);
}

void ScanSplitter::buildScan(const Part &part) {
  SmallVector<Value> carries, inits, sliced, outputs;
  for (auto [carry, init] : llvm::zip(scan.getCarries(), scan.getInits()))
    if (part.values.contains(carry))
      carries.push_back(carry), inits.push_back(init);
  SetVector<Value> slices;
  for (Value value : part.values) {
    for (Value input : llvm::map_range(getInputs(value), getViewedValue))
      if (!part.values.contains(input) && !scan.isDefinedOutside(input) &&
          slices.insert(input))
        sliced.push_back(getSequence(input));
    if (shared.contains(value))
      outputs.push_back(value);
  }

  auto buildCell = [&](ValueRange state, ValueRange rows) {
    IRMapping copies;
    copies.map(carries, state);
    copies.map(slices, rows);
    for (Operation &op : scan.getBody()->without_terminator())
      if (isa<ViewOp>(op) ? copies.contains(op.getOperand(0))
                          : part.values.contains(op.getResult(0)))
        b.clone(op, copies);
    SmallVector<Value> results;
    for (Value carry : carries)
      results.push_back(copies.lookupOrDefault(getInputs(carry)[0]));
    for (Value output : outputs)
      results.push_back(copies.lookup(output));
    return results;
  };
  b.setLoc(scan.getLoc());
  ScanOp own = b.scan(scan.getSteps(), inits, sliced, buildCell);
  own.setReverse(scan.getReverse());
  for (auto [output, stacked] : llvm::zip(outputs, own.getStacked()))
    sequences[output] = stacked;
  for (auto [carry, last] : llvm::zip(carries, own.getFinals()))
    scan.getResult(cast<BlockArgument>(carry).getArgNumber())
        .replaceAllUsesWith(last);
}

void ScanSplitter::run() {
  if (matrixAxes < 2 || scan.getLengths() || scan.getGuarded() ||
      !llvm::all_of(
          scan.getBody()->without_terminator(),
          [](Operation &op) { return isSafeAnywhere(&op); }) ||
      llvm::none_of(
          findParts(),
          [&](const Part &part) { return holdsMatrixState(part); }))
    return;
  hoistInvariants(scan);
  shared.clear();
  shared.insert_range(llvm::map_range(scan.getStepOutputs(), getViewedValue));
  for (auto [slice, array] : llvm::zip(scan.getSlices(), scan.getSliced()))
    sequences[slice] = array;
  for (const Part &part : findParts())
    part.isCycle ? buildScan(part) : void(getSequence(part.values[0]));
  for (auto [result, output] :
       llvm::zip(scan.getStacked(), scan.getStepOutputs()))
    result.replaceAllUsesWith(getSequence(output));
  scan.erase();
}

namespace {
struct SplitScans : impl::SplitScansBase<SplitScans> {
protected:
  void runOnOperation() override {
    getOperation().walk([](ScanOp scan) { ScanSplitter(scan).run(); });
    cleanUp(getOperation());
  }
};
} // namespace

} // namespace rnnc
