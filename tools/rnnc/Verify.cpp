// rnnc verify

#include "codegen/package/Text.h"
#include "ir/Evaluator.h"
#include "tools/rnnc/Chunks.h"
#include "tools/rnnc/Comparison.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/Precision.h"
#include "tools/rnnc/RandomInputs.h"
#include "tools/rnnc/data/UserData.h"

#include "llvm/Support/FormatVariadic.h"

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
)";

namespace {
/// What one data set showed.
struct Outcome {
  std::string name;
  /// Why the set failed, or nothing.
  std::string problem;
  /// The output with the largest error, and that output's worst element.
  std::string output;
  Comparison worst;
};
} // namespace

/// Sizes around vector widths and tiles, so that remainders are exercised.
static SmallVector<int64_t> getWantedExtents(size_t dims, unsigned trial) {
  constexpr int64_t kSizes[] = {5, 3, 1, 17, 2, 9, 4, 1, 7};
  SmallVector<int64_t> extents;
  for (size_t dim = 0; dim < dims; ++dim)
    extents.push_back(
        kSizes[(trial * 2 + trial / 2 + dim) % std::size(kSizes)]);
  return extents;
}

static SomeTensors toSome(Tensors tensors) {
  return {std::make_move_iterator(tensors.begin()),
          std::make_move_iterator(tensors.end())};
}

static Expected<std::vector<DataSet>>
makeRandomSets(const Loader &loader, unsigned trials, uint64_t seed) {
  const func::FuncOp model = loader.getReference();
  const Interface interface = Interface::read(model);
  RandomInputs random(model, seed);
  std::vector<DataSet> sets;
  std::string reason;
  for (unsigned trial = 0; trial < trials; ++trial) {
    const SmallVector<int64_t> extents =
        random.chooseExtents(getWantedExtents(interface.dims.size(), trial));
    // Arithmetic on an index can take it out of range; plainer ones may do.
    for (const std::optional<int64_t> integers :
         {std::optional<int64_t>(), std::optional<int64_t>(1),
          std::optional<int64_t>(0)}) {
      Expected<Tensors> arguments = random.generate(extents, integers);
      if (!arguments)
        return refusal(loader.path, arguments.takeError());
      Expected<Tensors> results = evaluate(model, *arguments, seed);
      if (!results) {
        reason = toString(results.takeError());
        continue;
      }
      std::string name = "random set " + std::to_string(sets.size());
      if (!extents.empty())
        name += " (" + formatExtents(interface.dims, extents) + ")";
      sets.push_back(
          {name, toSome(std::move(*arguments)), toSome(std::move(*results))});
      break;
    }
  }
  if (sets.empty())
    return refusal(loader.path, "the model accepts no random input: " + reason,
                   "give recorded inputs with --data, or fix some with --shape "
                   "or --const");
  return sets;
}

/// The same inputs, with the evaluator's answers.
static Expected<DataSet> evaluateSet(const Loader &loader, DataSet set,
                                     uint64_t seed) {
  const func::FuncOp model = loader.getReference();
  Tensors arguments;
  for (const Port &port : getArgumentPorts(Interface::read(model))) {
    if (!set.arguments[port.index])
      return refusal(set.name, "no file holds the state '" + port.name + "'",
                     "--evaluate needs every input");
    arguments.push_back(*set.arguments[port.index]);
  }
  if (Error error = findExtents(Interface::read(model), arguments).takeError())
    return refusal(set.name, std::move(error));
  Expected<Tensors> results = evaluate(model, arguments, seed);
  if (!results)
    return refusal(set.name, results.takeError());
  set.name += " (evaluated)";
  set.results = toSome(std::move(*results));
  return set;
}

static Expected<std::vector<DataSet>>
readRecordedSets(const Loader &loader, UserData &files, StringRef folder,
                 bool evaluates, uint64_t seed) {
  Expected<ModelDescription> description = describeModel(loader.path);
  if (!description)
    return refusal(loader.path, description.takeError());
  std::vector<std::string> order;
  for (const ModelDescription::Tensor &input : description->inputs)
    order.push_back(input.name);
  Expected<std::vector<DataSet>> recorded =
      files.readSets(folder, Interface::read(loader.getReference()), order);
  if (!recorded)
    return recorded;

  std::vector<DataSet> sets;
  for (const DataSet &set : *recorded) {
    if (llvm::any_of(set.results, [](auto &t) { return t.has_value(); }))
      sets.push_back(set);
    else if (!evaluates)
      return refusal(set.name, "no file holds an output",
                     "add output_0.npy..., or --evaluate to compare with the "
                     "evaluator");
    if (evaluates)
      if (Error error =
              evaluateSet(loader, set, seed).moveInto(sets.emplace_back()))
        return error;
  }
  return sets;
}

static std::string formatElement(StringRef output, const Comparison &worst) {
  return llvm::formatv("'{0}'{1}", output,
                       formatShape(toShape(worst.position)));
}

/// Recorded data holds only the rows in use of an output whose length the run
/// decides. The model fills the rest with zeros.
static void padToBound(HostTensor &expected, const Port &port,
                       const Interface &interface, const Tensors &results) {
  const HostTensor &actual = results[port.index];
  const Port *length = interface.findLength(port);
  if (!length || expected.shape.empty() || actual.shape.empty() ||
      expected.shape[0] != results[length->index].getInt(0) ||
      expected.shape[0] > actual.shape[0])
    return;
  expected.shape[0] = actual.shape[0];
  expected.bytes.resize(llvm::product_of(expected.shape) *
                        getBytes(expected.dtype));
}

static Outcome check(const Executable &executable, DataSet set, bool inChunks,
                     double tolerance, uint64_t seed,
                     PrecisionReport *precision) {
  Outcome outcome{set.name, "", "", {}};
  // A stream has more arguments and results than its reference.
  const Interface &interface = executable.getModel().interface;
  set.arguments.resize(getArgumentPorts(interface).size());
  set.results.resize(getResultPorts(interface).size());
  const Tensors arguments =
      completeArguments(std::move(set.arguments), executable);
  Tensors results;
  if (Error error = (inChunks ? callInChunks(executable, arguments, seed)
                              : callInTurns(executable, arguments, seed))
                        .moveInto(results)) {
    outcome.problem = toString(std::move(error));
    return outcome;
  }

  for (const Port &port : getResultPorts(interface)) {
    const HostTensor &actual = results[port.index];
    std::optional<HostTensor> &expected = set.results[port.index];
    if (!expected)
      continue;
    if (!inChunks)
      padToBound(*expected, port, interface, results);
    if (actual.shape != expected->shape) {
      outcome.problem =
          llvm::formatv("'{0}' is {1}, but should be {2}", port.name,
                        formatShape(toShape(actual.shape)),
                        formatShape(toShape(expected->shape)));
      return outcome;
    }
    Comparison worst = compare(actual, *expected, tolerance);
    if (precision) {
      precision->add(port, actual, *expected);
      // Narrow weights will tip a close decision now and then.
      if (!isFloat(port.dtype) && worst.wrong) {
        worst.error = static_cast<double>(worst.wrong) /
                      static_cast<double>(actual.getNumElements());
        if (worst.error <= tolerance)
          worst.wrong = 0;
      }
    }
    if (!outcome.output.empty() && worst.error <= outcome.worst.error)
      continue;
    outcome.output = port.name;
    outcome.worst = worst;
    if (worst.wrong) {
      llvm::raw_string_ostream os(outcome.problem = "");
      os << formatElement(port.name, worst)
         << llvm::format(" is %.9g, but should be %.9g", worst.actual,
                         worst.expected)
         << llvm::formatv("; {0} of its {1} elements differ", worst.wrong,
                          actual.getNumElements());
    }
  }
  return outcome;
}

static void printJson(ArrayRef<Outcome> outcomes, double tolerance, bool passed,
                      const PrecisionReport *precision) {
  json::Array sets;
  for (const Outcome &outcome : outcomes) {
    json::Object set{{"name", toJsonText(outcome.name)},
                     {"passed", outcome.problem.empty()}};
    if (!outcome.problem.empty())
      set["problem"] = toJsonText(outcome.problem);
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
  llvm::outs() << llvm::formatv("{0:2}\n", json::Value(std::move(result)));
}

static void printText(ArrayRef<Outcome> outcomes) {
  for (const Outcome &outcome : outcomes) {
    llvm::outs() << (outcome.problem.empty() ? "ok      " : "FAILED  ")
                 << toPrintable(outcome.name);
    if (!outcome.output.empty())
      llvm::outs() << llvm::format(": largest error %.1e", outcome.worst.error)
                   << ", at "
                   << toPrintable(formatElement(outcome.output, outcome.worst));
    llvm::outs() << '\n';
  }
}

static double getDefaultTolerance(const Interface &interface) {
  return llvm::any_of(getResultPorts(interface),
                      [](const Port &p) { return p.dtype == DType::Float16; })
             ? 2e-3
             : 1e-5;
}

/// Gives the arguments of one call after another: those of the recorded sets
/// over and over, or else random ones.
static std::function<Expected<SomeTensors>()>
makeStreamSource(const Loader &loader, ArrayRef<DataSet> recorded,
                 uint64_t seed) {
  if (!recorded.empty())
    return [recorded, call = size_t{0}]() mutable -> Expected<SomeTensors> {
      return recorded[call++ % recorded.size()].arguments;
    };
  RandomInputs random(loader.getReference(), seed);
  const size_t dims = Interface::read(loader.getReference()).dims.size();
  const SmallVector<int64_t> extents =
      random.chooseExtents(getWantedExtents(dims, 0));
  return [random, extents]() mutable -> Expected<SomeTensors> {
    Expected<Tensors> arguments = random.generate(extents);
    if (!arguments)
      return arguments.takeError();
    return toSome(std::move(*arguments));
  };
}

Error verifyCommand(CommandLine &line) {
  Loader loader(line);
  loader.addRunFlags();
  cl::opt<std::string> data(
      "data", cl::value_desc("DIR"), cl::sub(line),
      cl::desc("Recorded inputs and outputs, in ONNX's test layout,\n"
               "or as one .npz"));
  UserData files(line);
  cl::opt<bool> evaluates(
      "evaluate", cl::sub(line),
      cl::desc("Compare with the evaluator on the inputs of --data too"));
  cl::opt<double> tolerance(
      "tolerance", cl::value_desc("E"), cl::sub(line),
      cl::desc("The error allowed, times the larger of 1 and an output's\n"
               "largest magnitude; by default 1e-5, or 2e-3 for float16,\n"
               "5e-3 for --weights f16 and 5e-2 for int8"));
  cl::opt<unsigned> trials("trials", cl::value_desc("N"), cl::init(4),
                           cl::desc("How many random sets; by default 4"),
                           cl::sub(line));
  cl::opt<unsigned> frames(
      "frames", cl::value_desc("N"), cl::init(1000), cl::sub(line),
      cl::desc("The length of the stream that narrow weights are tried on;\n"
               "by default 1000, and 0 for none"));
  cl::opt<uint64_t> seed("seed", cl::value_desc("N"), cl::sub(line),
                         cl::desc("The seed of random inputs and operators"));
  cl::opt<bool> asJson("json", cl::desc("Print the result as JSON"),
                       cl::sub(line));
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
  if (Error error = loader.import())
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
  Expected<Executable> executable = loader.compileAndLoad();
  if (!executable)
    return executable.takeError();
  if (!tolerance.getNumOccurrences())
    tolerance = precision
                    ? precision->getDefaultTolerance()
                    : getDefaultTolerance(executable->getModel().interface);

  std::vector<Outcome> outcomes;
  for (const DataSet &set : *sets)
    outcomes.push_back(check(*executable, set, loader.takesChunks(), tolerance,
                             seed, precision));
  if (wide) {
    Error error = report.runStream(*executable, *wide, source,
                                   loader.takesChunks(), frames, seed);
    outcomes.push_back(
        {"a long stream",
         error ? toString(std::move(error)) : report.judgeStream(tolerance),
         "",
         {}});
  }
  const Outcome *failed = nullptr;
  for (const Outcome &outcome : outcomes)
    if (!outcome.problem.empty() &&
        (!failed || outcome.worst.error > failed->worst.error))
      failed = &outcome;

  if (asJson)
    printJson(outcomes, tolerance, !failed, precision);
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
                 << llvm::format(" to within %g.\n", tolerance.getValue());
  return Error::success();
}

} // namespace rnnc
