#include "tools/rnnc/Checker.h"

#include "codegen/package/Text.h"
#include "ir/eval/HostArray.h"
#include "tools/rnnc/Chunks.h"

#include <cmath>

namespace rnnc {

double Decisions::getShare() const {
  return static_cast<double>(tipped.wrong) /
         static_cast<double>(std::max<int64_t>(total, 1));
}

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
  const uint64_t seed = checker.seed + set.seedOffset;
  Tensors results;
  if (Error error =
          callInTurns(executable, arguments, seed,
                      inChunks ? Feed::RandomChunks : Feed::AsOneChunk)
              .moveInto(results))
    return {set.name, toString(std::move(error))};
  for (const State &state : kept)
    variables[state.input.index] = results[state.output.index];

  Outcome outcome{set.name};
  const double tolerance = checker.tolerance + set.soundStep.value_or(0);
  outcome.tolerance = tolerance;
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
    // The ties are tried on whole batches.
    const auto whole = checker.ties
                           ? std::optional(std::pair(actual, *expected))
                           : std::nullopt;
    set.filling.dropFrom(actual, port);
    set.filling.dropFrom(*expected, port);
    Comparison worst =
        compare(toReals(actual, port), toReals(*expected, port), tolerance);
    if (set.isEvaluated == checker.reportsEvaluated)
      precision.add(port, actual, *expected);
    const std::string &name = port.name.empty() ? port.cName : port.name;
    if (checker.weights != WeightType::F32 && !isFloat(port.dtype) &&
        !port.quantization) {
      const Decisions decisions{name, actual.getNumElements(), worst, set.part};
      if (!set.part.empty()) {
        outcome.decisions.push_back(decisions);
        continue;
      }
      worst.error = decisions.getShare();
      if (worst.error <= tolerance)
        worst.wrong = 0;
    }
    if (worst.wrong && whole &&
        checker.ties->explain(arguments, port.index, whole->first,
                              whole->second, tolerance, seed)) {
      outcome.tied += worst.wrong;
      continue;
    }
    if (!outcome.output.empty() && worst.error <= outcome.worst.error)
      continue;
    outcome.output = name;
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

/// Adds up each integer output over the parts of a set of examples, and gives
/// the one of which the largest share differs.
static std::optional<Decisions> findWorstDecisions(ArrayRef<Outcome> parts) {
  std::vector<Decisions> outputs;
  for (const Outcome &part : parts)
    for (auto [at, more] : llvm::enumerate(part.decisions)) {
      if (at == outputs.size()) {
        outputs.push_back(more);
        continue;
      }
      Decisions &sum = outputs[at];
      sum.total += more.total;
      if (sum.tipped.wrong)
        sum.tipped.wrong += more.tipped.wrong;
      else
        std::tie(sum.tipped, sum.part) = std::tie(more.tipped, more.part);
    }
  if (outputs.empty())
    return std::nullopt;
  return *llvm::max_element(
      outputs, [](auto &a, auto &b) { return a.getShare() < b.getShare(); });
}

/// Infinite if the set failed before there were numbers to compare.
static double getJudgedError(const Outcome &outcome) {
  return !outcome.problem.empty() && !outcome.worst.wrong ? INFINITY
                                                          : outcome.worst.error;
}

/// Sums up the parts of a set of examples by the worst of them, or by its worst
/// integer output.
static Outcome joinParts(ArrayRef<Outcome> parts,
                         const std::optional<Decisions> &decisions,
                         double tolerance) {
  Outcome all = *llvm::max_element(parts, [](auto &a, auto &b) {
    return getJudgedError(a) < getJudgedError(b);
  });
  all.decisions.clear();
  all.tied = 0;
  int64_t failures = 0;
  for (const Outcome &part : parts) {
    all.tied += part.tied;
    failures += !part.problem.empty();
  }
  if (failures)
    all.problem = llvm::formatv("in {0}, {1}", all.part, all.problem);
  if (failures > 1)
    all.problem += llvm::formatv("; {0} more fail too", failures - 1);
  if (!decisions || !decisions->tipped.wrong)
    return all;

  const double share = decisions->getShare();
  const bool fails = share > tolerance;
  if (share <= getJudgedError(all) && (failures || !fails))
    return all;
  all.output = decisions->output;
  all.part = decisions->part;
  all.worst = decisions->tipped;
  all.worst.error = share;
  all.tolerance = tolerance;
  if (fails)
    all.problem = llvm::formatv(
        "{0} of {1} integer results differ in '{2}', the first in {3}",
        all.worst.wrong, decisions->total, all.output, all.part);
  else
    all.worst.wrong = 0;
  return all;
}

/// Takes the sets with the largest errors into the sample.
static void addWorstSets(ArrayRef<double> errors, CheckSample &sample) {
  constexpr size_t kWorstSets = 8;
  auto order = llvm::to_vector(llvm::seq(errors.size()));
  llvm::sort(order, [&](size_t a, size_t b) {
    return std::pair(-errors[a], a) < std::pair(-errors[b], b);
  });
  for (const size_t index : ArrayRef(order).take_front(kWorstSets))
    sample.sets[index] = true;
}

static void checkStream(const Checker &checker, const Executable &executable,
                        Findings &findings) {
  std::function<Expected<SomeTensors>()> source = checker.streamSource;
  const std::string problem = toString(findings.precision.runStream(
      executable, *checker.wide, source, checker.takesChunks, checker.frames,
      checker.tolerance, checker.seed));
  findings.outcomes.push_back({"a long stream", problem});
  double typical = 0;
  for (const PrecisionReport::Part &part : findings.precision.getParts())
    typical = std::max(typical, part.typical);
  const bool wasCutOff = !problem.empty() && typical <= checker.tolerance;
  findings.error = wasCutOff ? INFINITY : std::max(findings.error, typical);
}

Findings Checker::run(const Executable &executable, Progress *progress,
                      const CheckSample *sample) const {
  Findings findings{{}, PrecisionReport(weights, classes)};
  SomeTensors variables;
  std::vector<double> errors(sets.size());
  CheckSample worst{std::vector<bool>(sets.size())};
  for (size_t begin = 0, end = 0; begin < sets.size(); begin = end) {
    const bool hasParts = !sets[begin].part.empty();
    std::vector<Outcome> parts;
    for (; end == begin || (end < sets.size() && hasParts &&
                            sets[end].name == sets[begin].name);
         ++end) {
      if (sample && !sample->sets[end])
        continue;
      parts.push_back(checkSet(*this, executable, sets[end], variables,
                               findings.precision));
      parts.back().part = sets[end].part;
      errors[end] = getJudgedError(parts.back());
      if (progress)
        progress->advance();
    }
    if (parts.empty())
      continue;
    // A few examples say nothing about the share that differs in all of them.
    const std::optional<Decisions> decisions =
        parts.size() == end - begin ? findWorstDecisions(parts) : std::nullopt;
    findings.outcomes.push_back(
        hasParts ? joinParts(parts, decisions, tolerance) : parts[0]);
    findings.error =
        std::max(findings.error, getJudgedError(findings.outcomes.back()));
    // Recorded sets hand a file's variables on, so none can be left out.
    if (hasParts ? decisions && decisions->getShare() > tolerance
                 : executable.getModel().interface.hasVariables)
      for (const size_t index : llvm::seq(begin, end))
        worst.sets[index] = true;
  }
  if (wide && (!sample || sample->hasStream)) {
    checkStream(*this, executable, findings);
    worst.hasStream = !findings.outcomes.back().problem.empty();
  }
  addWorstSets(errors, worst);
  if (!sample &&
      (llvm::is_contained(worst.sets, false) || (wide && !worst.hasStream)))
    findings.worstSample = std::move(worst);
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
