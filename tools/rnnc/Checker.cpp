#include "tools/rnnc/Checker.h"

#include "codegen/package/Text.h"
#include "ir/eval/HostArray.h"
#include "tools/rnnc/Chunks.h"

#include <cmath>

namespace rnnc {

std::string Outcome::formatWorstElement() const {
  return llvm::formatv("'{0}'{1}", output,
                       formatShape(toShape(worst.position)));
}

const Outcome *Findings::findFailure() const {
  const Outcome *failed = nullptr;
  for (const Outcome &outcome : outcomes)
    if (!outcome.problem.empty() &&
        (!failed || outcome.worst.error > failed->worst.error))
      failed = &outcome;
  return failed;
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

/// `variables` holds what the last recorded set left, by argument.
static Outcome checkSet(const Checker &checker, const Executable &executable,
                        DataSet set, SomeTensors &variables,
                        PrecisionReport &precision) {
  const bool inChunks =
      checker.takesChunks || (set.soundStep && checker.isStream);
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
          callInTurns(executable, arguments, checker.seed,
                      inChunks ? Feed::RandomChunks : Feed::AsOneChunk)
              .moveInto(results))
    return {set.name, toString(std::move(error))};
  for (const State &state : kept)
    variables[state.input.index] = results[state.output.index];

  Outcome outcome{set.name};
  const double tolerance = checker.tolerance + set.soundStep.value_or(0);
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
    if (set.isEvaluated == checker.reportsEvaluated)
      precision.add(port, actual, *expected);
    if (checker.weights != WeightType::F32) {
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
    if (worst.wrong && checker.ties &&
        checker.ties->explain(arguments, port.index, actual, *expected,
                              tolerance)) {
      outcome.tied += worst.wrong;
      continue;
    }
    if (!outcome.output.empty() && worst.error <= outcome.worst.error)
      continue;
    outcome.output = port.name.empty() ? port.cName : port.name;
    outcome.worst = worst;
    if (worst.wrong) {
      llvm::raw_string_ostream os(outcome.problem = "");
      os << outcome.formatWorstElement()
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

static double getJudgedError(const Outcome &outcome) {
  if (!outcome.problem.empty() && outcome.output.empty() && !outcome.tipped)
    return INFINITY;
  return std::max(
      outcome.worst.error,
      static_cast<double>(outcome.tipped) /
          static_cast<double>(std::max<int64_t>(outcome.decisions, 1)));
}

Findings Checker::run(const Executable &executable, Progress *progress) const {
  Findings findings{{}, PrecisionReport(weights, classes)};
  SomeTensors variables;
  for (ArrayRef<DataSet> rest = sets; !rest.empty();) {
    const ArrayRef<DataSet> same = rest.take_while([&](const DataSet &set) {
      return &set == rest.begin() ||
             (!set.part.empty() && set.name == rest[0].name);
    });
    std::vector<Outcome> parts;
    for (const DataSet &set : same) {
      parts.push_back(
          checkSet(*this, executable, set, variables, findings.precision));
      if (progress)
        progress->advance();
    }
    findings.outcomes.push_back(
        same[0].part.empty() ? parts[0] : joinParts(same, parts, tolerance));
    findings.error =
        std::max(findings.error, getJudgedError(findings.outcomes.back()));
    rest = rest.drop_front(same.size());
  }
  if (!wide)
    return findings;

  std::function<Expected<SomeTensors>()> source = streamSource;
  const std::string problem = toString(findings.precision.runStream(
      executable, *wide, source, takesChunks, frames, tolerance, seed));
  findings.outcomes.push_back({"a long stream", problem});
  double typical = 0;
  for (const PrecisionReport::Part &part : findings.precision.getParts())
    typical = std::max(typical, part.typical);
  const bool wasCutOff = !problem.empty() && typical <= tolerance;
  findings.error = wasCutOff ? INFINITY : std::max(findings.error, typical);
  return findings;
}

double getDefaultTolerance(const Interface &interface, WeightType weights) {
  if (weights != WeightType::F32)
    return weights == WeightType::Int8 ? 5e-2 : 5e-3;
  return llvm::any_of(getResultPorts(interface),
                      [](const Port &p) { return p.dtype == DType::Float16; })
             ? 2e-3
             : 1e-5;
}

} // namespace rnnc
