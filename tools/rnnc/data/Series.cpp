#include "tools/rnnc/data/Series.h"

#include "ir/Spelling.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

namespace rnnc {

using llvm::createStringError;
using llvm::Error;
using llvm::formatv;

/// Its name in the header, or else its number.
static std::string nameColumn(const CsvTable &table, size_t column) {
  const std::string &name = table.header.cells[column];
  return name.empty() ? std::to_string(column + 1) : "'" + name + "'";
}

static std::string listFew(StringRef noun, ArrayRef<std::string> items) {
  return formatv("{0}{1} {2}{3}", noun, items.size() > 1 ? "s" : "",
                 llvm::join(items.take_front(8), ", "),
                 items.size() > 8 ? "..." : "");
}

static Error refuseCell(const CsvTable &table, const CsvRow &row, size_t column,
                        StringRef problem) {
  const std::string &text = row.cells[column];
  return createStringError(formatv(
      "line {0}, column {1}: {2} {3}", row.line, nameColumn(table, column),
      text.empty() ? "an empty cell" : "'" + text + "'", problem));
}

static size_t countKinds(const CsvTable &table, size_t at, StringRef kinds) {
  return llvm::count_if(table.rows, [&](const CsvRow &row) {
    return kinds.contains(row.kinds[at]);
  });
}

/// Appends the columns that one value of `--columns` stands for.
static Error findColumns(const CsvTable &table, StringRef wanted,
                         std::vector<size_t> &found) {
  auto [from, to] = wanted.split('-');
  size_t first = 0, last = 0;
  const bool isPlace = !from.getAsInteger(10, first) &&
                       !(from == wanted ? from : to).getAsInteger(10, last) &&
                       1 <= first && first <= last &&
                       last <= table.header.cells.size();
  const size_t before = found.size();
  SmallVector<StringRef> names;
  for (auto [column, name] : llvm::enumerate(table.header.cells))
    if ((!name.empty() &&
         names.emplace_back(name).equals_insensitive(wanted)) ||
        (isPlace && first <= column + 1 && column < last))
      found.push_back(column);
  if (found.size() == before)
    return createStringError(formatv(
        "no column is named '{0}', and they are numbered 1-{1}{2}", wanted,
        table.header.cells.size(),
        names.empty() ? "" : "; " + suggestName(wanted, "names", names)));
  if (found.size() - before > (isPlace ? last - first + 1 : 1))
    return createStringError(
        formatv("--columns {0} could mean several columns; give a place as a "
                "range, such as {1}-{1}",
                wanted, found.back() + 1));
  return Error::success();
}

/// Whether the header says that the column counts the rows or gives their time.
static bool isIndexColumn(const CsvTable &table, size_t column) {
  static const llvm::Regex kIndex(
      "^#?(time|time.?stamp|date|date.?time|unnamed: 0|index|idx|step|#)"
      "($|[ _]*([[(/]|（)|[ _](s|ms|us|ns)$)");
  const std::string name = StringRef(table.header.cells[column]).lower();
  return kIndex.match(name) ||
         (column == 0 && table.header.line && (name.empty() || name == "t"));
}

/// A column that should have numbers counts even if it has none. Were it left
/// out, another might take its place.
static bool isDataColumn(const CsvTable &table, size_t column) {
  static const llvm::Regex kNotes("^(note|comment|remark|label|event)s?$");
  const std::string name = StringRef(table.header.cells[column]).lower();
  const size_t spoilt = countKinds(table, column, "S");
  return countKinds(table, column, "N") ||
         ((spoilt || !name.empty()) && !kNotes.match(name) &&
          spoilt >= countKinds(table, column, "TW"));
}

/// Refuses a row that `column`, which is not taken, shows to be no step.
static Error checkLabels(const CsvTable &table, size_t column) {
  static const llvm::Regex kSummary(
      "^(([^ ]+ |sub.?)?(total.?|summe|gesamt)( [^ ]+)?|sum|mean|average|avg|"
      "median|std|(min|max)(imum)?)[.:]?$");
  llvm::StringSet<> seen; // Matching is slow, and labels repeat.
  ArrayRef<CsvRow> rows = table.rows;
  const bool isIndex = isIndexColumn(table, column);
  const bool hasStamps = (isIndex || column == 0) &&
                         2 * countKinds(table, column, "NST") >= rows.size();
  for (const CsvRow &row : rows) {
    const StringRef text = row.cells[column];
    if (!StringRef("WE").contains(row.kinds[column]) ||
        (text == rows[0].cells[column] && text == rows.back().cells[column]))
      continue;
    if (seen.insert(text).second && kSummary.match(text.lower()))
      return refuseCell(table, row, column, "marks a summary; delete the row");
    if (hasStamps && (isIndex || !text.empty() || &row == &rows.back()) &&
        (text.starts_with("#") || llvm::none_of(text, llvm::isDigit)))
      return refuseCell(table, row, column,
                        "is no index or time; delete the row if it is no step");
  }
  return Error::success();
}

static Error readNumbers(const CsvTable &table, ArrayRef<size_t> columns,
                         HostTensor &tensor) {
  std::pair<const CsvRow *, size_t> marked; // The last cell with a mark.
  char mark = 0;
  bool isDecimal = false, hasPlain = false;
  int64_t index = 0;
  for (const CsvRow &row : table.rows) {
    for (const size_t column : columns) {
      const StringRef text = row.cells[column];
      if (row.kinds[column] != 'N')
        return refuseCell(table, row, column,
                          "is not a number; write one such as -1234.5 or nan, "
                          "delete the row, or choose other --columns");
      const double value = *parseCsvNumber(text);
      // A double holds integers only up to 2^53.
      if (isFloat(tensor.dtype) ||
          (std::abs(value) < 0x1p53 && value == std::trunc(value)))
        tensor.setDouble(index++, value);
      else if (int64_t integer = 0; !text.getAsInteger(10, integer))
        tensor.setInt(index++, integer);
      else
        return refuseCell(table, row, column, "is not an integer of 64 bits");

      const StringRef digits = text.ltrim("+-−");
      const size_t at = digits.find_first_of(".,");
      hasPlain |= at == StringRef::npos;
      if (at == StringRef::npos)
        continue;
      if (mark && digits[at] != mark)
        return refuseCell(table, row, column,
                          "has another decimal mark than the cells before; use "
                          "one mark, and no separator of thousands");
      mark = digits[at];
      marked = {&row, column};
      isDecimal |=
          at == 0 || at > 3 || digits[0] == '0' || digits.size() != at + 4;
    }
  }
  // If all are like 1,234, the separator must settle it. Semicolons come with
  // either mark, and others with points.
  if (!mark || isDecimal || (table.separator == ';' ? !hasPlain : mark == '.'))
    return Error::success();
  return refuseCell(
      table, *marked.first, marked.second,
      "could have a decimal mark or a separator of thousands; save the file "
      "with commas between cells, and numbers like 1234.5");
}

namespace {
/// Where the rows go. The columns fill the other axes, in row-major order.
struct SeriesLayout {
  SmallVector<int64_t> shape;
  /// The elements that one step takes along the axes after that of the rows.
  int64_t inner = 1;
  int64_t rowsPerCall = 1;
};
} // namespace

static bool isNamedAsBatch(const Extent &extent) {
  const std::string name = StringRef(extent.str()).lower();
  return StringRef(name).contains("batch") || name == "b";
}

/// The port's axes whose extent the file decides. A series is one sequence, so
/// a free batch is 1, unless no other axis is left for the rows.
static SmallVector<size_t> findFreeAxes(ArrayRef<Extent> shape) {
  SmallVector<size_t> free, others;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent.isStatic())
      continue;
    free.push_back(axis);
    if (!isNamedAsBatch(extent))
      others.push_back(axis);
  }
  const size_t fixed = llvm::count_if(
      shape, [](const Extent &extent) { return extent.staticOr(1) != 1; });
  return others.empty() && fixed < 2 ? free : others;
}

static std::optional<SeriesLayout> findLayout(ArrayRef<Extent> declared,
                                              std::optional<size_t> freeAxis,
                                              int64_t rows, int64_t columns,
                                              bool allowsCalls) {
  SmallVector<int64_t> shape = llvm::map_to_vector(
      declared, [](const Extent &extent) { return extent.staticOr(1); });
  auto along = [&](size_t axis) {
    return SeriesLayout{shape,
                        llvm::product_of(ArrayRef(shape).drop_front(axis + 1)),
                        shape[axis]};
  };
  const int64_t total = llvm::product_of(shape);
  if (freeAxis) {
    // A lone row will do for a list, such as the tokens of a sentence.
    if (total == 1 && rows == 1 && *freeAxis == shape.size() - 1) {
      shape.back() = columns;
      return SeriesLayout{shape};
    }
    if (total == columns) {
      shape[*freeAxis] = rows;
      return along(*freeAxis);
    }
    // The table may still be one window of a batch, as in [batch, steps, 1].
    const bool isBatch = isNamedAsBatch(declared[*freeAxis]) ||
                         (*freeAxis == 0 && columns == shape.back());
    if (!isBatch || rows * columns != total)
      return std::nullopt;
  }

  // A row may also be all that a call takes.
  SmallVector<SeriesLayout, 2> fitting;
  if (total == columns)
    fitting.push_back({shape});
  for (const size_t axis : llvm::seq(shape.size()))
    if (shape[axis] > 1 && total / shape[axis] == columns)
      fitting.push_back(along(axis));
  for (SeriesLayout &layout : fitting) {
    if (layout.rowsPerCall == rows)
      return layout;
    if (allowsCalls && rows % layout.rowsPerCall == 0) {
      layout.shape.insert(layout.shape.begin(), rows / layout.rowsPerCall);
      return layout;
    }
  }
  return std::nullopt;
}

/// Turns `[calls, rows, outer, inner]` into `[calls, outer, rows, inner]`.
static HostTensor arrangeSeries(const HostTensor &table,
                                const SeriesLayout &layout) {
  HostTensor tensor = HostTensor::zeros(table.dtype, layout.shape);
  const int64_t run = layout.inner * getBytes(table.dtype);
  const int64_t outer = table.shape[1] / layout.inner;
  const char *next = table.bytes.data();
  for (const int64_t row : llvm::seq(table.shape[0])) {
    const int64_t call = row / layout.rowsPerCall;
    for (const int64_t part : llvm::seq(outer)) {
      const int64_t place =
          (call * outer + part) * layout.rowsPerCall + row % layout.rowsPerCall;
      std::copy_n(next, run, tensor.bytes.begin() + place * run);
      next += run;
    }
  }
  return tensor;
}

llvm::Expected<Series> readSeries(const CsvTable &table, const Port &port,
                                  ArrayRef<std::string> wanted,
                                  bool allowsCalls) {
  const size_t all = table.header.cells.size();
  std::vector<size_t> columns;
  for (const std::string &word : wanted)
    if (Error error = findColumns(table, word, columns))
      return error;
  for (const size_t column : llvm::seq(all))
    if (wanted.empty() && !isIndexColumn(table, column) &&
        isDataColumn(table, column))
      columns.push_back(column);
  if (columns.empty())
    return createStringError("no column holds data, beside indices and times; "
                             "choose some with --columns");

  const int64_t rows = table.rows.size(), width = columns.size();
  HostTensor numbers = HostTensor::zeros(
      isFloat(port.dtype) ? DType::Float64 : DType::Int64, {rows, width});
  if (Error error = readNumbers(table, columns, numbers))
    return error;
  std::vector<std::string> taken, unused;
  for (const size_t column : columns)
    taken.push_back(nameColumn(table, column));
  for (const size_t column : llvm::seq(all)) {
    if (llvm::is_contained(columns, column))
      continue;
    if (Error error = checkLabels(table, column))
      return error;
    unused.push_back(nameColumn(table, column));
  }
  const std::string summary = formatv(
      "{0} row{1} from line {2} on, of {3}{4}{5}", rows, rows == 1 ? "" : "s",
      table.rows[0].line, listFew("column", taken),
      unused.empty() ? "" : ", without " + listFew("column", unused),
      table.skipped.empty() ? ""
                            : ", skipping " + listFew("line", table.skipped));

  const std::string takes =
      formatv("'{0}' is {1}", port.name, formatShape(port.shape));
  const SmallVector<size_t> free = findFreeAxes(port.shape);
  if (free.size() > 1)
    return createStringError(takes + ", so the rows could lie along several "
                                     "axes; fix all but one with --dim");
  const std::optional<SeriesLayout> layout = findLayout(
      port.shape, free.empty() ? std::nullopt : std::optional(free[0]), rows,
      width, allowsCalls);
  // Rows that could each be a call, had no column been left out, are not to be
  // taken as the samples of one call.
  if (layout && (!free.empty() || !wanted.empty() || layout->rowsPerCall == 1 ||
                 layout->rowsPerCall * columns.size() > all))
    return Series{arrangeSeries(numbers, *layout), summary};
  return createStringError(
      formatv("{0}, but the file has {1}; give a row for each step, or choose "
              "columns with --columns{2}",
              takes, summary,
              table.separator == ',' && all == 2 && width == 2
                  ? ". If the commas are decimal, add 'sep=;' as line 1"
                  : ""));
}

} // namespace rnnc
