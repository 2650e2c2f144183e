#include "tools/rnnc/VerifyOutput.h"

#include "codegen/package/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace json = llvm::json;

namespace rnnc {

void printOutcomes(ArrayRef<Outcome> outcomes, raw_ostream &os) {
  for (const Outcome &outcome : outcomes) {
    os << (outcome.problem.empty() ? "ok      " : "FAILED  ")
       << toPrintable(outcome.name);
    if (!outcome.output.empty())
      os << llvm::format(": largest error %.1e", outcome.worst.error) << ", at "
         << toPrintable(outcome.formatWorstElement())
         << (outcome.part.empty() ? "" : " in " + outcome.part);
    if (outcome.worst.wrong)
      os << llvm::format("; the tolerance is %g", outcome.tolerance);
    if (outcome.tied)
      os << (outcome.output.empty() ? ": " : "; ") << "rounding ties moved "
         << outcome.tied << (outcome.tied == 1 ? " element" : " elements");
    os << '\n';
  }
}

void printErrorMeasure(raw_ostream &os) {
  os << "Errors are divided by the output's largest magnitude in the same set "
        "or example, if that is above 1.\n";
}

json::Value describeOutcomes(ArrayRef<Outcome> outcomes) {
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
  return sets;
}

//===----------------------------------------------------------------------===//
// The top class
//===----------------------------------------------------------------------===//

/// A stream of recorded inputs only repeats them, so its count would flatter.
static std::optional<TopClasses::Count>
findStreamCount(const PrecisionReport &report, StringRef output,
                bool hasRandomInputs) {
  for (const TopClasses::Count &count : report.getStreamTopClasses())
    if (hasRandomInputs && count.output == output)
      return count;
  return std::nullopt;
}

void printTopClasses(const PrecisionReport &report, bool hasRandomInputs,
                     raw_ostream &os) {
  const std::vector<TopClasses::Count> counts = report.getTopClasses();
  for (const TopClasses::Count &count : counts) {
    const std::string name = "'" + toPrintable(count.output) + "'";
    if (count.kind == TopClasses::Kind::Scores)
      os << llvm::formatv("The top class of {0} ({1:N} along axis {2}) agrees",
                          name, count.classes, count.axis);
    else if (count.kind == TopClasses::Kind::Probability)
      os << name << " is on the same side of 0.5";
    else
      os << "The label in " << name << " agrees";
    os << llvm::formatv(" in {0:N} of {1:N} cases", count.agreeing,
                        count.total);
    if (const auto stream =
            findStreamCount(report, count.output, hasRandomInputs))
      os << llvm::formatv(", and over the stream in {0:N} of {1:N}",
                          stream->agreeing, stream->total);
    os << ".\n";
  }
  if (counts.empty())
    return;
  if (hasRandomInputs)
    os << "The inputs were random; give real ones with --data FILE "
          "--evaluate.\n";
  os << '\n';
}

json::Array describeTopClasses(const PrecisionReport &report,
                               bool hasRandomInputs) {
  constexpr StringLiteral kKinds[] = {"scores", "probability", "labels"};
  json::Array list;
  for (const TopClasses::Count &count : report.getTopClasses()) {
    json::Object entry{{"output", toJsonText(count.output)},
                       {"kind", kKinds[static_cast<unsigned>(count.kind)]},
                       {"agreeing", count.agreeing},
                       {"total", count.total},
                       {"random_inputs", hasRandomInputs}};
    if (count.kind == TopClasses::Kind::Scores) {
      entry["axis"] = count.axis;
      entry["classes"] = count.classes;
    }
    if (const auto stream =
            findStreamCount(report, count.output, hasRandomInputs))
      entry["stream"] = json::Object{{"agreeing", stream->agreeing},
                                     {"total", stream->total}};
    list.push_back(std::move(entry));
  }
  return list;
}

//===----------------------------------------------------------------------===//
// The layers at fault
//===----------------------------------------------------------------------===//

std::string spellWeightFlags(const WeightFlags &flags) {
  return llvm::join(llvm::map_range(flags.getWords(), spellArgument), " ");
}

static void printShares(ArrayRef<LayerFaults::Share> shares, WeightType type,
                        raw_ostream &os) {
  constexpr size_t kMostShown = 12;
  os << "The error of each layer, if it alone is " << getName(type) << ":\n";
  for (const auto &[layers, error] : shares.take_front(kMostShown)) {
    os << llvm::formatv("  {0,7:e1}  {1}", error, layers.front().node);
    if (layers.size() > 1)
      os << llvm::formatv(" to {0}, {1} layers together", layers.back().node,
                          layers.size());
    os << '\n';
  }
  if (shares.size() > kMostShown)
    os << "  The others are smaller, and --json lists them.\n";
  os << '\n';
}

void printFaults(const LayerFaults &faults, const WeightFlags &given,
                 const Trial &failure, raw_ostream &os) {
  if (faults.verdict == LayerFaults::Verdict::NotTheWeights) {
    os << "The check fails with f32 weights too, so no layer's rounding is at "
          "fault.\n\n";
    return;
  }
  printShares(faults.shares, given.type, os);
  if (faults.verdict == LayerFaults::Verdict::AllLayers)
    os << "Each of these fails by itself, so keeping only some of them wide "
          "cannot help.\n";
  os << "These flags were tried, and pass at this tolerance:\n";
  for (const auto &[flags, trial] : faults.remedies)
    os << "  " << spellWeightFlags(flags) << '\n'
       << llvm::formatv("    error {0:e1}; {1:N} bytes of weights, which is "
                        "{2:N} {3}\n",
                        trial.error, trial.bytes,
                        std::abs(trial.bytes - failure.bytes),
                        trial.bytes < failure.bytes ? "fewer" : "more");
  os << '\n';
}

json::Value describeFaults(const LayerFaults &faults, const Trial &failure) {
  constexpr StringLiteral kVerdicts[] = {"some layers", "all layers",
                                         "not the weights"};
  json::Array shares, remedies;
  for (const auto &[layers, error] : faults.shares) {
    json::Array names;
    for (const WeightLayer &layer : layers)
      names.push_back(json::Object{{"node", toJsonText(layer.node)},
                                   {"name", toJsonText(layer.name)}});
    shares.push_back(json::Object{{"layers", std::move(names)},
                                  {"error", toJsonNumber(error)}});
  }
  for (const auto &[flags, trial] : faults.remedies) {
    const std::vector<std::string> words = flags.getWords();
    remedies.push_back(
        json::Object{{"flags", json::Array(llvm::map_range(words, toJsonText))},
                     {"error", toJsonNumber(trial.error)},
                     {"bytes", trial.bytes},
                     {"added_bytes", trial.bytes - failure.bytes}});
  }
  return json::Object{
      {"at_fault", kVerdicts[static_cast<unsigned>(faults.verdict)]},
      {"shares", std::move(shares)},
      {"remedies", std::move(remedies)}};
}

} // namespace rnnc
