// rnnc inspect

#include "ir/dialect/Constant.h"
#include "passes/Passes.h"
#include "tools/rnnc/AxisNames.h"
#include "tools/rnnc/Inspection.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/StreamHint.h"

namespace rnnc {

constexpr StringLiteral kInspectHelp = R"(
Usage: rnnc inspect MODEL [FLAG...]

Shows a model's inputs, outputs, recurrent layers and cost, the tensors that look
like state, any operators that rnnc lacks, what pruning gains, and a command line
to try. If the model can be streamed, it gives the flags for that and the latency.
Shapes are those that follow from the inputs and the flags. If the model cannot be
imported, the reason comes first, and the shapes are those that the file declares.
)";

/// Stands in for the bound of an extent that the data decides, until the user
/// gives one.
constexpr int64_t kAssumedBound = 1024;

static std::vector<Inspection::Tensor>
describePorts(ArrayRef<Port> ports, const Interface &interface) {
  std::vector<Inspection::Tensor> tensors;
  for (const Port &port : ports) {
    if (port.name.empty())
      continue;
    std::vector<DeclaredAxis> axes;
    for (const Extent &extent : port.shape) {
      axes.push_back({extent.tryStatic(),
                      dropZeroMarks(nameAxes(extent, interface).str())});
      for (const Dim &dim : interface.dims)
        if (extent.trySymbol() == dim.getSymbol())
          axes.back().name = dim.name;
    }
    tensors.push_back({port.name, getName(port.dtype).str(), axes});
  }
  return tensors;
}

static std::vector<std::string> beginCommand(const Loader &loader,
                                             const CommandLine &line,
                                             const Inspection &report) {
  std::vector<std::string> words = {"rnnc", "compile", loader.path, "-o",
                                    "out"};
  llvm::append_range(words, line.getModelWords());
  for (const DecidedExtent &extent : report.decided)
    if (extent.isGiven &&
        llvm::none_of(loader.importOptions.dims, [&](const auto &flag) {
          return flag.name == extent.name;
        }))
      llvm::append_values(words, "--dim",
                          extent.name + "=.." + std::to_string(kAssumedBound));
  return words;
}

static std::string suggestCommand(const Loader &loader, const CommandLine &line,
                                  const Interface &interface,
                                  const Inspection &report) {
  const auto &pairs = report.statePairs;
  std::vector<std::string> words = beginCommand(loader, line, report);
  // State needs fixed extents, and a free one is nearly always the batch.
  for (const Dim &dim : interface.dims)
    if (llvm::any_of(pairs, [&](const auto &pair) {
          return product(pair.first.shape).mentions(dim.getSymbol());
        }))
      llvm::append_values(words, "--dim", dim.name + "=1");
  for (const auto &[input, output] : pairs)
    llvm::append_values(words, "--state", input.name + "=" + output.name);
  return llvm::join(llvm::map_range(words, spellArgument), " ");
}

static bool mayBePruned(func::FuncOp model) {
  constexpr size_t kFewestBytes = 64;
  bool hasZeros = false;
  model.walk([&](ConstantOp constant) {
    const ArrayRef<char> bytes = getRawData(constant.getValue());
    hasZeros |= bytes.size() >= kFewestBytes &&
                static_cast<size_t>(llvm::count(bytes, 0)) * 8 > bytes.size();
  });
  return hasZeros;
}

/// Whatever is wrong with the model is for a compile to say.
static void surveyPruning(const Loader &loader, Inspection &report) {
  const CompileOptions &options = loader.compileOptions;
  func::FuncOp model = loader.getFunction();
  if (options.target.gpu || options.externalWeights || report.multiplyAdds == 0)
    return;
  const ScopedDiagnosticHandler quiet(model.getContext(),
                                      [](Diagnostic &) { return success(); });
  report.pruningGains = estimatePruningGains(*model.getContext(), options);
  if (!mayBePruned(model))
    return;
  const OwningOpRef<ModuleOp> copy = model->getParentOfType<ModuleOp>().clone();
  report.pruned =
      findPrunedProducts(*copy, options).value_or(std::vector<PrunedProduct>());
}

static void survey(Loader &loader, const CommandLine &line,
                   Inspection &report) {
  const func::FuncOp model = loader.getFunction();
  // Cells that were written out step by step are recurrent layers too.
  PassManager passes = PassManager::on<func::FuncOp>(model->getContext());
  passes.addPass(createRerollChains());
  if (failed(passes.run(model)))
    return;

  const Interface interface = Interface::read(model);
  report.imported = true;
  report.sampleRate = interface.sampleRate;
  report.hasVariables = interface.hasVariables;
  for (const Port &port :
       llvm::concat<const Port>(interface.inputs, interface.outputs))
    if (port.quantization)
      report.quantized.push_back(port);
  report.file.inputs = describePorts(getArgumentPorts(interface), interface);
  report.file.outputs = describePorts(getResultPorts(interface), interface);
  report.recurrences = findRecurrences(model);
  report.decided = findDecidedExtents(model);
  report.multiplyAdds = countMultiplyAdds(model);
  surveyPruning(loader, report);
  report.statePairs = guessStatePairs(model);
  report.command = suggestCommand(loader, line, interface, report);
  if (!loader.streamRequest.inputs.empty()) {
    report.stream = interface;
  } else if (std::optional<StreamHint> hint =
                 findStream(loader, report.statePairs)) {
    std::vector<std::string> words = beginCommand(loader, line, report);
    llvm::append_range(words, hint->flags);
    report.streamCommand =
        llvm::join(llvm::map_range(words, spellArgument), " ");
    report.stream = std::move(hint->interface);
  }

  for (Recurrence &layer : report.recurrences) {
    layer.steps = nameAxes(layer.steps, interface);
    for (Shape &state : layer.states)
      state = nameAxes(state, interface);
  }
  for (DecidedExtent &extent : report.decided)
    extent.bound = nameAxes(extent.bound, interface);
  report.multiplyAdds = nameAxes(report.multiplyAdds, interface);
}

/// Gives a free axis that the file leaves unnamed the name that the import
/// would.
static void nameFreeAxes(Inspection::Tensor &input) {
  if (input.shape)
    for (auto [index, axis] : llvm::enumerate(*input.shape))
      if (!axis.size && axis.name.empty())
        axis.name = input.name + "_dim" + std::to_string(index);
}

Error inspectCommand(CommandLine &line) {
  Loader loader(line);
  cl::opt<bool> asJson(line.flag("json", "Print the report as JSON"));
  if (Error error = loader.parse(kInspectHelp))
    return error;

  Inspection report;
  if (Error error = loader.describe().moveInto(report.file))
    return error;
  auto isLeftOut = [&](const Inspection::Tensor &input) {
    return input.isOptional && !loader.importOptions.namesInput(input.name);
  };
  llvm::copy_if(report.file.inputs, std::back_inserter(report.optionalInputs),
                isLeftOut);
  llvm::erase_if(report.file.inputs, isLeftOut);
  llvm::for_each(report.file.inputs, nameFreeAxes);
  loader.importOptions.assumedBound = kAssumedBound;
  // A model that is refused is still described, and then gives its status.
  Error refused = loader.import();
  if (!refused)
    survey(loader, line, report);
  if (asJson)
    report.printJson();
  else
    report.printText(loader.path);
  return refused;
}

} // namespace rnnc
