// Finds the header and the rows of a table, as people and programs save one.

#ifndef RNNC_TOOLS_RNNC_DATA_CSV_H
#define RNNC_TOOLS_RNNC_DATA_CSV_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

namespace rnnc {
using namespace mlir;

struct CsvRow {
  size_t line = 0;
  bool isComment = false;
  std::vector<std::string> cells;
  /// A letter for each cell: N for a number, S for a spoilt one such as $20 or
  /// n/a, T for a time or date, W for words, and E if it is empty.
  std::string kinds;
};

/// Has at least one row, and each has at least the header's cells.
struct CsvTable {
  /// If the file has none, its line is 0 and its cells are empty.
  CsvRow header;
  std::vector<CsvRow> rows;
  /// The lines of units, comments and bare separators below the header.
  std::vector<std::string> skipped;
  char separator = ',';
};

/// `text` must be aligned for UTF-16, as a MemoryBuffer is.
llvm::Expected<CsvTable> parseCsv(StringRef text);

/// The value of a cell. A comma counts as a decimal point.
std::optional<double> parseCsvNumber(StringRef cell);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_CSV_H
