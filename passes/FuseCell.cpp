#include "ir/dialect/Chain.h"
#include "ir/dialect/Subnormals.h"
#include "passes/Passes.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"

namespace rnnc {

#define GEN_PASS_DEF_FUSECELL
#include "passes/Passes.h.inc"

/// Whether the reader can take the value from a register.
static bool staysInRegisters(Operation *producer, Operation *reader,
                             bool separate) {
  if (auto link = dyn_cast<ContractOp>(producer);
      link && Chain::continuesAfter(link))
    return true;
  return !separate && isComputation(producer) && isa<MapOp>(reader) &&
         producer->getBlock() == reader->getBlock() &&
         keepsSubnormals(producer) == keepsSubnormals(reader);
}

/// Gives each operation a level: how many times, at most, its result passes
/// through memory on the way to the end of the block. Neighbours on one level
/// form a group. Every edge that leaves a group leads to a lower level, so no
/// group can depend on itself.
static SmallVector<SmallVector<Operation *>> findGroups(Block &block,
                                                        bool separate) {
  DenseMap<Operation *, unsigned> levels;
  llvm::EquivalenceClasses<Operation *> classes;
  for (Operation &op : llvm::reverse(block)) {
    unsigned level = 0;
    for (Operation *reader : op.getUsers())
      level =
          std::max(level, levels.lookup(block.findAncestorOpInBlock(*reader)) +
                              !staysInRegisters(&op, reader, separate));
    levels[&op] = level;
    for (Operation *reader : op.getUsers())
      if (staysInRegisters(&op, reader, separate) &&
          levels.lookup(reader) == level)
        classes.unionSets(&op, reader);
  }

  llvm::MapVector<Operation *, SmallVector<Operation *>> groups;
  for (Operation &op : block)
    if (isComputation(&op))
      groups[classes.getOrInsertLeaderValue(&op)].push_back(&op);
  return llvm::to_vector(llvm::make_second_range(groups));
}

/// Takes as many operations from a group as one kernel may hold. No real cell
/// comes near the limit, and LLVM's time grows much faster than a kernel.
static ArrayRef<Operation *> takeStage(ArrayRef<Operation *> &group) {
  constexpr size_t kLargestStage = 512, kSizeOfSum = 12;
  size_t size = 0;
  const ArrayRef<Operation *> stage = group.take_while([&](Operation *op) {
    const size_t own = isa<MapOp>(op) ? std::clamp<size_t>(op->getNumOperands(),
                                                           1, kLargestStage)
                                      : kSizeOfSum;
    return (size += own) <= kLargestStage;
  });
  group = group.drop_front(stage.size());
  // A product after the cut adds to this stage's result, which is computed in
  // the step, so it can no longer be hoisted.
  for (Operation *op : group.take_front(kLargestStage))
    if (auto link = dyn_cast<ContractOp>(op))
      link.setHoisted(false);
  return stage;
}

static void makeStage(ArrayRef<Operation *> group) {
  Operation *after = group.back()->getNextNode();
  auto body = std::make_unique<Block>();
  for (Operation *op : group)
    op->moveBefore(body.get(), body->end());

  auto isOutside = [&](OpOperand &use) {
    return use.getOwner()->getBlock() != body.get();
  };
  SmallVector<Value> results;
  for (Operation *op : group)
    if (op->use_empty() || llvm::any_of(op->getUses(), isOutside))
      results.push_back(op->getResult(0));

  OpBuilder b(after);
  auto stage = StageOp::create(b, group.front()->getLoc(),
                               ValueRange(results).getTypes());
  for (auto [inner, outer] : llvm::zip(results, stage.getResults()))
    inner.replaceUsesWithIf(outer, isOutside);
  if (llvm::any_of(group, keepsSubnormals))
    keepSubnormals(stage);
  stage.getRegion().push_back(body.release());
  b.setInsertionPointToEnd(stage.getBody());
  YieldOp::create(b, stage.getLoc(), results);
}

namespace {
struct FuseCell : impl::FuseCellBase<FuseCell> {
  using Base::Base;

protected:
  void runOnOperation() override {
    SmallVector<Block *> blocks;
    getOperation().walk([&](Block *block) {
      if (!isa<MapOp, StageOp>(block->getParentOp()))
        blocks.push_back(block);
    });
    for (Block *block : blocks) {
      for (ArrayRef<Operation *> group : findGroups(*block, separate))
        while (!group.empty())
          makeStage(takeStage(group));
      // A stage stands where its last member did, perhaps after a reader of an
      // earlier one.
      sortTopologically(block);
    }
  }
};
} // namespace

} // namespace rnnc
