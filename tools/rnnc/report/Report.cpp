// rnnc report

#include "tools/rnnc/report/Page.h"

#include "llvm/Support/Path.h"

namespace rnnc {

constexpr StringLiteral kReportHelp = R"(
Usage: rnnc report MODEL [-o FILE] [FLAG...]

Writes one page of HTML that shows the model's layers, the time, flash and RAM
of each, and what narrow weights cost in accuracy over time. Repeat --target or
--weights to see every combination side by side. Inputs are random unless
--input gives them.

Examples:
  rnnc report vad.onnx --state h0=hn --state c0=cn -o report.html
  rnnc report har.onnx --stream x=1 --dim steps=1 --input recording.csv \
      --target cortex-m4 --target cortex-m55 --weights f32 --weights int8
)";

using GivenFlags = std::vector<std::pair<std::string, std::string>>;

/// The model flags of each build: one for each target and type of weights.
static std::vector<GivenFlags> listBuildFlags(const GivenFlags &given) {
  SmallVector<std::string> targets, types;
  GivenFlags common, ofLayers;
  for (const auto &[name, value] : given) {
    if (name == "weights" && StringRef(value).contains('='))
      ofLayers.emplace_back(name, value);
    else if (name != "target" && name != "weights")
      common.emplace_back(name, value);
    else if (auto &values = name == "target" ? targets : types;
             !llvm::is_contained(values, value))
      values.push_back(value);
  }
  // A type that does not exist comes before all others here, and is refused
  // later.
  std::optional<WeightType> narrowest;
  for (StringRef type : types)
    narrowest = std::max(narrowest, parseWeightType(type));
  std::vector<GivenFlags> builds;
  for (const size_t target : llvm::seq(std::max<size_t>(targets.size(), 1))) {
    for (const size_t type : llvm::seq(std::max<size_t>(types.size(), 1))) {
      GivenFlags &flags = builds.emplace_back(common);
      if (!targets.empty())
        flags.emplace_back("target", targets[target]);
      if (!types.empty())
        flags.emplace_back("weights", types[type]);
      // A layer's flag goes to each build that is narrower than the layer. The
      // narrowest gets all, so that a wrong one is refused.
      const std::optional<WeightType> own =
          types.empty() ? std::nullopt : parseWeightType(types[type]);
      for (const auto &flag : ofLayers)
        if (own == narrowest || own > parseWeightType(flag.second))
          flags.push_back(flag);
    }
  }
  return builds;
}

/// Makes the loader's flags those of one build.
static Error chooseBuild(const GivenFlags &flags, CommandLine &line,
                         Loader &loader) {
  line.clearModelFlags();
  line.givenModelFlags = flags;
  for (const auto &[name, value] : flags)
    line.addModelFlag(name, value);
  return loader.readFlags();
}

/// Finds what is wrong with any build's flags, before the first takes its time.
static Error checkBuilds(ArrayRef<GivenFlags> builds, CommandLine &line,
                         Loader &loader) {
  bool emulates = false;
  for (const GivenFlags &flags : builds) {
    if (Error error = chooseBuild(flags, line, loader))
      return error;
    if (loader.compileOptions.stepBatch)
      return usageError(
          "'report' measures one stream, and has no use for --step-batch",
          "'rnnc bench --step-batch' times a batch");
    const RunnerKind *runner = findRunner(loader.compileOptions.target);
    if (!runner || !runner->findTools)
      continue;
    emulates = true;
    if (Error error = loader.checkRunner())
      return error;
  }
  if (!emulates && line.OptionsMap.lookup("timeout")->getNumOccurrences())
    return usageError("--timeout is for emulators, and no target needs one");
  return Error::success();
}

/// All that `--input` gives, or else one random call.
static Expected<Trials> readTrials(CallFlags &call, const Loader &loader) {
  Expected<SomeTensors> all =
      call.areRandom()
          ? call.makeArguments(loader)
          : call.data.readAllInputs(call.inputs, loader.getFunction());
  if (!all)
    return all.takeError();
  const std::optional<Examples> &examples = call.data.examples;
  if (!examples)
    return Trials{DataSet{"", std::move(*all)}};
  Trials trials;
  for (const int64_t part : llvm::seq(examples->countParts()))
    trials.push_back(takePart(*examples, *all, part));
  return trials;
}

/// The page may be passed on, so it names files without their folders.
static std::string spellCommand(const CommandLine &line, StringRef model) {
  std::string command = "rnnc compile " + spellArgument(model);
  for (const std::string &word : line.getModelWords())
    command += " " + spellArgument(word);
  return command;
}

Error reportCommand(CommandLine &line) {
  Loader loader(line);
  loader.addRunFlags();
  CallFlags call(line);
  cl::opt<std::string> output(
      line.flag("o FILE", "The page to write; by default report.html"),
      cl::init("report.html"));
  cl::opt<unsigned> frames(
      line.flag("frames N",
                "The length of the random stream that narrow weights are\n"
                "tried on; by default 1000"),
      cl::init(1000));
  if (Error error = line.parse(kReportHelp))
    return error;
  if (Error error = call.check())
    return error;
  if (frames < 1 || frames > 10'000'000)
    return usageError("--frames needs a number from 1 to 10000000");
  if (frames.getNumOccurrences() && !call.areRandom())
    return usageError("--input decides the length, so --frames cannot");
  namespace path = llvm::sys::path;
  if (output.empty() || StringRef(output).ends_with("/"))
    return usageError("-o needs the name of a file, such as report.html");
  const bool isNarrow =
      llvm::any_of(line.givenModelFlags, [](const auto &flag) {
        return flag.first == "weights" &&
               parseWeightType(flag.second) > WeightType::F32;
      });
  const std::vector<GivenFlags> builds = listBuildFlags(line.givenModelFlags);
  if (Error error = checkBuilds(builds, line, loader))
    return error;

  ReportContents contents;
  contents.model = path::filename(loader.path);
  // Each build imports the model again, and would repeat its warnings.
  const ScopedDiagnosticHandler once(
      &loader.getContext(), [&](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Warning)
          return failure();
        const std::string node = getNodeName(diagnostic.getLocation());
        const std::string text =
            node + (node.empty() ? "" : ": ") + diagnostic.str();
        if (llvm::is_contained(contents.warnings, text))
          return success();
        contents.warnings.push_back(text);
        return failure();
      });
  Trials arguments;
  for (const GivenFlags &flags : builds) {
    llvm::cantFail(chooseBuild(flags, line, loader));
    if (Error error = call.import(loader))
      return error;
    if (frames.getNumOccurrences() &&
        (!isNarrow || Interface::read(loader.getFunction()).states.empty()))
      return usageError(
          "--frames needs narrow --weights, and a model with state");
    if (contents.builds.empty())
      if (Error error = readTrials(call, loader).moveInto(arguments))
        return error;
    Expected<Build> build = Build::measure(loader, call, arguments, frames);
    if (!build)
      return build.takeError();
    build->command = spellCommand(line, contents.model);
    llvm::errs() << "Measured " << getTitle(*build) << '\n';
    contents.builds.push_back(std::move(*build));
  }
  for (StringRef input : call.data.paths)
    if (!llvm::is_contained(contents.inputs, path::filename(input)))
      contents.inputs.emplace_back(path::filename(input));

  std::string page;
  llvm::raw_string_ostream os(page);
  writePage(contents, os);
  if (Error error = loader.writeOutput(output, page, call.data.paths))
    return error;
  llvm::errs() << "Wrote " << toPrintable(output) << '\n';
  return Error::success();
}

} // namespace rnnc
