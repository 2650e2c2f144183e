// Matches the tensors in a user's files with a model's inputs and outputs.

#ifndef RNNC_TOOLS_RNNC_DATA_USERDATA_H
#define RNNC_TOOLS_RNNC_DATA_USERDATA_H

#include "tools/rnnc/CommandLine.h"
#include "tools/rnnc/Executable.h"

#include "llvm/ADT/StringSet.h"

namespace rnnc {

/// Some of a function's arguments or results, by `Port::index`.
using SomeTensors = std::vector<std::optional<HostTensor>>;

SomeTensors toSome(Tensors tensors);

constexpr StringLiteral kInputHelp =
    "An input, in a .npy, .npz, .csv or .pb file";

/// Inputs, and the outputs that they should give.
struct DataSet {
  std::string name;
  SomeTensors arguments, results;
};

/// Constructing this adds `--columns` to a command. Inputs are converted to the
/// model's types. Every input must be given, but a state need not.
class UserData {
public:
  explicit UserData(CommandLine &line);

  /// Reads the values of `--input`: `IN=FILE`, `IN=FILE.npz:ARRAY`, or `FILE`.
  Expected<SomeTensors> readInputs(ArrayRef<std::string> flags,
                                   func::FuncOp model);

  /// Reads `path/test_data_set_N`, or `path` as one set. A set is an .npz, or a
  /// folder of `input_N` and `output_N`. A tensor without a name goes by its
  /// place in `inputOrder`, or among the results. Inputs that are only in
  /// `inputOrder` have been made constant.
  Expected<std::vector<DataSet>> readSets(StringRef path, func::FuncOp model,
                                          ArrayRef<std::string> inputOrder);

  /// Fails if `--columns` was given for anything but a table that was read.
  Error checkColumnsWereUsed() const;

  /// The files that have been read.
  std::vector<std::string> paths;

private:
  class Collector;

  cl::list<std::string> columns;
  llvm::StringSet<> usedColumns;
};

/// Fills in the states that are missing, as `NAME_reset` would. `given` may end
/// before those that rnnc added.
Tensors completeArguments(SomeTensors given, const Executable &executable);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_USERDATA_H
