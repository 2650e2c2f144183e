// rnnc verify

#include "codegen/package/Text.h"
#include "ir/eval/HostArray.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Comparison.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/Precision.h"
#include "tools/rnnc/Ties.h"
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
With --weights f16 or int8, it also reports what they cost in accuracy, and for a
model with state, whether the error grows over a long stream.

Examples:
  rnnc verify vad.onnx --state h0=hn --state c0=cn
  rnnc verify vad.onnx --data recorded
      recorded/test_data_set_0 holds input_0.npy... and output_0.npy...
  rnnc verify vad.onnx --data recorded.npz
      The arrays have the names of the model's inputs and outputs.
  rnnc verify activity.onnx --weights int8 --data x_val.npy --evaluate
      Each example of a validation set; see 'rnnc run --help'.
  rnnc verify denoise.onnx --stream x=1 --data noisy.wav --evaluate
)";

namespace {
/// What one data set showed.
struct Outcome {
  std::string name;
  /// Why the set failed, or nothing.
  std::string problem = {};
  /// The output with the largest error, and that output's worst element.
  std::string output = {};
  Comparison worst = {};
  /// How many elements rounding ties have put outside the tolerance. The
  /// outputs that hold them are left out of `worst`.
  int64_t tied = 0;
  /// With narrow weights, the integer results of a part of a set of examples,
  /// and how many of them differ. Only the whole set is judged by those.
  int64_t decisions = 0, tipped = 0;
  /// In a set of examples, the `DataSet::part` that holds the worst element.
  std::string part = {};
};
} // namespace

static std::string formatElement(StringRef output, const Comparison &worst) {
  return llvm::formatv("'{0}'{1}", output,
                       formatShape(toShape(worst.position)));
}

/// Recorded data holds only what is in use of an output whose length the run
/// decides. The model fills the rest with zeros.
static void padToBound(HostTensor &expected, const Port &port,
                       const Interface &interface, const Tensors &results) {
  const HostTensor &actual = results[port.index];
  SmallVector<int64_t> used = actual.shape;
  for (const Port &length : interface.outputs)
    if (length.lengthOf == port.index && results[length.index].shape.empty() &&
        length.lengthAxis < used.size())
      used[length.lengthAxis] =
          std::min(used[length.lengthAxis], results[length.index].getInt(0));
  if (used == actual.shape || expected.shape != used)
    return;
  HostTensor padded = HostTensor::zeros(expected.dtype, actual.shape);
  HostArray part = HostArray::borrow(padded);
  part.shape = used;
  const size_t bytes = getBytes(expected.dtype);
  for (auto [from, to] : llvm::enumerate(part.getOffsets()))
    std::copy_n(&expected.bytes[from * bytes], bytes,
                &padded.bytes[to * bytes]);
  expected = std::move(padded);
}

/// A stream with a fixed delay never learns where its sequence ends, nor does
/// one whose input is cut short. So its last frames, and its heads, are not
/// those of the whole model.
static void leaveOutEnd(HostTensor &actual, std::optional<HostTensor> &expected,
                        const Port &port, const Interface &interface,
                        const Tensors &arguments) {
  if (!port.timeAxis)
    expected.reset();
  if (!expected || expected->shape.size() != actual.shape.size())
    return;
  const int64_t steps = countFrames(interface, arguments);
  const int64_t settled = std::max<int64_t>(
      steps - (interface.lag ? interface.lag->latency : 0), 0);
  const int64_t count = actual.shape[*port.timeAxis] * settled / steps;
  if (count > expected->shape[*port.timeAxis])
    return;
  keepFrames(actual, *port.timeAxis, count);
  keepFrames(*expected, *port.timeAxis, count);
}

/// The file's variables for which a set has no values. A recording has none,
/// and its calls follow one another.
static SmallVector<State, 0> findKeptVariables(const Interface &interface,
                                               const DataSet &set) {
  return llvm::filter_to_vector<0>(interface.states, [&](const State &state) {
    return interface.hasVariables && state.input.name.empty() &&
           state.input.index < set.arguments.size() &&
           !set.arguments[state.input.index];
  });
}

/// The numbers that a port's elements stand for.
static HostTensor toReals(const HostTensor &tensor, const Port &port) {
  if (!port.quantization)
    return tensor;
  const auto [scale, zeroPoint] = *port.quantization;
  HostTensor reals = HostTensor::zeros(DType::Float64, tensor.shape);
  for (const int64_t at : llvm::seq(tensor.getNumElements()))
    reals.setDouble(at, (tensor.getDouble(at) - zeroPoint) * scale);
  return reals;
}

/// `variables` holds what the last recorded set left, by argument.
static Outcome check(const Executable &executable, DataSet set,
                     SomeTensors &variables, bool inChunks, double tolerance,
                     uint64_t seed, PrecisionReport *precision,
                     const std::optional<Ties> &ties) {
  const Interface &interface = executable.getModel().interface;
  const SmallVector<State, 0> kept = findKeptVariables(interface, set);
  if (!set.part.empty())
    variables.clear();
  variables.resize(set.arguments.size());
  for (const State &state : kept)
    set.arguments[state.input.index] = variables[state.input.index];
  const Tensors arguments =
      completeArguments(std::move(set.arguments), executable);
  Tensors results;
  if (Error error =
          callInTurns(executable, arguments, seed,
                      inChunks ? Feed::RandomChunks : Feed::AsOneChunk)
              .moveInto(results))
    return {set.name, toString(std::move(error))};
  for (const State &state : kept)
    variables[state.input.index] = results[state.output.index];

  Outcome outcome{set.name};
  tolerance += set.soundStep.value_or(0);
  // A stream has more results than its reference.
  set.results.resize(results.size());
  for (const Port &port :
       inChunks ? getKeptPorts(interface) : getResultPorts(interface)) {
    HostTensor &actual = results[port.index];
    std::optional<HostTensor> &expected = set.results[port.index];
    if (set.isCutShort && expected && !port.timeAxis)
      return {set.name, "the recording is no whole number of chunks, so '" +
                            port.name + "' cannot be compared"};
    if (set.isCutShort || (inChunks && interface.lag && !interface.flushes()))
      leaveOutEnd(actual, expected, port, interface, arguments);
    if (!expected)
      continue;
    if (!inChunks || !port.timeAxis)
      padToBound(*expected, port, interface, results);
    if (set.soundStep)
      dropSilentEnd(*expected, actual.shape);
    if (actual.shape != expected->shape) {
      outcome.problem =
          llvm::formatv("'{0}' is {1}, but should be {2}", port.name,
                        formatShape(toShape(actual.shape)),
                        formatShape(toShape(expected->shape)));
      return outcome;
    }
    Comparison worst =
        compare(toReals(actual, port), toReals(*expected, port), tolerance);
    if (precision) {
      precision->add(port, actual, *expected);
      // Narrow weights will tip a close decision now and then.
      const bool decides = !isFloat(port.dtype) && !port.quantization;
      if (decides && !set.part.empty()) {
        outcome.decisions += actual.getNumElements();
        outcome.tipped += worst.wrong;
        continue;
      }
      if (decides && worst.wrong) {
        worst.error = static_cast<double>(worst.wrong) /
                      static_cast<double>(actual.getNumElements());
        if (worst.error <= tolerance)
          worst.wrong = 0;
      }
    }
    if (worst.wrong && ties &&
        ties->explain(arguments, port.index, actual, *expected, tolerance)) {
      outcome.tied += worst.wrong;
      continue;
    }
    if (!outcome.output.empty() && worst.error <= outcome.worst.error)
      continue;
    outcome.output = port.name.empty() ? port.cName : port.name;
    outcome.worst = worst;
    if (worst.wrong) {
      llvm::raw_string_ostream os(outcome.problem = "");
      os << formatElement(outcome.output, worst)
         << llvm::format(" is %.9g, but should be %.9g", worst.actual,
                         worst.expected)
         << llvm::formatv("; {0} of its {1} elements differ", worst.wrong,
                          actual.getNumElements());
    }
  }
  return outcome;
}

/// Sums up the parts of a set of examples by the worst of them.
static Outcome joinParts(ArrayRef<DataSet> sets, ArrayRef<Outcome> parts,
                         double tolerance) {
  const Outcome *worst = llvm::max_element(parts, [](auto &a, auto &b) {
    return std::pair(!a.problem.empty(), a.worst.error) <
           std::pair(!b.problem.empty(), b.worst.error);
  });
  Outcome all = *worst;
  all.part = sets[worst - parts.begin()].part;
  all.tied = all.decisions = all.tipped = 0;
  int64_t failures = 0;
  for (const Outcome &part : parts) {
    all.tied += part.tied;
    all.decisions += part.decisions;
    all.tipped += part.tipped;
    failures += !part.problem.empty();
  }
  if (failures)
    all.problem = llvm::formatv("in {0}, {1}", all.part, all.problem);
  if (failures > 1)
    all.problem += llvm::formatv("; {0} more fail too", failures - 1);
  if (!failures && static_cast<double>(all.tipped) >
                       tolerance * static_cast<double>(all.decisions))
    all.problem = llvm::formatv("{0} of {1} integer results differ", all.tipped,
                                all.decisions);
  return all;
}

static std::vector<Outcome>
checkAll(ArrayRef<DataSet> sets, double tolerance,
         function_ref<Outcome(const DataSet &)> checkOne) {
  Progress progress("checking", static_cast<int64_t>(sets.size()));
  std::vector<Outcome> outcomes;
  while (!sets.empty()) {
    const ArrayRef<DataSet> same = sets.take_while([&](const DataSet &set) {
      return &set == sets.begin() ||
             (!set.part.empty() && set.name == sets[0].name);
    });
    std::vector<Outcome> parts;
    for (const DataSet &set : same) {
      parts.push_back(checkOne(set));
      progress.advance();
    }
    outcomes.push_back(
        same[0].part.empty() ? parts[0] : joinParts(same, parts, tolerance));
    sets = sets.drop_front(same.size());
  }
  return outcomes;
}

static void printJson(ArrayRef<Outcome> outcomes, double tolerance, bool passed,
                      const PrecisionReport *precision, StringRef emulator) {
  json::Array sets;
  for (const Outcome &outcome : outcomes) {
    json::Object set{{"name", toJsonText(outcome.name)},
                     {"passed", outcome.problem.empty()}};
    if (!outcome.problem.empty())
      set["problem"] = toJsonText(outcome.problem);
    if (!outcome.part.empty())
      set["worst_example"] = outcome.part;
    if (outcome.tied)
      set["tied"] = outcome.tied;
    if (!outcome.output.empty())
      set["worst"] =
          json::Object{{"output", toJsonText(outcome.output)},
                       {"index", json::Array(outcome.worst.position)},
                       {"error", toJsonNumber(outcome.worst.error)},
                       {"actual", toJsonNumber(outcome.worst.actual)},
                       {"expected", toJsonNumber(outcome.worst.expected)}};
    sets.push_back(std::move(set));
  }
  json::Object result{
      {"passed", passed}, {"tolerance", tolerance}, {"sets", std::move(sets)}};
  if (precision)
    result["precision"] = precision->toJson();
  if (!emulator.empty())
    result["emulator"] = emulator;
  llvm::outs() << llvm::formatv("{0:2}\n", json::Value(std::move(result)));
}

static void printText(ArrayRef<Outcome> outcomes) {
  for (const Outcome &outcome : outcomes) {
    llvm::outs() << (outcome.problem.empty() ? "ok      " : "FAILED  ")
                 << toPrintable(outcome.name);
    if (!outcome.output.empty())
      llvm::outs() << llvm::format(": largest error %.1e", outcome.worst.error)
                   << ", at "
                   << toPrintable(formatElement(outcome.output, outcome.worst))
                   << (outcome.part.empty() ? "" : " in " + outcome.part);
    if (outcome.tied)
      llvm::outs() << (outcome.output.empty() ? ": " : "; ")
                   << "rounding ties moved " << outcome.tied
                   << (outcome.tied == 1 ? " element" : " elements");
    llvm::outs() << '\n';
  }
}

/// Whether the model itself lets a product round its operand to integers.
static bool roundsOperands(func::FuncOp model) {
  bool rounds = false;
  model.walk([&](DequantizeOp op) { rounds |= op.getRoundsOperand(); });
  return rounds;
}

static double getDefaultTolerance(const Interface &interface,
                                  WeightType weights) {
  if (weights != WeightType::F32)
    return weights == WeightType::Int8 ? 5e-2 : 5e-3;
  return llvm::any_of(getResultPorts(interface),
                      [](const Port &p) { return p.dtype == DType::Float16; })
             ? 2e-3
             : 1e-5;
}

Error verifyCommand(CommandLine &line) {
  Loader loader(line);
  loader.addRunFlags();
  cl::opt<std::string> data(line.flag(
      "data DIR", "Recorded inputs and outputs, in ONNX's test layout,\n"
                  "or as one .npz"));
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
                "by default 1000, and 0 for none"),
      cl::init(1000));
  cl::opt<uint64_t> seed(
      line.flag("seed N", "The seed of random inputs and operators"));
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
  if (!recorded)
    if (Error error = files.checkColumnsWereUsed())
      return error;

  Expected<std::vector<DataSet>> sets =
      recorded ? readRecordedSets(loader, files, data, evaluates, seed)
               : makeRandomSets(loader, trials, seed);
  if (!sets)
    return sets.takeError();

  const WeightType weights = loader.compileOptions.weights;
  PrecisionReport report(weights);
  PrecisionReport *precision = weights == WeightType::F32 ? nullptr : &report;
  const bool streams =
      precision && !Interface::read(loader.getFunction()).states.empty();
  if (frames.getNumOccurrences() && !streams)
    return usageError("--frames needs --weights f16 or int8, and a model with "
                      "--state or --stream");
  std::optional<Executable> wide;
  const auto source = makeStreamSource(
      loader, recorded ? ArrayRef(*sets) : ArrayRef<DataSet>(), seed);
  if (streams && frames)
    if (Error error = loader.loadWithWideWeights().moveInto(wide))
      return error;
  const std::optional<Ties> ties =
      tolerance.getNumOccurrences() ? std::nullopt
                                    : Ties::find(loader.getReference(), seed);
  // TFLite's integer kernels round within an operator, each in its own way.
  const bool isFromIntegerKernels =
      recorded && ties &&
      StringRef(loader.path).ends_with_insensitive(".tflite");
  const WeightType coarsest =
      isFromIntegerKernels || roundsOperands(loader.getFunction())
          ? WeightType::Int8
          : weights;
  Expected<Executable> executable = loader.compileAndLoad();
  if (!executable)
    return executable.takeError();
  if (!tolerance.getNumOccurrences())
    tolerance = getDefaultTolerance(executable->getModel().interface, coarsest);

  SomeTensors variables;
  std::vector<Outcome> outcomes =
      checkAll(*sets, tolerance, [&](const DataSet &set) {
        return check(
            *executable, set, variables,
            loader.takesChunks() ||
                (set.soundStep && !loader.streamRequest.inputs.empty()),
            tolerance, seed, precision, ties);
      });
  if (wide)
    outcomes.push_back(
        {"a long stream", toString(report.runStream(*executable, *wide, source,
                                                    loader.takesChunks(),
                                                    frames, tolerance, seed))});
  const Outcome *failed = nullptr;
  for (const Outcome &outcome : outcomes)
    if (!outcome.problem.empty() &&
        (!failed || outcome.worst.error > failed->worst.error))
      failed = &outcome;

  if (asJson)
    printJson(outcomes, tolerance, !failed, precision,
              executable->getRunner().getEmulator());
  else
    printText(outcomes);
  if (precision && !asJson)
    precision->print(llvm::outs());
  if (failed)
    return refusal(loader.path, failed->name + ": " + failed->problem,
                   precision ? "choose wider --weights, or allow more with "
                               "--tolerance"
                             : "");
  if (!asJson)
    llvm::outs() << "The compiled model agrees with "
                 << (!recorded ? "the float64 evaluator"
                     : evaluates
                         ? "the float64 evaluator and any recorded outputs"
                         : "the recorded data")
                 << llvm::format(" to within %g", tolerance.getValue())
                 << (llvm::any_of(outcomes, std::mem_fn(&Outcome::tied))
                         ? ", apart from rounding ties.\n"
                         : ".\n");
  return Error::success();
}

} // namespace rnnc
