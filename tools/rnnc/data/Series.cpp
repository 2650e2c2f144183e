#include "tools/rnnc/data/Series.h"

#include "ir/Spelling.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

namespace rnnc {

using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

using ColumnList = std::vector<size_t>;

//===----------------------------------------------------------------------===//
// Columns
//===----------------------------------------------------------------------===//

/// Its name in the header, or else its number.
static std::string nameColumn(const CsvTable &table, size_t column) {
  const SmallVector<StringRef, 1> &names = table.names[column];
  return names.empty() || names[0].empty() ? std::to_string(column + 1)
                                           : "'" + names[0].str() + "'";
}

static std::string nameColumns(const CsvTable &table, ArrayRef<size_t> list) {
  constexpr size_t kMaxNamed = 8;
  SmallVector<std::string> names;
  for (const size_t column : list.take_front(kMaxNamed))
    names.push_back(nameColumn(table, column));
  if (list.size() > kMaxNamed)
    names.back() = "... " + nameColumn(table, list.back());
  return (list.size() == 1 ? "column " : "columns ") + llvm::join(names, ", ");
}

static Error refuseCell(const CsvTable &table, size_t row, size_t column,
                        const Twine &problem) {
  return createStringError(formatv("line {0}, column {1}: '{2}' {3}",
                                   table.lines[row], nameColumn(table, column),
                                   table.getCell(row, column), problem.str()));
}

/// Appends the columns that one value of `--columns` stands for.
static Error findColumns(const CsvTable &table, StringRef wanted,
                         ColumnList &found) {
  const size_t width = table.getNumColumns(), before = found.size();
  SmallVector<StringRef> known;
  for (auto [column, names] : llvm::enumerate(table.names)) {
    llvm::append_range(known, names);
    if (llvm::any_of(names, [&](StringRef name) {
          return name.equals_insensitive(wanted);
        }))
      found.push_back(column);
  }

  auto [from, to] = wanted.split('-');
  size_t first = 0, last = 0;
  const bool isPlace = !from.getAsInteger(10, first) &&
                       !(from == wanted ? from : to).getAsInteger(10, last);
  const bool isInRange =
      isPlace && 1 <= first && first <= last && last <= width;
  if (isPlace && found.size() == before) {
    if (!isInRange)
      return createStringError(
          formatv("--columns gives {0}, but the columns are numbered 1-{1}",
                  wanted, width));
    llvm::append_range(found, llvm::seq(first - 1, last));
    return Error::success();
  }
  if (isInRange && (first != last || found.back() + 1 != first))
    return createStringError(
        formatv("--columns gives {0}, which is both a place and the name of "
                "column {1}; give places as ranges, such as {1}-{1}",
                wanted, found.back() + 1));
  if (found.size() == before + 1)
    return Error::success();
  if (found.size() > before || known.empty())
    return createStringError(
        formatv("{0} column is named '{1}'; give --columns numbers from 1",
                known.empty() ? "no" : "more than one", wanted));
  return createStringError(formatv("no column is named '{0}'; {1}", wanted,
                                   suggestName(wanted, "names", known)));
}

/// Whether the header says that the column counts the rows or gives their time.
static bool isIndexColumn(const CsvTable &table, size_t column) {
  static const llvm::Regex kIndex(
      "^(time|time.?stamp|date|date.?time|unnamed: 0|index|idx|step)"
      "($|[ _]*[[(/]|_(s|ms|us|ns)$)",
      llvm::Regex::IgnoreCase);
  ArrayRef<StringRef> names = table.names[column];
  if (column == 0 && !names.empty() &&
      (llvm::all_of(names, [](StringRef name) { return name.empty(); }) ||
       llvm::is_contained(names, "t")))
    return true;
  return llvm::any_of(names, [](StringRef name) { return kIndex.match(name); });
}

static Expected<ColumnList> chooseColumns(const CsvTable &table,
                                          ArrayRef<std::string> wanted) {
  ColumnList chosen;
  for (const std::string &word : wanted)
    if (Error error = findColumns(table, word, chosen))
      return error;
  if (!wanted.empty())
    return chosen;
  for (const size_t column : llvm::seq(table.getNumColumns())) {
    const bool hasNumbers =
        llvm::any_of(llvm::seq(table.getNumRows()), [&](size_t row) {
          return parseCsvNumber(table.getCell(row, column)).has_value();
        });
    if (hasNumbers && !isIndexColumn(table, column))
      chosen.push_back(column);
  }
  return chosen;
}

/// A row of totals gives itself away by being the only one with no index or
/// time.
static Error refuseTotals(const CsvTable &table) {
  auto isStamped = [&](size_t row) { return table.isStamped(row); };
  const size_t last = table.getNumRows() - 1;
  if (!last || isStamped(last) || !llvm::all_of(llvm::seq(last), isStamped))
    return Error::success();
  return refuseCell(table, last, 0,
                    "is no index or time, so the row is no step; delete it");
}

//===----------------------------------------------------------------------===//
// Numbers
//===----------------------------------------------------------------------===//

/// Refuses a table in which `1,234` or `1.234` might be above a thousand.
static Error checkDecimalMarks(const CsvTable &table,
                               ArrayRef<size_t> columns) {
  std::optional<std::pair<size_t, size_t>> first;
  char mark = 0;
  bool isDecimal = false, hasPlain = false;
  for (const size_t row : llvm::seq(table.getNumRows())) {
    for (const size_t column : columns) {
      const StringRef cell = table.getCell(row, column).ltrim("+-");
      const size_t at = cell.find_first_of(".,");
      hasPlain |= at == StringRef::npos;
      if (at == StringRef::npos)
        continue;
      if (first && cell[at] != mark)
        return refuseCell(
            table, row, column,
            formatv("has another decimal mark than '{0}' in line {1}; use one "
                    "mark, and no separator of thousands",
                    table.getCell(first->first, first->second),
                    table.lines[first->first]));
      first = first.value_or(std::pair(row, column));
      mark = cell[at];
      isDecimal |= at == 0 || at > 3 || cell[0] == '0' || cell.size() != at + 4;
    }
  }
  // Semicolons go with decimal commas, and the other separators with points.
  const bool isUsual = (mark == ',') == (table.separator == ';');
  if (!first || isDecimal || isUsual || (mark == '.' && !hasPlain))
    return Error::success();
  return refuseCell(table, first->first, first->second,
                    "could have a decimal mark or a separator of thousands; "
                    "save the file with commas between cells, decimal points, "
                    "and no separator of thousands");
}

static Error readNumbers(const CsvTable &table, ArrayRef<size_t> columns,
                         HostTensor &tensor) {
  int64_t index = 0;
  for (const size_t row : llvm::seq(table.getNumRows())) {
    for (const size_t column : columns) {
      const StringRef cell = table.getCell(row, column);
      const std::optional<double> number = parseCsvNumber(cell);
      if (!number)
        return refuseCell(table, row, column,
                          "is not a number; write one such as -1234.5, or nan");
      // A double holds integers only up to 2^53.
      int64_t integer = 0;
      if (isFloat(tensor.dtype) ||
          (std::abs(*number) < 0x1p53 && *number == std::trunc(*number)))
        tensor.setDouble(index++, *number);
      else if (!cell.getAsInteger(10, integer))
        tensor.setInt(index++, integer);
      else
        return refuseCell(table, row, column, "is not an integer of 64 bits");
    }
  }
  return checkDecimalMarks(table, columns);
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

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

Expected<Series> readSeries(const CsvTable &table, const Port &port,
                            ArrayRef<std::string> wanted, bool allowsCalls) {
  Expected<ColumnList> columns = chooseColumns(table, wanted);
  if (!columns)
    return columns.takeError();
  const std::string takes =
      formatv("'{0}' is {1}", port.name, formatShape(port.shape));
  if (columns->empty())
    return createStringError("no column holds data, beside indices and times; "
                             "choose some with --columns");
  const SmallVector<size_t> free = findFreeAxes(port.shape);
  if (free.size() > 1)
    return createStringError(takes + ", so the rows could lie along several "
                                     "axes; fix all but one with --dim");

  const auto rows = static_cast<int64_t>(table.getNumRows());
  const auto width = static_cast<int64_t>(columns->size());
  HostTensor numbers = HostTensor::zeros(
      isFloat(port.dtype) ? DType::Float64 : DType::Int64, {rows, width});
  if (Error error = readNumbers(table, *columns, numbers))
    return error;
  if (Error error = refuseTotals(table))
    return error;

  std::vector<bool> isTaken(table.getNumColumns());
  for (const size_t column : *columns)
    isTaken[column] = true;
  const auto unused = llvm::filter_to_vector(
      llvm::seq(isTaken.size()), [&](size_t at) { return !isTaken[at]; });
  std::string summary = formatv("{0} row{1} of {2}", rows, rows == 1 ? "" : "s",
                                nameColumns(table, *columns));
  if (!unused.empty())
    summary += ", without " + nameColumns(table, unused);

  const std::optional<SeriesLayout> layout = findLayout(
      port.shape, free.empty() ? std::nullopt : std::optional(free[0]), rows,
      width, allowsCalls);
  // Rows that would each be a call, had no column been left out, are not to be
  // taken as the samples of one call.
  const bool isInDoubt =
      layout && wanted.empty() && layout->rowsPerCall > 1 && !unused.empty() &&
      free.empty() &&
      layout->rowsPerCall * width ==
          llvm::count_if(llvm::seq(isTaken.size()), [&](size_t column) {
            return !isIndexColumn(table, column);
          });
  if (layout && !isInDoubt)
    return Series{arrangeSeries(numbers, *layout), summary};
  const bool mayBeDecimal =
      table.separator == ',' && table.getNumColumns() == 2 && width == 2;
  return createStringError(formatv(
      "{0}, but the file has {1}; give a row for each step, or choose columns "
      "with --columns{2}",
      takes, summary,
      mayBeDecimal ? ". If the commas are decimal, add 'sep=;' as line 1"
                   : ""));
}

} // namespace rnnc
