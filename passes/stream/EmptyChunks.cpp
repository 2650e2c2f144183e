// An empty chunk has no frames to compute, but must still write the heads. A
// separate function computes those from the state, so the code for other chunks
// may assume that `steps` is at least 1.

#include "passes/Rewriting.h"
#include "passes/stream/Streamer.h"

#include "mlir/IR/IRMapping.h"

namespace rnnc {

constexpr StringLiteral kEmptyChunkFunction = "empty_chunk";

func::FuncOp getEmptyChunk(ModuleOp module) {
  return module.lookupSymbol<func::FuncOp>(kEmptyChunkFunction);
}

static bool hasFrames(Value array) {
  return llvm::any_of(shapeOf(array), [](const Extent &extent) {
    return extent.mentions(kStepsDim) || extent.mentions(kSpanSymbol);
  });
}

static bool readsFrames(Value array) {
  Operation *op = array.getDefiningOp();
  return op && llvm::any_of(getReadValues(op), hasFrames);
}

/// Whether the output counts the frames of another.
static bool countsFrames(const Port &port, ValueRange results) {
  return port.lengthOf && hasFrames(results[*port.lengthOf]);
}

/// All the values that the heads are computed from. The search stops at a value
/// that is computed from frames, since an empty chunk takes that from the
/// state.
SetVector<Value> Streamer::findHeadValues(ValueRange results) const {
  SetVector<Value> values;
  for (const Port &port : interface.outputs)
    if (!hasFrames(results[port.index]) && !countsFrames(port, results))
      values.insert(results[port.index]);
  for (size_t next = 0; next < values.size(); ++next) {
    const Value value = values[next];
    if (const Value before = previous.lookup(value))
      values.insert(before);
    else if (value.getDefiningOp() && !readsFrames(value))
      values.insert_range(getReadValues(value.getDefiningOp()));
  }
  return values;
}

/// Adds a state that keeps the array until the next chunk with frames.
void Streamer::keepLatest(Value array) {
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(array.getDefiningOp());
  Value kept = array;
  Access spread = Access::identity(rankOf(array));
  if (auto view = array.getDefiningOp<ViewOp>()) {
    const ViewedPart part(view.getAccess(), shapeOf(view));
    kept = b.view(view.getSource(), part.access, part.shape);
    spread = part.broadcast;
  }
  const Value state = addState(typeOf(kept), {});
  closeState(state, kept, "latest_");
  previous[array] = b.view(state, spread, shapeOf(array));
}

/// Adds a state for each such value, unless a state holds it already.
void Streamer::keepAnswers(ValueRange results) {
  if (!takesEmptyChunks())
    return;
  const auto latest =
      llvm::filter_to_vector(findHeadValues(results), [&](Value value) {
        return !previous.contains(value) && readsFrames(value);
      });
  for (const Value array : latest) {
    auto view = array.getDefiningOp<ViewOp>();
    if (tryStatic(view ? ViewedPart(view.getAccess(), shapeOf(view)).shape
                       : Shape(shapeOf(array))))
      continue;
    emitWarning(array.getLoc())
        << "the state has no room for the last frame, whose shape "
        << formatShape(shapeOf(array)) << " is not fixed, so empty chunks are "
        << "refused; to allow them, fix it with --dim";
    interface.dims.front().min = 1;
    return;
  }
  for (const Value array : latest)
    keepLatest(array);
}

/// The function has the model's arguments, the state among them as plain
/// inputs. Its results are the outputs that have elements, under the same
/// names. Beside heads, those are the zeros in outputs that have room for a
/// flush.
void Streamer::buildEmptyChunk() {
  const ValueRange results = model.front().getTerminator()->getOperands();
  Interface own = interface;
  llvm::erase_if(own.outputs, [&](const Port &port) {
    return hasFrames(results[port.index]) && !flushes;
  });
  if (!takesEmptyChunks() || own.outputs.empty())
    return;

  OwningOpRef<func::FuncOp> function =
      func::FuncOp::create(model.getLoc(), kEmptyChunkFunction,
                           b.getFunctionType(model.getArgumentTypes(), {}));
  b.setInsertionPointToStart(function->addEntryBlock());
  IRMapping copies;
  copies.map(model.getArguments(), function->getArguments());
  const SetVector<Value> needed = findHeadValues(results);
  for (Operation &op : model.front()) {
    if (llvm::any_of(op.getResults(), [&](Value result) {
          return needed.contains(result) && !previous.contains(result);
        }))
      b.clone(op, copies);
    for (const Value result : op.getResults())
      if (needed.contains(result) && previous.contains(result))
        copies.map(result, copies.lookup(previous.at(result)));
  }

  SmallVector<Value> heads;
  for (Port &port : own.outputs) {
    const Value result = results[port.index];
    const Shape empty(
        llvm::map_range(shapeOf(result), [](const Extent &extent) {
          return extent.substitute(kStepsDim, 0);
        }));
    heads.push_back(countsFrames(port, results) || hasFrames(result)
                        ? b.zeros(typeOf(result).withShape(empty))
                        : copies.lookup(result));
    port.index = heads.size() - 1;
    port.lengthOf.reset();
  }
  func::ReturnOp::create(b, heads);
  function->setType(b.getFunctionType(model.getArgumentTypes(),
                                      ValueRange(heads).getTypes()));
  for (const State &state : std::exchange(own.states, {}))
    own.inputs.push_back(state.input);
  own.write(*function);
  emptyChunk = std::move(function);
}

} // namespace rnnc
