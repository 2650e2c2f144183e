// Reads a user's files into the tensors of one side of a model.

#ifndef RNNC_TOOLS_RNNC_DATA_COLLECTOR_H
#define RNNC_TOOLS_RNNC_DATA_COLLECTOR_H

#include "tools/rnnc/data/TensorFile.h"
#include "tools/rnnc/data/UserData.h"

namespace rnnc {

/// Gathers the tensors of one side of a model: its arguments, or its results.
class UserData::Collector {
public:
  Collector(UserData &data, func::FuncOp model, bool isInput)
      : interface(Interface::read(model)),
        ports(isInput ? getArgumentPorts(interface)
                      : getResultPorts(interface)),
        tensors(ports.size()), splitsChannels(isInput),
        kind(isInput ? "input" : "output"), data(data), model(model) {}

  /// Goes by the name in the model, and then by that in C.
  const Port *find(StringRef name) const;
  /// Splits `IN=TEXT`, either side of which may hold a further `=`.
  std::pair<const Port *, StringRef> split(StringRef flag) const;
  SmallVector<StringRef> getNames() const;
  const Port *findMissingInput() const;

  Error take(const TensorFile &file, size_t index, const Port &port);
  /// Takes the arrays that are named as ports, and erases those from `unused`.
  Error takeByName(const TensorFile &file, SmallVector<StringRef> &unused);
  /// Takes one value of `--input`, or of a `--data` that names its tensor.
  Error takeFlag(StringRef flag);
  Error takeNumbered(StringRef folder, ArrayRef<std::string> order);
  /// Fails if an array that was not used would fit a state that is not given.
  Error checkStatesWereNotMisnamed() const;

  const Interface interface;
  const SmallVector<Port, 0> ports;
  SomeTensors tensors;
  /// Set for the sets that `verify` reads; see `readSets`.
  func::FuncOp compiled;
  std::optional<double> soundStep;
  bool isCutShort = false;
  /// The ports of one channel that were given a WAV file of several. Their
  /// tensors have the channels along one more axis in front.
  SmallVector<unsigned> channels;
  bool splitsChannels;

private:
  Expected<HostTensor> readSound(const TensorFile &file, Port port);
  Error takeUnnamed(StringRef path);
  StringRef getFlagName() const { return compiled ? "--data" : "--input"; }
  std::vector<std::string> findColumns(const Port &port);

  /// The archives that have arrays which no input took, with their names.
  std::vector<std::pair<TensorFile, llvm::StringSet<>>> leftovers;
  const StringRef kind;
  UserData &data;
  func::FuncOp model;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_COLLECTOR_H
