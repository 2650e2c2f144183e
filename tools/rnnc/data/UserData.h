// Matches the tensors in a user's files with a model's inputs and outputs.

#ifndef RNNC_TOOLS_RNNC_DATA_USERDATA_H
#define RNNC_TOOLS_RNNC_DATA_USERDATA_H

#include "tools/rnnc/CommandLine.h"
#include "tools/rnnc/data/Examples.h"
#include "tools/rnnc/data/Sound.h"

#include "llvm/ADT/StringSet.h"

namespace rnnc {

SomeTensors toSome(Tensors tensors);

constexpr StringLiteral kInputHelp =
    "An input, in a .npy, .npz, .csv, .wav or .pb file";

/// Inputs, and the outputs that they should give.
struct DataSet {
  std::string name = {};
  SomeTensors arguments = {}, results = {};
  /// If a result is from a WAV file, the step between that file's values.
  std::optional<double> soundStep = std::nullopt;
  /// Whether a stream's input lacks the end that the results were recorded for.
  bool isCutShort = false;
  /// If it is one part of a set of examples, which part, as in `example 7`. Its
  /// neighbours with the same `name` are the others.
  std::string part = {};
  /// Whether the inputs are recorded, but the results are the evaluator's.
  bool isEvaluated = false;
  /// What a part adds to `--seed`.
  uint64_t seedOffset = 0;
  Filling filling = {};
};

/// One part of a set of examples, still without a name or results.
DataSet takePart(const Examples &examples, const SomeTensors &arguments,
                 int64_t part);

/// Constructing this adds `--columns` and `--independent` to a command. Inputs
/// are converted to the model's types. Every input must be given, but a state
/// need not.
class UserData {
public:
  explicit UserData(CommandLine &line);

  /// Reads the values of `--input`: `IN=FILE` or `FILE`. A file may be written
  /// `FILE.npz:ARRAY`.
  Expected<SomeTensors> readAllInputs(ArrayRef<std::string> flags,
                                      func::FuncOp model);
  /// The same, but of a set of examples it gives only the first part.
  Expected<SomeTensors> readInputs(ArrayRef<std::string> flags,
                                   func::FuncOp model);

  /// Reads `path/test_data_set_N`, or `path` as one set. A set is an .npz, or a
  /// folder of `input_N` and `output_N`. A tensor without a name goes by its
  /// place in `inputOrder`, or among the results. Inputs that are only in
  /// `inputOrder` have been made constant. Any other file is a set of the one
  /// input. `compiled` is the model as the flags have made it, as for a stream.
  /// A set of examples becomes a set for each of its parts.
  ///
  /// Unless `flags` is one such `path`, each of them gives a tensor of a single
  /// set, in the way of `--input`.
  Expected<std::vector<DataSet>> readSets(ArrayRef<std::string> flags,
                                          func::FuncOp model,
                                          func::FuncOp compiled,
                                          ArrayRef<std::string> inputOrder);

  /// For a command that lacks the flag `source`, and so reads no data. Fails if
  /// a flag that describes the data is given.
  Error checkFlagsWithout(StringRef source) const;

  /// The files that have been read.
  std::vector<std::string> paths;
  /// The first WAV file among them.
  std::optional<Sound> sound;
  /// Set if `readAllInputs` has read a set of examples.
  std::optional<Examples> examples;

private:
  class Collector;

  /// Fails if `--columns` was given for anything but a table that was read.
  Error checkColumnsWereUsed() const;
  Error addParts(const std::string &name, Collector &inputs, Collector &outputs,
                 std::vector<DataSet> &sets) const;

  cl::list<std::string> columns;
  cl::opt<bool> areIndependent;
  llvm::StringSet<> usedColumns;
  std::string soundPath;
};

/// Fills in the states that are missing, as `NAME_reset` would. `given` may end
/// before those that rnnc added.
Tensors completeArguments(SomeTensors given, const Executable &executable);
/// The same for a model that has not been compiled.
Tensors completeArguments(SomeTensors given, const Interface &interface);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_USERDATA_H
