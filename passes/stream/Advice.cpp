#include "passes/stream/Advice.h"

#include "ir/Spelling.h"
#include "passes/stream/TimeAxes.h"

namespace rnnc {

std::pair<const Port *, unsigned>
findStreamedAxis(const Interface &interface,
                 const StreamRequest::Input &input) {
  const Port *port = llvm::find_if(
      interface.inputs, [&](const Port &p) { return p.name == input.name; });
  return {port,
          llvm::mod(input.axis, static_cast<int64_t>(port->shape.size()))};
}

void suggestFreeTimeAxis(InFlightDiagnostic &error, bool isLengthFixed) {
  error.attachNote() << "if the model was exported for a fixed length, and "
                        "works this out from it, export it again "
                     << kWithFreeTimeAxis;
  if (isLengthFixed)
    error.attachNote() << "if the file does not have the length built in, it "
                          "is enough to free the time axis with --shape";
}

std::string spellFreedShape(const Interface &interface, const Port &input,
                            unsigned axis) {
  std::string name = "time";
  for (unsigned number = 2; llvm::any_of(
           interface.dims, [&](const Dim &dim) { return dim.name == name; });
       ++number)
    name = "time" + std::to_string(number);
  SmallVector<std::string> axes;
  for (const Extent &extent : input.shape) {
    const Dim *dim = findDim(interface.dims, extent.trySymbol().value_or(""));
    axes.push_back(dim ? dim->name : extent.str());
  }
  axes[axis] = name;
  return spellFlag("--shape", input.name, llvm::join(axes, ","));
}

std::optional<Crossing> findCrossing(func::FuncOp model,
                                     const StreamRequest &request) {
  const Interface interface = Interface::read(model);
  std::optional<Crossing> found;
  SmallVector<std::string> flags;
  for (const StreamRequest::Input &input : request.inputs) {
    const auto [port, streamed] = findStreamedAxis(interface, input);
    const AxisTrace trace(model, *port);
    if (trace.movesAlong(streamed))
      return std::nullopt;
    const AxisTrace::Axes axes = trace.getTimeAxes();
    // Windows along several axes are those of an image, which may be a frame.
    const bool isRecurrent = !trace.recurrences.empty();
    if (!isRecurrent && axes.size() != 1)
      continue;
    const auto &sweeps = isRecurrent ? trace.recurrences : trace.windows;
    if (axes.empty()) {
      if (!found)
        found = Crossing{sweeps.front().op->getLoc(), isRecurrent};
      continue;
    }

    const unsigned axis = axes.front();
    const bool isShort = port->shape[axis] == 1;
    if (flags.empty()) {
      const auto *sweep = llvm::find_if(
          sweeps, [](const AxisTrace::Sweep &s) { return !s.axes.empty(); });
      found = Crossing{sweep->op->getLoc(), isRecurrent, axis, isShort};
    }
    flags.push_back(spellFlag("--stream", port->name, Twine(axis)));
    if (isShort)
      flags.push_back(spellFreedShape(interface, *port, axis));
  }
  if (found)
    found->flags = llvm::join(flags, " ");
  return found;
}

std::string Crossing::getAdvice() const {
  return llvm::formatv("time is axis {0}; use {1}", *axis, flags);
}

void Crossing::warn() const {
  InFlightDiagnostic warning = emitWarning(loc);
  warning << (isRecurrent ? "it does not run along the streamed axis, nor does "
                            "any other recurrent layer"
                          : "its window does not slide along the streamed axis")
          << ", so " << kNothingIsRemembered;
  if (!axis)
    return;
  warning.attachNote() << "for this layer, " << getAdvice();
  if (isRecurrent && takesOneStep)
    warning.attachNote() << "it takes only one step; if the streamed axis was "
                            "meant to be time, a PyTorch layer needs "
                            "batch_first=True";
}

} // namespace rnnc
