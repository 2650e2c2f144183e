#include "passes/reroll/Search.h"

#include "passes/reroll/Roll.h"

namespace rnnc::reroll {

/// Fewer steps than this are as small and as fast without a loop.
constexpr size_t kFewestSteps = 4;
/// Without a product, a chain fuses into one kernel, and is best left unless it
/// has this many operations.
constexpr size_t kLongChain = 128;
/// How many earlier operations with the same hash are tried as a twin.
constexpr size_t kMostTwins = 32;
/// No further twin is tried after so many operations were compared in vain.
constexpr size_t kMostWork = 96;
/// If a cell larger than this turns out not to repeat, none of its operations
/// is tried as a root again. That keeps the search fast on copies of a network.
constexpr size_t kCostlyCell = 64;
/// Trying every start of a cell takes quadratic time, so its size is limited.
constexpr size_t kLargestRotatedCell = 256;

static llvm::hash_code hashOperation(Operation *op) {
  llvm::hash_code hash = llvm::hash_combine(op->getName(), op->hashProperties(),
                                            op->getResult(0).getType());
  if (auto map = dyn_cast<MapOp>(op))
    for (Operation &scalar : *map.getBody())
      hash = llvm::hash_combine(hash, scalar.getName());
  if (isa<ContractOp, LstmOp, GruOp, SimpleOp>(op))
    for (OpOperand &operand : op->getOpOperands().take_front(3).drop_front())
      if (isWeightsOperand(operand))
        hash = llvm::hash_combine(hash, operand.get());
  return hash;
}

/// Equal for an operation and its twins, except perhaps in the first step.
static llvm::hash_code hashNeighbourhood(Operation *op) {
  llvm::hash_code hash = hashOperation(op);
  for (Value operand : op->getOperands())
    if (Operation *source = Read(operand).source.getDefiningOp();
        isRepeatable(source))
      hash = llvm::hash_combine(hash, hashOperation(source));
  return hash;
}

/// A cell without a state is worth a loop only if it reads the outputs of a
/// scan step by step, as a dense layer after an unrolled LSTM does.
static bool isLoopLike(const Cell &cell) {
  return !cell.nextStates.empty() || cell.anyInput([](const Input &input) {
    return input.kind == Input::Kind::Slice &&
           input.read.source.getDefiningOp<ScanOp>();
  });
}

static bool paysToRoll(const Cell &cell, size_t steps) {
  return steps >= kFewestSteps &&
         (cell.nextStates.empty() || steps * cell.ops.size() >= kLongChain ||
          llvm::any_of(cell.ops,
                       llvm::IsaPred<ContractOp, LstmOp, GruOp, SimpleOp>));
}

static Extent getStateSize(const Cell &cell) {
  Extent size;
  for (const Input &next : cell.nextStates)
    size += next.read.type.getNumElements();
  return size;
}

/// If the model drops the end of its last step, the cell that is inferred from
/// there starts in the middle of a real step, and carries gates as its state.
/// This tries the other starting points, and returns the cell of the same size
/// with the smallest state, if that is smaller than this cell's.
static std::optional<Cell> findBetterRotation(const Cell &cell,
                                              ArrayRef<Step> backwards) {
  if (cell.ops.size() > kLargestRotatedCell)
    return std::nullopt;
  std::optional<Cell> best;
  DeadEnds deadEnds;
  size_t work = 0;
  for (const Step &step : backwards.take_front(2)) {
    for (auto [op, twin] : llvm::zip_equal(step.ops, (&step + 1)->ops)) {
      std::optional<Cell> other = inferCell({op, twin}, deadEnds, work);
      if (other && other->ops.size() == cell.ops.size() &&
          provablyAtMost(getStateSize(*other) + 1,
                         getStateSize(best ? *best : cell)))
        best = std::move(other);
    }
  }
  return best;
}

namespace {
class Search {
public:
  explicit Search(Block &block) {
    DenseMap<llvm::hash_code, unsigned> latest;
    for (Operation &op : block) {
      if (!isRepeatable(&op))
        continue;
      const unsigned number = nodes.size();
      unsigned &lookAlike = latest[hashNeighbourhood(&op)];
      nodes.push_back({&op, std::exchange(lookAlike, number)});
      numbers[&op] = number;
    }
  }

  unsigned run() {
    unsigned scans = 0;
    for (const Node &node : llvm::reverse(nodes)) {
      if (!node.op || node.op->use_empty())
        continue;
      size_t work = 0;
      scans += llvm::any_of(getLookAlikes(node.op), [&](Operation *twin) {
        return node.mayBeRoot && work < kMostWork &&
               tryTwins({node.op, twin}, work);
      });
    }
    return scans;
  }

private:
  struct Node {
    /// Null once it is rolled.
    Operation *op = nullptr;
    /// The nearest earlier node with the same hash, or 0.
    unsigned lookAlike = 0;
    bool mayBeRoot = true;
  };

  /// Nearest first, which finds the shortest period.
  SmallVector<Operation *, kMostTwins> getLookAlikes(Operation *op) {
    SmallVector<Operation *, kMostTwins> found;
    unsigned number = numbers.lookup(op);
    for (size_t tried = 0; number && tried < kMostTwins; ++tried) {
      number = nodes[number].lookAlike;
      if (nodes[number].op)
        found.push_back(nodes[number].op);
    }
    return found;
  }

  bool tryTwins(Twins roots, size_t &work) {
    const std::optional<Cell> cell = inferCell(roots, deadEnds, work);
    if (!cell)
      return false;
    const std::vector<Step> steps =
        isLoopLike(*cell) ? matchSteps(*cell) : std::vector<Step>();
    if (!paysToRoll(*cell, steps.size())) {
      if (cell->ops.size() > kCostlyCell)
        for (auto [op, twin] : llvm::zip_equal(cell->ops, cell->twins))
          deadEnds.insert({op, twin});
      return false;
    }

    if (std::optional<Cell> rotated = findBetterRotation(*cell, steps))
      if (tryRoll(*rotated, matchSteps(*rotated)))
        return true;
    if (tryRoll(*cell, steps))
      return true;
    // The same roots would fail again, but a part of the cell may still roll.
    for (const Step &step : steps)
      nodes[numbers.lookup(step.ops.back())].mayBeRoot = false;
    return false;
  }

  /// The operations in which the step before `step` may end.
  SmallVector<Operation *, kMostTwins> getEarlierRoots(const Cell &cell,
                                                       const Step &step) {
    for (auto [value, next] : llvm::zip_equal(step.state, cell.nextStates)) {
      if (next.read.source.getDefiningOp() != cell.ops.back())
        continue;
      if (value && value.getDefiningOp())
        return {value.getDefiningOp()};
      return {};
    }
    return getLookAlikes(step.ops.back());
  }

  /// As many steps as lead to the cell's own, from that one backwards.
  std::vector<Step> matchSteps(const Cell &cell) {
    // What the scan reads from outside cannot be part of it.
    DenseSet<Operation *> taken;
    for (ArrayRef<Input> list : cell.inputs)
      for (const Input &input : list)
        if (input.kind == Input::Kind::Invariant ||
            input.kind == Input::Kind::Slice)
          taken.insert(input.read.source.getDefiningOp());

    std::vector<Step> steps;
    auto extend = [&](Operation *root) {
      std::optional<Step> step =
          matchStep(cell, root, static_cast<int64_t>(steps.size()));
      if (!step || !(steps.empty() || step->leadsTo(steps.back(), cell)) ||
          llvm::any_of(step->ops, [&](Operation *op) {
            return op && !taken.insert(op).second;
          }))
        return false;
      steps.push_back(std::move(*step));
      return true;
    };
    bool isOpen = extend(cell.ops.back());
    while (isOpen)
      isOpen = llvm::any_of(getEarlierRoots(cell, steps.back()), extend);
    return steps;
  }

  bool tryRoll(const Cell &cell, std::vector<Step> matched) {
    std::reverse(matched.begin(), matched.end());
    if (cell.isQuantized())
      guessFoldedConstants(matched);
    ArrayRef<Step> steps = matched;
    // Irregular first steps stay in front of the scan.
    for (size_t peeled = 1; peeled > 0; steps = steps.drop_front(peeled)) {
      if (!paysToRoll(cell, steps.size()))
        return false;
      const std::optional<std::vector<Start>> starts =
          findStarts(cell, steps.front());
      peeled = starts ? roll(cell, steps, *starts) : 1;
    }
    for (const Step &step : steps) {
      for (Operation *op : step.ops) {
        nodes[numbers.lookup(op)].op = nullptr;
        numbers.erase(op);
      }
    }
    // The dead ends may name erased operations, or have been caused by them.
    deadEnds.clear();
    return true;
  }

  /// In the block's order. Node 0 stands for none.
  SmallVector<Node, 0> nodes{Node()};
  DenseMap<Operation *, unsigned> numbers;
  DeadEnds deadEnds;
};
} // namespace

unsigned rollChains(Block &block) {
  const unsigned scans = Search(block).run();
  // Once for all scans, since very many may feed one concatenation.
  if (scans)
    block.walk(joinOutputs);
  return scans;
}

} // namespace rnnc::reroll
