// The flags that say which model to compile, and how.

#ifndef RNNC_TOOLS_RNNC_MODELFLAGS_H
#define RNNC_TOOLS_RNNC_MODELFLAGS_H

#include "codegen/Compile.h"
#include "frontend/Import.h"
#include "passes/stream/Stream.h"
#include "tools/rnnc/CommandLine.h"

namespace rnnc {

/// Constructing this adds the flags to a command, which must have no others
/// yet.
class ModelFlags {
public:
  explicit ModelFlags(CommandLine &line);

  /// Sets the members below anew from the flags.
  Error readFlags();

  std::string path;
  ImportOptions importOptions;
  /// Has no inputs unless `--stream` is given. It then takes `--dim steps` over
  /// from the import, which knows no such axis.
  StreamRequest streamRequest;
  /// The name in these is that of the model's file.
  CompileOptions compileOptions;

private:
  /// Reads the flags of the form `LEFT=RIGHT`.
  Error readPairs();
  Error readCompileOptions();
  /// Adds the levels of --dispatch to the target.
  Error readLevels();
  Error readWeights();

  cl::list<std::string> paths, shapes, dims, constants, renames, states,
      streams, weights;
  cl::opt<std::string> target, dispatch;
  cl::opt<unsigned> threads, unroll;
  cl::opt<bool> fixedDelay, stepBatch, noFuse, externalWeights;
};

/// The type that a value of `--weights` ends with, be it `TYPE` or
/// `LAYER=TYPE`.
std::optional<WeightType> parseWeightType(StringRef flag);

/// Reads `1,time,10`, `1x3x4` or `[1, 3, 4]`.
Expected<std::vector<DeclaredAxis>> parseAxes(StringRef text);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_MODELFLAGS_H
