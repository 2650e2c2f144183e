// Both ends of a streamed model, and the walk from one to the other.

#include "passes/stream/Streamer.h"

#include "ir/dialect/Draws.h"
#include "passes/Rewriting.h"
#include "passes/stream/Advice.h"
#include "passes/stream/TimeAxes.h"

#include "mlir/IR/AttrTypeSubElements.h"

#include "llvm/ADT/TypeSwitch.h"

namespace rnnc {

/// Changes each extent in the types and attributes of the function.
static void replaceExtents(func::FuncOp model,
                           function_ref<Extent(const Extent &)> change) {
  auto changeAll = [&](ArrayRef<Extent> extents) {
    return Shape(llvm::map_range(extents, change));
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](ArrayType type) -> Type {
    return type.withShape(changeAll(type.getShape()));
  });
  replacer.addReplacement([&](ExtentsAttr attr) -> Attribute {
    return ExtentsAttr::get(attr.getContext(), changeAll(attr.getValue()));
  });
  replacer.addReplacement([&](ExtentAttr attr) -> Attribute {
    return ExtentAttr::get(attr.getContext(), change(attr.getValue()));
  });
  replacer.recursivelyReplaceElementsIn(model, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

Streamer::Streamer(func::FuncOp model, const StreamRequest &request,
                   bool flushes)
    : model(model), request(request), flushes(flushes),
      interface(Interface::read(model)), b(model.getLoc(), model.getContext()) {
}

const Track *Streamer::find(Value whole) const {
  auto entry = tracks.find(whole);
  return entry == tracks.end() ? nullptr : &entry->second;
}

/// A block argument is about to become a chunk. This gives its readers a
/// placeholder operation for the whole array, and tracks that.
Value Streamer::standIn(Value argument, const Track &track) {
  auto whole =
      UnrealizedConversionCastOp::create(b, argument.getType(), ValueRange());
  argument.replaceAllUsesWith(whole.getResult(0));
  tracks[whole.getResult(0)] = track;
  return whole.getResult(0);
}

void Streamer::answer(Value whole, Value latest, Value before) {
  whole.replaceAllUsesWith(latest);
  answers.insert(latest);
  if (before)
    previous[latest] = before;
}

InFlightDiagnostic Streamer::refuse(Operation *op) {
  return emitError(op->getLoc(), "cannot be streamed: ");
}

LogicalResult Streamer::refuseFreeAxes(Operation *op,
                                       ArrayRef<Extent> extents) {
  std::string flags;
  for (const Dim &dim : interface.dims)
    if (llvm::any_of(extents, [&](const Extent &e) {
          return e.mentions(dim.getSymbol());
        }))
      flags += " " + spellFlag("--dim", dim.name, "N");
  if (!flags.empty())
    return refuse(op) << "what it keeps between calls needs a fixed size; add"
                      << flags;
  InFlightDiagnostic error = refuse(op);
  error << "which frames it reads depends on the length of the whole "
           "sequence, or on an input";
  suggestFreeTimeAxis(error, inputLength.isStatic());
  return error;
}

/// Refuses an array that varies along `axis`, which is time, and has no track.
LogicalResult Streamer::refuseUnstreamed(Operation *op, Value whole,
                                         unsigned axis) {
  for (const Port &port : interface.inputs)
    if (!port.timeAxis)
      for (const unsigned origin :
           AxisTrace(model, port).getOrigins(whole, axis))
        if (port.shape[origin] == inputLength)
          return refuse(op)
                 << "'" << port.name << "' has the time axis too; add "
                 << spellFlag("--stream", port.name, Twine(origin));
  InFlightDiagnostic error = refuse(op);
  error << "an operand varies along the time axis, but does not come from a "
           "streamed input";
  if (interface.inputs.size() > request.inputs.size())
    error.attachNote() << "give --stream for each input that has a time axis";
  suggestFreeTimeAxis(error, inputLength.isStatic());
  return error;
}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

LogicalResult Streamer::openInputs() {
  SmallVector<std::pair<Port *, unsigned>> streamed;
  Extent length = Extent::symbol(kLength);
  llvm::SmallSetVector<StringRef, 2> symbols;
  for (const StreamRequest::Input &input : request.inputs) {
    Port *port = llvm::find_if(
        interface.inputs, [&](const Port &p) { return p.name == input.name; });
    const unsigned axis =
        llvm::mod(input.axis, static_cast<int64_t>(port->shape.size()));
    streamed.emplace_back(port, axis);
    port->timeAxis = axis;
    const Extent &extent = shapeOf(model.getArgument(port->index))[axis];
    if (std::optional<StringRef> symbol = extent.trySymbol()) {
      symbols.insert(*symbol);
      continue;
    }
    // One frame cannot be told from any other axis of extent 1.
    if (extent.staticOr(0) < 2)
      return refuse(model) << "axis " << axis << " of '" << port->name
                           << "' is too short to follow";
    if (length.isStatic() && length != extent)
      return refuse(model) << "the streamed axes differ in length: "
                           << length.str() << " and " << extent.str();
    length = extent;
  }

  replaceExtents(model, [&](const Extent &extent) {
    return extent.substitute([&](StringRef symbol) {
      return symbols.contains(symbol) ? std::optional(length) : std::nullopt;
    });
  });
  Dim chunkDim{kStepsDim.str(), kStepsDim.str(), 0, request.maxSteps};
  for (const Dim &dim : interface.dims) {
    if (symbols.contains(dim.getSymbol()))
      chunkDim.max = std::min(chunkDim.max, dim.max);
    else if (dim.cName == kStepsDim)
      return refuse(model) << "another axis is named '" << kStepsDim
                           << "'; rename it with --shape";
  }
  llvm::erase_if(interface.dims, [&](const Dim &dim) {
    return symbols.contains(dim.getSymbol());
  });
  if (!request.isFixed)
    interface.dims.insert(interface.dims.begin(), chunkDim);

  inputLength = length;
  steps =
      request.isFixed ? Extent(request.maxSteps) : Extent::symbol(kStepsDim);
  inputClock = {Extent::symbol(kLength),
                flushes ? Extent::symbol(kSpanSymbol) : steps, Value()};
  for (auto [port, axis] : streamed) {
    BlockArgument chunk = model.getArgument(port->index);
    b.setInsertionPointToStart(&model.front());
    const Value whole =
        standIn(chunk, {chunk, axis, inputClock, length, inputClock.total});
    chunk.setType(getResizedType(chunk, axis, steps));
    if (flushes)
      tracks[whole].chunk = b.concat(
          {chunk,
           b.zeros(getResizedType(chunk, axis, inputClock.capacity - steps))},
          axis);
  }
  for (const Port &port : interface.inputs)
    for (auto [axis, extent] :
         llvm::enumerate(shapeOf(model.getArgument(port.index))))
      if (extent.mentions(kLength))
        return refuse(model)
               << "'" << port.name << "' has the time axis too; add "
               << spellFlag("--stream", port.name, Twine(axis));
  for (const State &state : interface.states)
    carried.insert(model.getArgument(state.input.index));
  return success();
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

/// Drops a requirement on the whole length, which a stream lacks. One that is a
/// multiple of the length, as `length * n == length * m`, is kept as `n == m`.
LogicalResult Streamer::visitRequire(RequireOp op) {
  const Extent excess = settle(op.getLhs()) - settle(op.getRhs());
  if (!op.getLhs().mentions(kLength) && !op.getRhs().mentions(kLength))
    return success();
  bool mentionsOthers = false;
  excess.forEachSymbol(
      [&](StringRef symbol) { mentionsOthers |= symbol != kLength; });
  if (mentionsOthers) {
    const std::optional<Extent> each = excess.exactDiv(Extent::symbol(kLength));
    if (!each || each->mentions(kLength))
      return refuse(op) << "it ties the length of the whole sequence to "
                           "another extent";
    RequireOp::create(b, *each, Extent(0), op.getReason(), op.getAtMost());
  } else if (op.getAtMost()) {
    margins.push_back(op.getRhs() - op.getLhs());
  }
  op.erase();
  return success();
}

LogicalResult Streamer::visitTimeless(Operation *op) {
  for (const Value value : getReadValues(op)) {
    if (answers.contains(value))
      answers.insert_range(op->getResults());
    if (!carried.contains(value))
      continue;
    if (!isa<ViewOp, ReshapeOp, ConcatOp>(op))
      return expectTimeless(op, value);
    carried.insert_range(op->getResults());
  }
  return success();
}

LogicalResult Streamer::visitAll(Block &block) {
  // Copy the list first: a visit adds operations, which must not be visited.
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    if (!op->hasTrait<OpTrait::IsTerminator>() && failed(visit(op)))
      return failure();
  return success();
}

LogicalResult Streamer::visit(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  if (auto require = dyn_cast<RequireOp>(op))
    return visitRequire(require);
  if (const std::optional<AxisMark> mark = AxisMark::find(op))
    return visitMark(op, *mark);
  if (op->hasAttr(kDrawBitsAttr)) {
    visitDraw(cast<MapOp>(op));
    return success();
  }
  if (llvm::none_of(getReadValues(op), [&](Value v) { return find(v); }))
    return visitTimeless(op);
  replaced.push_back(op);
  settleByWeights(op);
  return visitTimed(op);
}

LogicalResult Streamer::visitTimed(Operation *op) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<MapOp, ContractOp, ReduceOp, SortOp, DftOp>(
          [&](auto) { return visitLeadingAxes(op); })
      .Case([&](ConcatOp concat) {
        const bool isAlongTime = llvm::any_of(op->getOperands(), [&](Value v) {
          return find(v) && find(v)->axis == concat.getAxis();
        });
        return isAlongTime ? visitPadding(concat) : visitLeadingAxes(op);
      })
      .Case([&](GatherOp gather) { return visitGather(gather); })
      .Case([&](ViewOp view) { return visitView(view); })
      .Case([&](ReshapeOp reshape) { return visitReshape(reshape); })
      .Case<LstmOp, GruOp, SimpleOp>([&](auto l) { return visitLayer(l); })
      .Case([&](ScanOp scan) { return visitScan(scan); })
      .Case([&](IfOp) -> LogicalResult {
        return refuse(op) << "frames reach a branch that is chosen at run "
                             "time; settle it with --const or --shape";
      })
      .Case([&](DecideOp) -> LogicalResult {
        return refuse(op) << "frames reach layers whose length the data "
                             "decides; export the layers before them apart";
      })
      .Default([&](Operation *) -> LogicalResult {
        return refuse(op) << "the time axis cannot be followed through "
                          << op->getName();
      });
}

LogicalResult Streamer::checkLengthIsGone() {
  auto check = [](ArrayRef<Extent> extents) {
    return WalkResult(success(llvm::none_of(
        extents, [](const Extent &e) { return e.mentions(kLength); })));
  };
  AttrTypeWalker walker;
  walker.addWalk([&](ArrayType type) { return check(type.getShape()); });
  walker.addWalk([&](ExtentsAttr attr) { return check(attr.getValue()); });
  walker.addWalk([&](ExtentAttr attr) { return check(attr.getValue()); });
  const WalkResult result = model.getBody().walk([&](Operation *op) {
    if (!walker.walk(op->getAttrDictionary()).wasInterrupted() &&
        llvm::none_of(op->getResultTypes(), [&](Type type) {
          return walker.walk(type).wasInterrupted();
        }))
      return WalkResult::advance();
    return WalkResult(refuse(op) << "it needs the length of the whole "
                                    "sequence, which lies in the future");
  });
  return failure(result.wasInterrupted());
}

/// Removes the marks that the walk has not come to, as in the bodies of scans.
static void removeMarks(func::FuncOp function) {
  function.walk([](MapOp map) {
    if (AxisMark::find(map))
      AxisMark::remove(map);
    else
      removeDrawMarks(map);
  });
}

LogicalResult Streamer::run() {
  eraseDeadOperations(model);
  if (failed(openInputs()) || failed(visitAll(model.front())))
    return failure();

  Operation *end = model.front().getTerminator();
  b.setInsertionPoint(end);
  b.setLoc(model.getLoc());
  SmallVector<Value> results(end->getOperands());
  if (failed(checkNoDoubtIsLeft()) || failed(closeOutputs(results)))
    return failure();
  remembers = !interface.states.empty() ||
              llvm::any_of(feedback, [](const Feedback &entry) {
                return StringRef(entry.stem).starts_with("found_");
              });
  if (seen)
    closeState(seen, b.apply<arith::AddIOp>({seen, getCount(inputClock)}),
               "seen_");
  ensureState();
  closeDraws();
  keepAnswers(results);
  returnStates(results);
  end->setOperands(results);
  model.setType(b.getFunctionType(model.front().getArgumentTypes(),
                                  ValueRange(results).getTypes()));
  interface.write(model);
  buildEmptyChunk();

  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : replaced)
    op->erase();
  removeMarks(model);
  if (emptyChunk)
    removeMarks(*emptyChunk);
  writeRingsLast();
  eraseDeadOperations(model);
  return checkLengthIsGone();
}

} // namespace rnnc
