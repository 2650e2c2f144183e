// What narrow weights cost in accuracy.

#ifndef RNNC_TOOLS_RNNC_PRECISION_H
#define RNNC_TOOLS_RNNC_PRECISION_H

#include "tools/rnnc/TopClasses.h"
#include "tools/rnnc/data/UserData.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/JSON.h"

namespace rnnc {

/// How far the values of one output are from the right ones, over many calls.
/// The error of integers is the share of them that differ.
class Deviation {
public:
  /// The two tensors have one shape, and a quantised port's have been through
  /// `toReals`. Their errors are divided by `scale`. With the `getErrorScale`
  /// of a set or an example, the largest is the one that `compare` finds.
  void add(const HostTensor &actual, const HostTensor &expected, double scale);

  bool isOfIntegers() const { return isInteger; }
  double getLargest() const { return isInteger ? getTypical() : largest; }
  /// The root of the mean square.
  double getTypical() const;
  /// The ratio of signal to error in decibels, where there are both.
  std::optional<double> getDecibels() const;

private:
  double largest = 0, squaredError = 0;
  /// These two are not scaled.
  double squaredNoise = 0, squaredSignal = 0;
  int64_t count = 0;
  bool isInteger = false;
};

class PrecisionReport {
public:
  using Outputs =
      llvm::MapVector<std::string, Deviation, llvm::StringMap<unsigned>>;
  /// A tenth of the stream, by the output that is worst in it.
  struct Part {
    int64_t endFrame;
    double typical, largest;
  };

  /// `classes` says for which outputs the top class is to be counted.
  explicit PrecisionReport(WeightType weights, const TopClasses &classes = {})
      : weights(weights), classes(classes), streamClasses(classes) {}

  /// Takes one output of a data set, or of one example, into account.
  void add(const Port &port, const HostTensor &actual,
           const HostTensor &expected);

  /// Runs both models over one stream of at least `frames` frames, each with a
  /// state of its own. `next` gives the arguments of each call in turn. Fails
  /// if the typical error of any tenth of it is above `tolerance`.
  Error runStream(const Executable &narrow, const Executable &wide,
                  function_ref<Expected<SomeTensors>()> next, bool inChunks,
                  int64_t frames, double tolerance, uint64_t seed);

  /// What `add` was given, by the names of the outputs.
  const Outputs &getOutputs() const { return outputs; }
  std::vector<TopClasses::Count> getTopClasses() const {
    return classes.getCounts();
  }
  /// What `runStream` found.
  ArrayRef<Part> getParts() const { return parts; }
  std::vector<TopClasses::Count> getStreamTopClasses() const {
    return streamClasses.getCounts();
  }
  bool streamGrows() const;

  /// Both leave the top classes out.
  void print(raw_ostream &os) const;
  llvm::json::Value toJson() const;

private:
  WeightType weights;
  Outputs outputs;
  TopClasses classes, streamClasses;
  std::vector<Part> parts;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_PRECISION_H
