// Finds the header and the rows of a table, as people and programs save one.

#ifndef RNNC_TOOLS_RNNC_DATA_CSV_H
#define RNNC_TOOLS_RNNC_DATA_CSV_H

#include "ir/Spelling.h"

#include "mlir/Support/LLVM.h"

namespace rnnc {
using namespace mlir;

struct CsvRow {
  size_t line = 0;
  bool isComment = false;
  std::vector<std::string> cells;
  /// A letter for each cell: N for a number, D for other text that starts with
  /// a digit, as a date does, W for words, and E if it is empty.
  std::string kinds;
};

/// Has at least one row, and each has at least the header's cells.
struct CsvTable {
  /// If the file has none, its line is 0 and its cells are empty.
  CsvRow header;
  std::vector<CsvRow> rows;
  /// The numbers of all other lines that are not blank.
  std::vector<std::string> skipped;
  char separator = ',';
};

/// `text` must be aligned for UTF-16, as a MemoryBuffer is.
llvm::Expected<CsvTable> parseCsv(StringRef text);
/// The value of a cell. A comma counts as a decimal point.
std::optional<double> parseCsvNumber(StringRef cell);
/// Whether text stands for a number, as `$20`, `1.5 kg`, `n/a` and `ERR` do.
bool isSpoiltNumber(StringRef cell);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_CSV_H
