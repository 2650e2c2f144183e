#include "tools/rnnc/WeightLayers.h"

#include "codegen/schedule/Dots.h"
#include "ir/dialect/Constant.h"
#include "ir/dialect/External.h"
#include "ir/dialect/Quantized.h"
#include "ir/dialect/Trained.h"
#include "ir/dialect/Traversal.h"
#include "passes/Passes.h"
#include "passes/Rounding.h"
#include "tools/rnnc/Errors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

namespace {
/// Equal for constants with the same weights, which the passes will merge. An
/// exporter may write a cell's weights out for each step.
using TensorKey = uint64_t;
/// The tensors of weights, by the name of a node.
using NodeTensors = llvm::MapVector<std::string, SetVector<TensorKey>,
                                    llvm::StringMap<unsigned>>;

/// Finds the weights that each node of a model computes with.
class WeightOwners {
public:
  WeightOwners(func::FuncOp model, const CompileOptions &options);

  /// The nodes that multiply by weights, or look them up.
  NodeTensors layers;
  /// Other nodes whose names `bench` or a memory error may give to a layer: the
  /// loop or the branch around it, and what prepares its weights.
  NodeTensors aliases;
  /// The tensors that are marked to stay in f32.
  DenseSet<TensorKey> kept;

private:
  void addProduct(Operation *product, Value weights, Value operand,
                  const Extent &depth);
  void addWeights(Operation *user, Value weights, bool takesBytes);

  const CompileOptions &options;
};
} // namespace

static TensorKey getTensorKey(ConstantOp constant) {
  const uint64_t origin = getExternalOrigin(constant.getValue());
  return origin ? origin
                : llvm::xxh3_64bits(
                      llvm::toStringRef(getRawData(constant.getValue())));
}

/// Lists the operations that make the array of constants alone. Returns false
/// if anything else goes into it.
static bool traceToConstants(Value array, SetVector<Operation *> &ops) {
  if (auto argument = dyn_cast<BlockArgument>(array)) {
    // A loop may hand its weights on from step to step, as if they were state.
    auto scan = dyn_cast<ScanOp>(argument.getOwner()->getParentOp());
    const unsigned at = argument.getArgNumber();
    return scan && at < scan.getNumCarries() &&
           scan.getNextCarries()[at] == array &&
           traceToConstants(scan.getInits()[at], ops);
  }
  Operation *op = array.getDefiningOp();
  if (!ops.insert(op) || isa<ConstantOp>(op))
    return true;
  if (isDequantize(op))
    return traceToConstants(op->getOperand(0), ops);
  return isa<ViewOp, ReshapeOp, ConcatOp>(op) &&
         llvm::all_of(op->getOperands(),
                      [&](Value part) { return traceToConstants(part, ops); });
}

void WeightOwners::addWeights(Operation *user, Value weights, bool takesBytes) {
  SetVector<Operation *> ops;
  if (!traceToConstants(weights, ops))
    return;
  SmallVector<TensorKey> tensors;
  for (Operation *op : ops) {
    auto constant = dyn_cast<ConstantOp>(op);
    if (!constant)
      continue;
    const Value array = constant->getResult(0);
    const Type element = elementTypeOf(array);
    const bool isKept = getLeastBits(array) == 32;
    if (element.isF32()
            ? !isKept && !holdsTrainedWeights(array)
            : !hasTrainedMark(array) || (element.isInteger(8) && !takesBytes))
      continue;
    tensors.push_back(getTensorKey(constant));
    if (isKept)
      kept.insert(tensors.back());
  }
  if (tensors.empty())
    return;
  layers[getNodeName(user->getLoc())].insert_range(tensors);
  for (Operation *op = user->getParentOp(); op; op = op->getParentOp())
    if (isa<ScanOp, IfOp>(op))
      ops.insert(op);
  for (Operation *op : ops)
    aliases[getNodeName(op->getLoc())].insert_range(tensors);
}

void WeightOwners::addProduct(Operation *product, Value weights, Value operand,
                              const Extent &depth) {
  const bool isInt8 = options.weights == WeightType::Int8;
  if (isInt8 && options.target.hasFloatUnit &&
      depth.staticOr(kShallowestInt8) < kShallowestInt8)
    return;
  // Weights that are bytes in the file stay as they are. But if the operand is
  // of floats, `--weights int8` lets the product round that.
  const auto bytes =
      Quantized::match(getUnderlyingArray(weights).getDefiningOp());
  addWeights(product, weights,
             /*takesBytes=*/isInt8 && !(bytes && bytes->roundsOperand) &&
                 !isDequantize(getUnderlyingArray(operand).getDefiningOp()));
}

WeightOwners::WeightOwners(func::FuncOp model, const CompileOptions &options)
    : options(options) {
  model.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<LstmOp, GruOp, SimpleOp>([&](auto layer) {
          for (const Value weights : {layer.getW(), layer.getR()})
            addProduct(op, weights, layer.getH0(), shapeOf(weights).back());
        })
        .Case([&](ContractOp contract) {
          const Extent depth = product(contract.getDepth());
          addProduct(op, contract.getRhs(), contract.getLhs(), depth);
          addProduct(op, contract.getLhs(), contract.getRhs(), depth);
        })
        .Case([&](GatherOp gather) {
          const Value table = gather.getTable();
          if (gather.getIndices().size() < rankOf(table) &&
              provablyAtMost(kNarrowestEmbedding, shapeOf(table).back()))
            addWeights(op, table, /*takesBytes=*/false);
        });
  });
}

/// The `encoder` of `LSTM 'encoder'`. A name without quotes is left whole.
static StringRef getQuotedPart(StringRef node) {
  const StringRef rest = node.split('\'').second;
  return rest.size() > 1 && rest.ends_with("'") ? rest.drop_back() : node;
}

/// The node of that very name, or else those that have it in their quotes.
static SmallVector<StringRef> matchNodes(const NodeTensors &nodes,
                                         StringRef typed) {
  SmallVector<StringRef> found;
  for (const std::string &node : llvm::make_first_range(nodes)) {
    if (node == typed)
      return {node};
    if (getQuotedPart(node) == toPrintable(typed))
      found.push_back(node);
  }
  return found;
}

std::vector<WeightLayer> findWeightLayers(func::FuncOp model,
                                          const CompileOptions &options) {
  const WeightOwners owners(model, options);
  llvm::StringMap<unsigned> sharers;
  for (const std::string &node : llvm::make_first_range(owners.layers))
    ++sharers[getQuotedPart(node)];
  std::vector<WeightLayer> layers;
  DenseSet<TensorKey> seen = owners.kept;
  for (const auto &[node, tensors] : owners.layers) {
    const size_t before = seen.size();
    seen.insert_range(tensors);
    const StringRef part = getQuotedPart(node);
    if (seen.size() > before && !node.empty())
      layers.push_back({node, sharers[part] == 1 ? part.str() : node});
  }
  return layers;
}

/// Says why a flag names no layer.
static Error explainMiss(func::FuncOp model, const CompileOptions &options,
                         const LayerWeights &flag) {
  std::string problem = "the model has no node of this name";
  bool isNode = false;
  model.walk([&](Operation *op) {
    const std::string node = getNodeName(op->getLoc());
    if (node != flag.layer && getQuotedPart(node) != flag.layer)
      return;
    isNode = true;
    problem = llvm::formatv("{0} has no weights that --weights {1} narrows",
                            node, getName(options.weights));
  });
  const std::vector<WeightLayer> layers = findWeightLayers(model, options);
  const auto names = llvm::map_to_vector(
      layers, [](const WeightLayer &layer) -> StringRef { return layer.name; });
  const std::string advice =
      layers.empty()
          ? "no layer would be narrowed: bytes in the file stay as they are, "
            "and int8 leaves sums of fewer than 8 products"
      : isNode ? "the layers that have some are " + listNames(names)
               : suggestName(getQuotedPart(flag.layer), "layers with weights",
                             names);
  return usageError(spellFlag("--weights", flag.layer, getName(flag.type)) +
                        ": " + problem,
                    advice);
}

/// Gives no tensors if the flag names none of the nodes.
static Expected<SetVector<TensorKey>> findTensors(const WeightOwners &owners,
                                                  const LayerWeights &flag) {
  for (const NodeTensors *nodes : {&owners.layers, &owners.aliases}) {
    const SmallVector<StringRef> found = matchNodes(*nodes, flag.layer);
    if (found.size() == 1)
      return nodes->lookup(found[0].str());
    if (found.empty())
      continue;
    auto spell = [&](StringRef name) {
      return spellFlag("--weights", name, getName(flag.type));
    };
    return usageError(spell(flag.layer) + ": several nodes have this name",
                      "choose " +
                          llvm::join(llvm::map_range(found, spell), " or "));
  }
  return SetVector<TensorKey>();
}

/// An unrolled cell becomes a loop, which has the name of one of its nodes.
static WeightOwners findOwnersOnceRolled(func::FuncOp model,
                                         const CompileOptions &options) {
  OwningOpRef<func::FuncOp> copy = model.clone();
  PassManager passes = PassManager::on<func::FuncOp>(model.getContext());
  passes.addPass(
      createRerollChains({/*asFirstRelease=*/false, /*eager=*/true}));
  return {succeeded(passes.run(*copy)) ? *copy : model, options};
}

Error markWideLayers(func::FuncOp model, const CompileOptions &options) {
  if (options.layerWeights.empty() || options.weights == WeightType::F32)
    return Error::success();
  const WeightOwners owners(model, options);
  DenseMap<TensorKey, unsigned> leastBits;
  for (const LayerWeights &flag : options.layerWeights) {
    if (flag.type >= options.weights)
      continue;
    Expected<SetVector<TensorKey>> tensors = findTensors(owners, flag);
    if (tensors && tensors->empty())
      tensors = findTensors(findOwnersOnceRolled(model, options), flag);
    if (!tensors)
      return tensors.takeError();
    if (tensors->empty())
      return explainMiss(model, options, flag);
    for (const TensorKey &tensor : *tensors)
      leastBits[tensor] =
          std::max(leastBits[tensor], flag.type == WeightType::F16 ? 16U : 32U);
  }
  model.walk([&](ConstantOp constant) {
    if (const unsigned bits = leastBits.lookup(getTensorKey(constant));
        bits && hasTrainedMark(constant))
      markTrained(constant, bits);
  });
  return Error::success();
}

} // namespace rnnc
