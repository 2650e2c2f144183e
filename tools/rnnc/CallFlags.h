// The flags that say which call of a model to measure.

#ifndef RNNC_TOOLS_RNNC_CALLFLAGS_H
#define RNNC_TOOLS_RNNC_CALLFLAGS_H

#include "tools/rnnc/Loader.h"
#include "tools/rnnc/data/UserData.h"

namespace rnnc {

class CallFlags {
public:
  explicit CallFlags(CommandLine &line);

  /// Comes after the command line is parsed.
  Error check();
  /// Imports the model, with the inputs that `--input` gives.
  Error import(Loader &loader) const;
  /// Those inputs, or else random ones.
  Expected<SomeTensors> makeArguments(const Loader &loader);
  bool areRandom() const { return inputs.empty(); }
  /// For a call of the model at `path` that has failed.
  Error refuse(StringRef path, Error cause) const;

  cl::list<std::string> at, inputs;
  UserData data;
  cl::opt<double> seconds;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_CALLFLAGS_H
