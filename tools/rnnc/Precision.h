// What narrow weights cost in accuracy.

#ifndef RNNC_TOOLS_RNNC_PRECISION_H
#define RNNC_TOOLS_RNNC_PRECISION_H

#include "tools/rnnc/data/UserData.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/JSON.h"

namespace rnnc {

/// How far the values of one output are from the right ones, over many calls.
/// Errors are over the larger of 1 and the largest magnitude expected. An
/// integer's error is 1 if it differs at all.
class Deviation {
public:
  /// The two tensors have one shape.
  void add(const HostTensor &actual, const HostTensor &expected);

  double getLargest() const { return largest / scale; }
  /// The root of the mean square; for integers, the share that differ.
  double getTypical() const;
  /// The ratio of signal to error in decibels, where there are both.
  std::optional<double> getDecibels() const;

private:
  double largest = 0, scale = 1, squaredError = 0, squaredSignal = 0;
  int64_t count = 0;
  bool isInteger = false;
};

class PrecisionReport {
public:
  explicit PrecisionReport(WeightType weights) : weights(weights) {}

  /// Takes one output of a data set into account.
  void add(const Port &port, const HostTensor &actual,
           const HostTensor &expected);

  /// Runs both models over one stream of at least `frames` frames, each with a
  /// state of its own. `next` gives the arguments of each call in turn. Fails
  /// if the typical error of any part is above `tolerance`.
  Error runStream(const Executable &narrow, const Executable &wide,
                  function_ref<Expected<SomeTensors>()> next, bool inChunks,
                  int64_t frames, double tolerance, uint64_t seed);

  void print(raw_ostream &os) const;
  llvm::json::Value toJson() const;

private:
  /// A tenth of the stream, by the output that is worst in it.
  struct Part {
    int64_t endFrame;
    double typical, largest;
  };

  bool streamGrows() const;

  WeightType weights;
  llvm::MapVector<std::string, Deviation, llvm::StringMap<unsigned>> outputs;
  std::vector<Part> parts;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_PRECISION_H
