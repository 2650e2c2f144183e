// Finds the table of numbers in a text file, as people and programs save one.

#ifndef RNNC_TOOLS_RNNC_DATA_CSV_H
#define RNNC_TOOLS_RNNC_DATA_CSV_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rnnc {
using namespace mlir;

/// Has at least one row and one column. Cells are bare of quotes and spaces.
struct CsvTable {
  /// For each column, what the header's rows say of it, from the top down.
  std::vector<SmallVector<StringRef, 1>> names;
  /// For each row, its line in the file.
  std::vector<size_t> lines;
  std::vector<StringRef> cells;
  char separator = ',';
  /// What the names and the cells refer to.
  std::unique_ptr<llvm::MemoryBuffer> text;

  size_t getNumRows() const { return lines.size(); }
  size_t getNumColumns() const { return names.size(); }
  StringRef getCell(size_t row, size_t column) const {
    return cells[row * names.size() + column];
  }
  /// Whether the row's first cell could be an index or a time.
  bool isStamped(size_t row) const;
};

/// Takes UTF-8 or UTF-16, any line ends, and commas, semicolons, tabs, bars or
/// spaces between the cells. Titles and `#` comments are passed over.
llvm::Expected<CsvTable> parseCsv(StringRef contents);

/// The value of a cell. A comma counts as a decimal point.
std::optional<double> parseCsvNumber(StringRef cell);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_CSV_H
