// Splits a set of independent examples, such as a validation set, into the
// parts that a model takes, and joins what the model gives for them.

#ifndef RNNC_TOOLS_RNNC_DATA_EXAMPLES_H
#define RNNC_TOOLS_RNNC_DATA_EXAMPLES_H

#include "tools/rnnc/Executable.h"

namespace rnnc {

/// Some of a function's arguments or results, by `Port::index`.
using SomeTensors = std::vector<std::optional<HostTensor>>;

/// Where the examples lie in a model's tensors. For an input of [1, 128, 9],
/// both [N, 1, 128, 9] and [N, 128, 9] are N examples. An argument that fits as
/// it is serves all of them.
///
/// A part is one example, or as many as the model's batch holds.
class Examples {
public:
  /// Gives nothing unless the arguments are certainly such a set. For a model
  /// with state they could be a series of calls instead, so there it takes
  /// `areIndependent`, or several sequences for a stream.
  static Expected<std::optional<Examples>>
  find(func::FuncOp model, const SomeTensors &arguments, bool areIndependent);

  int64_t getCount() const { return count; }
  int64_t countParts() const { return llvm::divideCeilSigned(count, batch); }
  /// As in `example 7` or `examples 32 to 63`, counted from 0.
  std::string namePart(int64_t part) const;
  /// Tells the user how the arguments were understood.
  std::string describe() const;

  /// Copies of the last example fill the last batch.
  SomeTensors takeArguments(const SomeTensors &all, int64_t part) const;
  /// The same for a result that was recorded for the whole set.
  Expected<HostTensor> takeResult(const HostTensor &all, const Port &port,
                                  int64_t part) const;
  /// Joins what each part gave for one result.
  Expected<HostTensor> join(Tensors parts, const Port &port) const;

private:
  struct Place {
    unsigned axis = 0;
    /// Whether the axis is one more than the model has.
    bool isAdded = false;
    /// How many examples the model takes along it.
    int64_t batch = 1;
    /// Whether each example is a series of calls, along the next axis.
    bool holdsCalls = false;
  };

  std::optional<Place> findPlace(const Port &port, ArrayRef<int64_t> given,
                                 bool areIndependent) const;
  SomeTensors pick(const SomeTensors &all, ArrayRef<int64_t> rows) const;
  SmallVector<int64_t> listRows(int64_t part) const;
  bool findBatchAxes(func::FuncOp model, const SomeTensors &arguments);

  Interface interface;
  int64_t count = 0, batch = 1;
  /// By argument. One without a place is shared, or is not given.
  std::vector<std::optional<Place>> places;
  SmallVector<std::string> shared;
  /// By result, if a batch holds several examples.
  SmallVector<unsigned> batchAxes;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_EXAMPLES_H
