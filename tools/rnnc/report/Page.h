// Writes a report as one page of HTML, which has no script and loads nothing.
// Each part below gives the data for its section of Page.mustache.

#ifndef RNNC_TOOLS_RNNC_REPORT_PAGE_H
#define RNNC_TOOLS_RNNC_REPORT_PAGE_H

#include "tools/rnnc/report/Outline.h"

namespace rnnc {

struct ReportContents {
  /// The name of the model's file.
  std::string model;
  /// The names of the files that the inputs came from. Empty if those were
  /// random.
  std::vector<std::string> inputs;
  std::vector<std::string> warnings;
  std::vector<Build> builds;
};
void writePage(const ReportContents &contents, raw_ostream &os);

/// The layers from top to bottom, with the loops of the state.
llvm::json::Object drawDiagram(const Outline &outline);
/// Time, flash and RAM, with a row for each layer and a column for each build.
llvm::json::Array tabulateLayers(ArrayRef<Build> builds,
                                 const Outline &outline);
/// The error of narrow weights over time; null if no build has such a curve.
llvm::json::Value drawDrift(ArrayRef<Build> builds);

/// As in `cortex-m4, int8`.
std::string getTitle(const Build &build);
/// As in `1.20 us` or `5,310 cycles`.
std::string formatCost(double figure, CostUnit unit);
/// What a build's code and constants are called together.
StringRef getFlashName(ArrayRef<Build> builds);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_REPORT_PAGE_H
