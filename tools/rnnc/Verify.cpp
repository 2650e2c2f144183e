// rnnc verify

#include "codegen/emit/WeightsBlob.h"
#include "tools/rnnc/StepBatchCheck.h"
#include "tools/rnnc/VerifyOutput.h"
#include "tools/rnnc/VerifySets.h"

#include <cmath>

namespace json = llvm::json;

namespace rnnc {

constexpr StringLiteral kVerifyHelp = R"(
Usage: rnnc verify MODEL [--data DIR] [FLAG...]

Checks the code that 'rnnc compile' makes with the same flags, and names the worst
element. By default it compares with a plain float64 evaluation, on random inputs
and states, at several run-time extents. That tests the optimiser and the kernels.
To test the export and the import too, record your framework's outputs for --data.
With --weights f16 or int8, it also reports what they cost in accuracy, how often
the top class agrees, and for a model with state, whether the error grows over a
long stream. If they fail, it compiles the model up to about 50 times, to find
the layers at fault and flags that keep just those wide.
With --step-batch, it also compares batches of streams with single steps.

Examples:
  rnnc verify vad.onnx --state h0=hn --state c0=cn
  rnnc verify vad.onnx --data recorded
      recorded/test_data_set_0 holds input_0.npy... and output_0.npy...
  rnnc verify vad.onnx --data recorded.npz
      The arrays have the names of the model's inputs and outputs.
  rnnc verify activity.onnx --weights int8 --data x_val.npy --evaluate
      Each example of a validation set; see 'rnnc run --help'.
  rnnc verify activity.onnx --weights int8 --data val.npz:x_val --evaluate
  rnnc verify denoise.onnx --stream x=1 --data noisy.wav --evaluate
)";

/// Whether the model itself lets a product round its operand to integers.
static bool roundsOperands(func::FuncOp model) {
  bool rounds = false;
  model.walk([&](DequantizeOp op) { rounds |= op.getRoundsOperand(); });
  return rounds;
}

static bool holdsQuantizedArrays(func::FuncOp model) {
  return model.walk([](DequantizeOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static Trial sumUpTrial(const Findings &findings, const CompiledModel &model) {
  const size_t blobBytes = model.blob ? model.blob->bytes.size() : 0;
  return {!findings.findFailure(), findings.error,
          model.constantBytes + static_cast<int64_t>(blobBytes)};
}

/// Gives nothing, after a warning, if some flags could not be tried.
static std::optional<LayerFaults>
searchLayers(Loader &loader, const Checker &checker,
             const std::optional<CheckSample> &sample,
             ArrayRef<WeightLayer> layers, const WeightFlags &given,
             const Trial &failure) {
  auto tryOut = [&](const WeightFlags &flags,
                    bool isThorough) -> Expected<Trial> {
    Expected<Executable> other =
        loader.loadWithOtherWeights(flags.type, flags.layers);
    if (!other)
      return other.takeError();
    if (sample) {
      Trial trial =
          sumUpTrial(checker.run(*other, nullptr, &*sample), other->getModel());
      trial.isSampled = true;
      if (!trial.passed || !isThorough)
        return trial;
    }
    return sumUpTrial(checker.run(*other), other->getModel());
  };
  Expected<LayerFaults> faults =
      findLayerFaults(layers, given, failure, tryOut);
  if (faults)
    return std::move(*faults);
  report(faults.takeError());
  warn(loader.path, "the layers at fault are not known, because the model "
                    "could not be tried with wider weights");
  return std::nullopt;
}

/// The note under the error, if narrow weights have failed.
static std::string adviseOnWeights(const std::optional<LayerFaults> &faults) {
  if (faults && faults->verdict == LayerFaults::Verdict::NotTheWeights)
    return "check the model without --weights first";
  return (faults ? "use " + spellWeightFlags(faults->remedies[0].flags)
                 : "choose wider --weights") +
         ", or allow more with --tolerance";
}

/// The closing line, which says what was compared, and how closely.
static void printAgreement(const Checker &checker, const Findings &findings,
                           bool isRecorded, std::optional<double> ofBatches,
                           raw_ostream &os) {
  const size_t evaluated =
      llvm::count_if(checker.sets, std::mem_fn(&DataSet::isEvaluated));
  os << "The compiled model agrees with "
     << (!isRecorded || evaluated == checker.sets.size()
             ? "the float64 evaluator"
         : evaluated ? "the float64 evaluator and the recorded data"
                     : "the recorded data")
     << llvm::format(" to within %g", checker.tolerance);
  if (llvm::any_of(checker.sets, [](const DataSet &set) {
        return set.soundStep.value_or(0) > 0;
      }))
    os << ", plus one step of a recorded WAV file";
  if (llvm::any_of(findings.outcomes, std::mem_fn(&Outcome::tied)))
    os << ", apart from rounding ties";
  os << ".\n";
  if (ofBatches)
    os << llvm::format(
        "Its batches agree with single steps to within %g%s.\n", *ofBatches,
        *ofBatches > checker.tolerance ? ", which allows for rounding ties"
                                       : "");
}

Error verifyCommand(CommandLine &line) {
  Loader loader(line);
  loader.addRunFlags();
  cl::list<std::string> data(line.flag(
      "data DIR", "Recorded inputs and outputs, in ONNX's test layout,\n"
                  "or as one .npz. NAME=FILE or NAME=FILE.npz:ARRAY gives\n"
                  "one input or output, and may be repeated"));
  UserData files(line);
  cl::opt<bool> evaluates(line.flag(
      "evaluate", "Compare with the evaluator on the inputs of --data too"));
  cl::opt<double> tolerance(
      line.flag("tolerance E",
                "The error allowed, times the larger of 1 and an output's\n"
                "largest magnitude; by default 1e-5, or 2e-3 for float16,\n"
                "5e-3 for --weights f16, and 5e-2 for int8, a\n"
                "DynamicQuantizeLSTM or TFLite's 8-bit kernels.\n"
                "The default also allows for the rounding ties of a\n"
                "quantised model"));
  cl::opt<unsigned> trials(
      line.flag("trials N", "How many random sets; by default 4"), cl::init(4));
  cl::opt<unsigned> frames(
      line.flag("frames N",
                "The length of the stream that narrow weights are tried on;\n"
                "by default 1000, or none for a set of examples; 0 is none"),
      cl::init(1000));
  cl::opt<uint64_t> seed(
      line.flag("seed N", "The seed of random inputs and operators"));
  cl::opt<bool> skipsSearch(line.flag(
      "no-search", "Do not look for the layers whose narrow weights fail"));
  cl::opt<bool> asJson(line.flag("json", "Print the result as JSON"));
  if (Error error = loader.parse(kVerifyHelp))
    return error;
  if (!std::isfinite(tolerance) || tolerance < 0)
    return usageError("--tolerance needs a number that is at least 0");
  if (trials == 0)
    return usageError("--trials needs a number that is at least 1");
  const bool recorded = data.getNumOccurrences();
  if (recorded && trials.getNumOccurrences())
    return usageError("--trials counts random sets, and --data replaces them");
  if (evaluates && !recorded)
    return usageError("--evaluate needs --data");
  if (skipsSearch && loader.compileOptions.weights == WeightType::F32)
    return usageError("--no-search needs --weights f16 or int8");
  if (!recorded)
    if (Error error = files.checkFlagsWithout("--data"))
      return error;

  loader.triesOtherWeights =
      loader.compileOptions.weights != WeightType::F32 && !skipsSearch;
  Expected<std::vector<DataSet>> sets =
      recorded ? readRecordedSets(loader, files, data, evaluates, seed)
               : makeRandomSets(loader, trials, seed);
  if (!sets)
    return sets.takeError();

  const WeightFlags weights{loader.compileOptions.weights,
                            loader.compileOptions.layerWeights};
  const bool isNarrow = weights.type != WeightType::F32;
  const bool streams =
      isNarrow && !Interface::read(loader.getFunction()).states.empty();
  if (frames.getNumOccurrences() && !streams)
    return usageError("--frames needs --weights f16 or int8, and a model with "
                      "--state or --stream");
  Checker checker{*sets, tolerance, seed, weights.type};
  checker.isStream = !loader.streamRequest.inputs.empty();
  checker.takesChunks = goInChunks(loader, *sets);
  checker.reportsEvaluated = isNarrow && evaluates;
  if (isNarrow || (recorded && holdsQuantizedArrays(loader.getReference())))
    checker.classes = TopClasses(loader.getReference());
  // Independent examples make no stream, unless the user asks for one.
  std::vector<DataSet> streamSets;
  if (streams && frames && recorded)
    llvm::copy_if(*sets, std::back_inserter(streamSets),
                  [&](const DataSet &set) {
                    return set.part.empty() || frames.getNumOccurrences();
                  });
  if (streams && frames && (!recorded || !streamSets.empty())) {
    checker.frames = frames;
    checker.streamSource = makeStreamSource(loader, streamSets, seed);
    if (Error error = loader.loadWithWideWeights().moveInto(checker.wide))
      return error;
  }
  if (!tolerance.getNumOccurrences()) {
    checker.ties = Ties::find(loader.getReference());
    // TFLite's integer kernels round within an operator, each in its own way.
    const bool isFromIntegerKernels =
        recorded && checker.ties &&
        StringRef(loader.path).ends_with_insensitive(".tflite");
    checker.tolerance = getDefaultTolerance(
        Interface::read(loader.getFunction()),
        isFromIntegerKernels || roundsOperands(loader.getFunction())
            ? WeightType::Int8
            : weights.type);
  }
  std::optional<StepBatchCheck> batches;
  if (loader.compileOptions.stepBatch)
    batches.emplace(loader.getFunction(), seed);
  Expected<Executable> executable = loader.compileAndLoad();
  if (!executable)
    return executable.takeError();

  Findings findings = [&] {
    Progress progress("checking", static_cast<int64_t>(sets->size()));
    return checker.run(*executable, &progress);
  }();
  const bool blamesWeights = isNarrow && findings.findFailure();
  // A batch adds up in another order, which may tip a rounding tie.
  std::optional<double> batchTolerance;
  if (batches) {
    batchTolerance = checker.ties ? getDefaultTolerance({}, WeightType::Int8)
                                  : checker.tolerance;
    findings.outcomes.push_back(batches->run(*executable, *batchTolerance));
  }
  const Outcome *failed = findings.findFailure();
  raw_ostream &text = asJson ? llvm::nulls() : llvm::outs();
  printOutcomes(findings.outcomes, text);
  if (isNarrow || (failed && failed->worst.wrong))
    printErrorMeasure(text);
  if (isNarrow)
    findings.precision.print(text);
  printTopClasses(findings.precision, /*hasRandomInputs=*/!recorded, text);
  text.flush();

  const Trial trial = sumUpTrial(findings, executable->getModel());
  const std::vector<WeightLayer> layers = blamesWeights && !skipsSearch
                                              ? loader.listWeightLayers()
                                              : std::vector<WeightLayer>();
  const std::optional<LayerFaults> faults =
      layers.empty() ? std::nullopt
                     : searchLayers(loader, checker, findings.worstSample,
                                    layers, weights, trial);
  if (faults)
    printFaults(*faults, weights, trial, text);

  if (asJson) {
    json::Object result{{"passed", !failed},
                        {"tolerance", checker.tolerance},
                        {"sets", describeOutcomes(findings.outcomes)}};
    if (isNarrow)
      result["precision"] = findings.precision.toJson();
    if (json::Array classes = describeTopClasses(findings.precision, !recorded);
        !classes.empty())
      result["top_class"] = std::move(classes);
    if (faults)
      result["search"] = describeFaults(*faults, trial);
    if (const std::string name = executable->getRunner().getEmulator();
        !name.empty())
      result["emulator"] = name;
    llvm::outs() << llvm::formatv("{0:2}\n", json::Value(std::move(result)));
  }
  if (failed)
    return refusal(loader.path, failed->name + ": " + failed->problem,
                   blamesWeights ? adviseOnWeights(faults) : "");
  printAgreement(checker, findings, recorded, batchTolerance, text);
  return Error::success();
}

} // namespace rnnc
