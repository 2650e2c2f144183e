// Drives the Streamer. A flush is a longer call of the same function, and not a
// function of its own, since a second one would hold the weights twice wherever
// it packed them in another way.

#include "passes/stream/Stream.h"

#include "ir/Spelling.h"
#include "passes/Passes.h"
#include "passes/stream/Advice.h"
#include "passes/stream/Streamer.h"

#include "llvm/ADT/StringSet.h"

namespace rnnc {

#define GEN_PASS_DEF_STREAM
#include "passes/Passes.h.inc"

LogicalResult checkRequest(func::FuncOp model, const StreamRequest &request) {
  const Interface interface = Interface::read(model);
  auto error = [&] { return emitError(model.getLoc(), "--stream"); };
  if (request.inputs.empty())
    return error() << " needs an input";
  llvm::StringSet<> seen;
  for (const StreamRequest::Input &input : request.inputs) {
    const Port *port = llvm::find_if(
        interface.inputs, [&](const Port &p) { return p.name == input.name; });
    if (port == interface.inputs.end()) {
      const auto names = llvm::map_to_vector(
          interface.inputs, [](const Port &p) { return StringRef(p.name); });
      return error() << ": the model has no input '" << input.name
                     << "' to stream; "
                     << suggestName(input.name, "inputs", names);
    }
    const auto rank = static_cast<int64_t>(port->shape.size());
    if (input.axis < -rank || input.axis >= rank)
      return error() << ": '" << input.name << "' has the shape "
                     << formatShape(port->shape) << ", so it has no axis "
                     << input.axis;
    if (!seen.insert(input.name).second)
      return error() << " is given twice for '" << input.name << "'";
  }
  return success();
}

namespace {
struct StreamTrial {
  bool needsFlush, remembers;
};
} // namespace

/// Streams a copy of the model.
static FailureOr<StreamTrial> tryStreaming(func::FuncOp model,
                                           const StreamRequest &request) {
  const ScopedDiagnosticHandler silence(model.getContext(),
                                        [](Diagnostic &) {});
  const OwningOpRef<func::FuncOp> copy = model.clone();
  Streamer streamer(*copy, request, /*flushes=*/false);
  if (failed(streamer.run()))
    return failure();
  return StreamTrial{streamer.needsFlush(), streamer.remembers};
}

static LogicalResult rollAndMark(func::FuncOp model,
                                 RerollChainsOptions options) {
  constexpr StringLiteral kImportedAttr = "rnn.imported";
  for (const ScanOp scan : model.getOps<ScanOp>())
    scan->setDiscardableAttr(kImportedAttr, UnitAttr::get(model.getContext()));
  PassManager passes = PassManager::on<func::FuncOp>(model.getContext());
  passes.addPass(createRerollChains(options));
  if (failed(passes.run(model)))
    return failure();
  for (const ScanOp scan : model.getOps<ScanOp>())
    if (!scan->removeDiscardableAttr(kImportedAttr))
      markPartialReads(scan);
  return success();
}

LogicalResult rollForStreaming(func::FuncOp model, const StreamRequest &request,
                               bool asFirstRelease) {
  // Roll no more than need be: it could turn a stack of equal convolutions into
  // a loop, whose steps cannot each keep their own history.
  if (succeeded(tryStreaming(model, request)))
    return success();
  OwningOpRef<func::FuncOp> copy = model.clone();
  if (failed(rollAndMark(model, {asFirstRelease})))
    return failure();
  if (asFirstRelease || succeeded(tryStreaming(model, request)))
    return success();
  if (failed(rollAndMark(*copy, {/*asFirstRelease=*/false, /*eager=*/true})))
    return failure();
  if (succeeded(tryStreaming(*copy, request)))
    model.getBody().takeBody(copy->getBody());
  return success();
}

/// For a stream without memory, warns if the model has one along another axis.
static void warnOfWrongAxis(func::FuncOp model, const StreamRequest &request) {
  std::optional<Crossing> crossing = findCrossing(model, request);
  if (!crossing || !crossing->isRecurrent) {
    // A cell that was exported step by step is a recurrent layer too. A stack
    // of equal layers may roll up as well, but runs along no axis.
    const OwningOpRef<func::FuncOp> copy = model.clone();
    if (succeeded(rollAndMark(*copy, {})))
      if (auto rolled = findCrossing(*copy, request); rolled && rolled->axis)
        crossing = std::move(rolled);
  }
  if (crossing)
    crossing->warn();
}

FailureOr<Rhythm> streamModel(func::FuncOp model,
                              const StreamRequest &request) {
  if (failed(checkRequest(model, request)))
    return failure();
  const FailureOr<StreamTrial> trial = tryStreaming(model, request);
  if (succeeded(trial) && !trial->remembers)
    warnOfWrongAxis(model, request);

  // Whatever stops a stream along the wrong axis, the axis is what to mend.
  const std::optional<Crossing> crossing =
      failed(trial) ? findCrossing(model, request) : std::nullopt;
  const ScopedDiagnosticHandler advise(model.getContext(), [&](Diagnostic &d) {
    if (crossing && crossing->isRecurrent && crossing->axis)
      d.attachNote() << "for the recurrent layers, " << crossing->getAdvice();
    return failure();
  });
  Streamer streamer(model, request, succeeded(trial) && trial->needsFlush);
  if (failed(streamer.run()))
    return failure();
  if (streamer.emptyChunk)
    model->getBlock()->push_back(streamer.emptyChunk.release());
  return streamer.getRhythm();
}

namespace {
struct Stream : impl::StreamBase<Stream> {
  using Base::Base;

protected:
  void runOnOperation() override {
    StreamRequest request;
    for (StringRef text : inputs) {
      auto [name, digits] = text.rsplit(':');
      int64_t axis = 0;
      if (digits.getAsInteger(10, axis)) {
        getOperation().emitError("expected NAME:AXIS, but found ") << text;
        return signalPassFailure();
      }
      request.inputs.push_back({name.str(), axis});
    }
    request.isFixed = steps > 0;
    if (request.isFixed)
      request.maxSteps = steps;
    auto models = getOperation().getOps<func::FuncOp>();
    if (!models.empty() && failed(streamModel(*models.begin(), request)))
      signalPassFailure();
  }
};
} // namespace

} // namespace rnnc
