// Splits a set of independent examples, such as a validation set, into the
// parts that a model takes, and joins what the model gives for them.

#ifndef RNNC_TOOLS_RNNC_DATA_EXAMPLES_H
#define RNNC_TOOLS_RNNC_DATA_EXAMPLES_H

#include "tools/rnnc/data/ExamplePlaces.h"

namespace rnnc {

/// The copies of the last example that fill the last batch of a set.
struct Filling {
  /// Cuts them off one of that batch's results.
  void dropFrom(HostTensor &result, const Port &port) const;

  /// How many rows are real examples.
  int64_t used = 0;
  /// The batch axis of each result. There are none if nothing was filled.
  SmallVector<unsigned> axes = {};
};

/// A set of examples in a model's tensors. For an input of [1, 128, 9], both
/// [N, 1, 128, 9] and [N, 128, 9] are N examples. An argument that fits as it
/// is serves all of them.
///
/// A part is one example, or as many as the model's batch holds.
class Examples {
public:
  /// Gives nothing if the arguments are no such set, and fails if that is in
  /// doubt. For a model with state they could be a series of calls instead, so
  /// there it takes `--independent`, or several sequences for a stream.
  static Expected<std::optional<Examples>> find(func::FuncOp model,
                                                const SomeTensors &arguments,
                                                const ExampleHints &hints);

  int64_t getCount() const { return count; }
  int64_t countParts() const { return llvm::divideCeilSigned(count, batch); }
  /// Whether the examples are the channels of a WAV file.
  bool areChannels() const { return isSound; }
  /// As in `example 7` or `examples 32 to 63`, counted from 0.
  std::string namePart(int64_t part) const;
  /// Tells the user how the arguments were understood.
  std::string describe() const;

  /// What a part adds to `--seed`, so that it draws numbers of its own.
  static uint64_t getSeedOffset(int64_t part) {
    return static_cast<uint64_t>(part) << 32;
  }
  Filling getFilling(int64_t part) const;
  SomeTensors takeArguments(const SomeTensors &all, int64_t part) const;
  /// The same for a result that was recorded for the whole set.
  Expected<HostTensor> takeResult(const HostTensor &all, const Port &port,
                                  int64_t part) const;
  /// Joins what each part gave for one result.
  Expected<HostTensor> join(Tensors parts, const Port &port) const;

private:
  SmallVector<int64_t> listRows(int64_t part) const;
  const ExamplePlace &getLead() const { return *places[lead.index]; }

  Interface interface;
  int64_t count = 0, batch = 1;
  bool isSound = false;
  ExamplePlaces places;
  /// The argument whose place speaks for the set.
  Port lead;
  SmallVector<std::string> shared;
  /// By result, if a batch holds several examples.
  SmallVector<unsigned> batchAxes;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_EXAMPLES_H
