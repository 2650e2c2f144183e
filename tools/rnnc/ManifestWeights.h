// What a manifest says about its library's weights.

#ifndef RNNC_TOOLS_RNNC_MANIFESTWEIGHTS_H
#define RNNC_TOOLS_RNNC_MANIFESTWEIGHTS_H

#include "codegen/emit/BlobContents.h"
#include "frontend/onnx/weights/ExternalWeights.h"
#include "tools/rnnc/Errors.h"

namespace rnnc {

struct ManifestWeights {
  static Expected<ManifestWeights> read(StringRef path);

  /// Says how the model differs from the library's, if it does.
  std::string explainDifference(const ModelStructure &model) const;

  std::string path, version, structure, layout, graph;
  std::vector<std::vector<std::string>> flags, tensors;
  /// 0 if the library's model states none.
  int64_t sampleRate = 0;
  /// Whether it can balance the columns of int8 weights.
  bool takesShifts = false;
  /// See `WideProducts`.
  std::vector<std::string> wide;
  /// Empty in a manifest of the first release.
  BlobContents contents;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_MANIFESTWEIGHTS_H
