// What `rnnc inspect` has found, and how it prints that.

#ifndef RNNC_TOOLS_RNNC_INSPECTION_H
#define RNNC_TOOLS_RNNC_INSPECTION_H

#include "codegen/Pruning.h"
#include "frontend/Import.h"
#include "tools/rnnc/Survey.h"

namespace rnnc {

/// Its extents have been through `nameAxes`.
struct Inspection {
  using Tensor = ModelDescription::Tensor;

  void printText(StringRef path) const;
  void printJson() const;

  ModelDescription file;
  /// The inputs that have an initializer, and that no flag names.
  std::vector<Tensor> optionalInputs;
  bool imported = false;
  /// The rest is known only if the model was imported.
  std::vector<Recurrence> recurrences;
  std::vector<DecidedExtent> decided;
  Extent multiplyAdds;
  int64_t sampleRate = 0;
  bool hasVariables = false;
  std::vector<Port> quantized;
  std::vector<std::pair<Port, Port>> statePairs;
  std::vector<PrunedProduct> pruned;
  std::vector<PruningGain> pruningGains;
  std::string command;
  /// How to compile the model as a stream, if it is none yet and can be one.
  std::string streamCommand;
  /// Of the stream that the flags or that command give.
  std::optional<Interface> stream;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_INSPECTION_H
