// Checks a compiled model against data sets, as `rnnc verify` does.

#ifndef RNNC_TOOLS_RNNC_CHECKER_H
#define RNNC_TOOLS_RNNC_CHECKER_H

#include "tools/rnnc/Comparison.h"
#include "tools/rnnc/Precision.h"
#include "tools/rnnc/Progress.h"
#include "tools/rnnc/Ties.h"

namespace rnnc {

/// How an integer output fared. Narrow weights will tip a close decision now
/// and then, so its error is the share of its elements that differ.
struct Decisions {
  double getShare() const;

  std::string output;
  int64_t total;
  /// The first element that differs, with `wrong` counting all of them.
  Comparison tipped;
  /// The `DataSet::part` that holds that element.
  std::string part;
};

/// What one data set showed.
struct Outcome {
  /// As in `'y'[0, 3]`.
  std::string formatWorstElement() const;

  std::string name;
  /// Why the set failed, or nothing.
  std::string problem = {};
  /// The output with the largest error, and that output's worst element.
  std::string output = {};
  Comparison worst = {};
  /// How many elements rounding ties have put outside the tolerance. The
  /// outputs that hold them are left out of `worst`.
  int64_t tied = 0;
  /// The tolerance that `worst` was held against.
  double tolerance = 0;
  /// With narrow weights, each integer output of a part of a set of examples.
  /// Only the whole set is judged by those.
  std::vector<Decisions> decisions = {};
  /// In a set of examples, the `DataSet::part` that holds the worst element.
  std::string part = {};
};

/// A part of the whole check, on which other flags can be tried quickly. What
/// fails on it fails on the whole.
struct CheckSample {
  /// Whether each of the sets belongs to it.
  std::vector<bool> sets;
  bool hasStream = false;
};

/// What all the sets showed, and the long stream.
struct Findings {
  /// The worst outcome that has a problem, or null.
  const Outcome *findFailure() const;

  std::vector<Outcome> outcomes;
  PrecisionReport precision;
  /// The largest of the errors that were held against the tolerance. It is
  /// infinite if a call failed.
  double error = 0;
  /// Where the whole check went worst, unless that would be all of it.
  std::optional<CheckSample> worstSample = std::nullopt;
};

/// Can check several compiles of one model in just the same way.
struct Checker {
  /// `progress` counts the sets. Without a sample, everything is checked.
  Findings run(const Executable &executable, Progress *progress = nullptr,
               const CheckSample *sample = nullptr) const;

  ArrayRef<DataSet> sets;
  double tolerance = 0;
  uint64_t seed = 0;
  /// With narrow weights, the tolerance is also the share of an integer
  /// output's elements that may differ.
  WeightType weights = WeightType::F32;
  /// Whether the model has `--stream`, and see `Loader::takesChunks`.
  bool isStream = false, takesChunks = false;
  /// If given, what rounding ties explain is no failure.
  std::optional<Ties> ties = std::nullopt;
  /// With nothing counted yet.
  TopClasses classes = {};
  /// Inputs may come twice, with recorded outputs and with the evaluator's.
  /// This says which of the two the precision report takes.
  bool reportsEvaluated = false;

  /// If given, the model is then run beside this one over a long stream; see
  /// `PrecisionReport::runStream`. Each run starts from a copy of the source.
  std::optional<Executable> wide = std::nullopt;
  std::function<Expected<SomeTensors>()> streamSource = {};
  int64_t frames = 0;
};

double getDefaultTolerance(const Interface &interface, WeightType weights);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CHECKER_H
