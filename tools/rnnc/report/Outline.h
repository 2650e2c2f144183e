// The rows that a report's diagram and its tables share.

#ifndef RNNC_TOOLS_RNNC_REPORT_OUTLINE_H
#define RNNC_TOOLS_RNNC_REPORT_OUTLINE_H

#include "tools/rnnc/report/Build.h"

namespace rnnc {

/// Targets fuse differently, so builds need not have the same layers. The rows
/// follow the build that has the most. In a large model, each run of layers
/// that cost little shares one row.
class Outline {
public:
  explicit Outline(ArrayRef<Build> builds);

  /// The row in which a build's figure for a node of the model counts.
  std::optional<size_t> find(const Build &build, StringRef node) const;
  /// The row of a layer of `drawn`.
  size_t getRow(size_t layer) const {
    return rowOf.at(drawn.flow.layers[layer].name);
  }

  struct Row {
    /// The names of its layers.
    std::vector<std::string> layers;

    /// In at most so many bytes.
    std::string getTitle(size_t bytes) const;
    /// The whole names, for a reader who points at the title.
    std::string listLayers() const;
  };
  /// The first `drawnRows` hold the layers of `drawn`, and the others those
  /// that only another build has.
  std::vector<Row> rows;
  size_t drawnRows = 0;
  const Build &drawn;

private:
  llvm::StringMap<size_t> rowOf;
};

/// The layer of the build that is that node, or has it as a part.
const Flow::Layer *findLayer(const Build &build, StringRef node);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_REPORT_OUTLINE_H
