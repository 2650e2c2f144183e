#include "tools/rnnc/data/Series.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Regex.h"

namespace rnnc {

using llvm::Error;
using llvm::formatv;

/// Its name in the header, or else its number.
static std::string nameColumn(const CsvTable &table, size_t column) {
  const std::string &name = table.header.cells[column];
  return name.empty() ? std::to_string(column + 1) : "'" + name + "'";
}

static std::string listFew(StringRef noun, ArrayRef<std::string> items) {
  if (items.empty())
    return "";
  return formatv(", {0}{1} {2}{3}", noun, items.size() > 1 ? "s" : "",
                 llvm::join(items.take_front(8), ", "),
                 items.size() > 8 ? "..." : "");
}

static Error refuseCell(const CsvTable &table, const CsvRow &row, size_t column,
                        const Twine &problem) {
  const std::string &text = row.cells[column];
  return makeError("line {0}, column {1}: {2} {3}", row.line,
                   nameColumn(table, column),
                   text.empty() ? "an empty cell" : "'" + text + "'", problem);
}

static size_t countKinds(const CsvTable &table, size_t at, StringRef kinds) {
  return llvm::count_if(table.rows, [&](const CsvRow &row) {
    return kinds.contains(row.kinds[at]);
  });
}

/// Appends the columns that one value of `--columns` stands for.
static Error findColumns(const CsvTable &table, StringRef wanted,
                         std::vector<size_t> &found) {
  const SmallVector<StringRef> names(ArrayRef(table.header.cells));
  auto [from, to] = wanted.split('-');
  size_t first = 0, last = 0;
  const bool isPlace = !from.getAsInteger(10, first) &&
                       !(from == wanted ? from : to).getAsInteger(10, last) &&
                       1 <= first && first <= last && last <= names.size();
  const size_t before = found.size();
  for (auto [column, name] : llvm::enumerate(names))
    if ((!name.empty() && name.equals_insensitive(wanted)) ||
        (isPlace && first <= column + 1 && column < last))
      found.push_back(column);
  if (found.size() == before)
    return makeError(
        "no column is named '{0}', and they are numbered 1-{1}{2}", wanted,
        names.size(),
        table.header.line ? "; " + suggestName(wanted, "names", names) : "");
  if (found.size() - before > (isPlace ? last - first + 1 : 1))
    return makeError("--columns {0} could mean several columns; give a place "
                     "as a range, such as {1}-{1}",
                     wanted, found.back() + 1);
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
/// out, another might take its place. Labels mostly come first, so after a
/// column of data only words, identifiers and dates pass for labels.
static bool isDataColumn(const CsvTable &table, size_t column, bool isFirst) {
  static const llvm::Regex kNotes("^(note|comment|remark|label|event|name)s?$");
  static const llvm::Regex kLabel(
      "^([^0-9]*|[A-Za-z#][-_A-Za-z0-9]*(\\.[a-z]+)?|[0-9]+:[0-9]+)$|"
      "[0-9](-[0-9]+-|/[0-9]+/|:[0-9]+:|\\.[0-9]{1,2}\\.)[0-9]");
  const bool isIndex = isIndexColumn(table, column);
  if (countKinds(table, column, "N"))
    return !isIndex;
  const std::string name = StringRef(table.header.cells[column]).lower();
  int votes = !name.empty() && !isIndex;
  for (const CsvRow &row : ArrayRef(table.rows).take_front(100))
    if (const StringRef text = row.cells[column]; !text.empty())
      votes +=
          isSpoiltNumber(text) || !(isFirst || kLabel.match(text)) ? 1 : -1;
  return votes > 0 && !(isIndex && isFirst) && !kNotes.match(name);
}

/// Whether in each column the last value is the sum of those above. A sum is
/// too likely by chance if it is no larger than its terms, or as in 1, 2, 3.
static bool endsInSums(ArrayRef<std::vector<double>> columns) {
  bool isTelling = false;
  for (const ArrayRef<double> values : columns) {
    const ArrayRef<double> terms = values.drop_back();
    const double last = values.back(), size = std::abs(last);
    if (terms.size() < 2 ||
        !(std::abs(llvm::sum_of(terms) - last) <= 1e-4 * size))
      return false;
    isTelling |=
        llvm::all_of(terms, [&](double x) { return std::abs(x) < size; }) &&
        std::abs(last - 2 * terms.back() + terms.end()[-2]) > 1e-4 * size;
  }
  return isTelling;
}

/// Refuses a row that `column`, which is not taken, shows to be no step.
/// `values` are those of a column that is taken.
static Error checkLabels(const CsvTable &table, size_t column,
                         ArrayRef<double> values) {
  static const llvm::Regex kSummary(
      "^(([^ ]+ |sub.?)?(total.?|summe|gesamt)( .*)?|sum( of.*)?|all|overall|"
      "mean|average|avg|median|std|m(in|ax)imum)[.:]?$");
  llvm::StringSet<> seen; // Matching is slow, and labels repeat.
  const CsvRow &last = table.rows.back();
  const bool isKey = column == 0 || isIndexColumn(table, column);
  const bool hasStamps = 2 * countKinds(table, column, "ND") >= values.size();
  for (const CsvRow &row : table.rows) {
    const StringRef text = row.cells[column];
    if (row.kinds[column] == 'N' ||
        (text == table.rows[0].cells[column] && text == last.cells[column]))
      continue;
    // Max and Min are also people, but a person seldom repeats a value.
    const std::string word = text.lower();
    if ((llvm::any_of(word, llvm::isLower) && seen.insert(word).second &&
         kSummary.match(word)) ||
        (&row == &last && (word == "max" || word == "min") &&
         llvm::is_contained(values.drop_back(), values.back())))
      return refuseCell(table, row, column, "marks a summary; delete the row");
    const bool isOdd =
        text.starts_with("#") || llvm::none_of(text, llvm::isDigit);
    if (isKey && isOdd &&
        (hasStamps || (text.empty() && &row == &last &&
                       countKinds(table, column, "E") == 1)))
      return refuseCell(table, row, column,
                        "is no index or time; delete the row if it is no step");
  }
  return Error::success();
}

/// Gives the values of each column.
static llvm::Expected<std::vector<std::vector<double>>>
readNumbers(const CsvTable &table, ArrayRef<size_t> columns) {
  std::vector<std::vector<double>> values(columns.size());
  std::pair<const CsvRow *, size_t> marked; // The last cell with a mark.
  char mark = 0;
  bool isDecimal = false, hasPlain = false;
  for (const CsvRow &row : table.rows) {
    for (auto [column, list] : llvm::zip(columns, values)) {
      if (row.kinds[column] != 'N')
        return refuseCell(table, row, column,
                          "is not a number; write one such as -1234.5 or nan, "
                          "delete the row, or choose other --columns");
      list.push_back(*parseCsvNumber(row.cells[column]));
      const StringRef digits = StringRef(row.cells[column]).ltrim("+-−");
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
    return values;
  return refuseCell(
      table, *marked.first, marked.second,
      "could have a decimal mark or a separator of thousands; save the file "
      "with commas between cells, and numbers like 1234.5");
}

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

/// Gives the shape of one call, and the axis that the rows lie along, which is
/// the rank if a row is all that a call takes. The columns fill the other axes.
static std::optional<std::pair<SmallVector<int64_t>, size_t>>
findLayout(ArrayRef<Extent> declared, ArrayRef<size_t> free, int64_t rows,
           int64_t columns, bool allowsCalls) {
  SmallVector<int64_t> shape = llvm::map_to_vector(
      declared, [](const Extent &extent) { return extent.staticOr(1); });
  const int64_t total = llvm::product_of(shape);
  for (const size_t axis : free) {
    // A lone row will do for a list, such as the tokens of a sentence.
    const bool isList = total == 1 && rows == 1 && axis == shape.size() - 1;
    if (isList || total == columns) {
      shape[axis] = isList ? columns : rows;
      return {{shape, axis + isList}};
    }
    // The table may still be one window of a batch, as in [batch, steps, 1].
    if (rows * columns != total || !(isNamedAsBatch(declared[axis]) ||
                                     (axis == 0 && columns == shape.back())))
      return std::nullopt;
  }
  const int64_t each = total % columns ? 0 : total / columns;
  const size_t axis =
      each == 1 ? shape.size() : llvm::find(shape, each) - shape.begin();
  if (!each || (each > 1 && axis == shape.size()) ||
      (allowsCalls ? rows % each : rows != each))
    return std::nullopt;
  return {{shape, axis}};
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
    if (wanted.empty() && isDataColumn(table, column, columns.empty()))
      columns.push_back(column);
  if (columns.empty())
    return makeError("no column holds data, beside indices and times; choose "
                     "some with --columns");
  std::vector<std::vector<double>> values;
  if (Error error = readNumbers(table, columns).moveInto(values))
    return error;

  std::vector<std::string> taken, unused;
  for (const size_t column : columns)
    taken.push_back(nameColumn(table, column));
  for (const size_t column : llvm::seq(all)) {
    if (llvm::is_contained(columns, column))
      continue;
    if (Error error = checkLabels(table, column, values[0]))
      return error;
    unused.push_back(nameColumn(table, column));
  }
  if (endsInSums(values))
    return makeError("line {0} is the sum of the rows above; delete it, or if "
                     "it is a step, save the data as .npy",
                     table.rows.back().line);

  const int64_t rows = table.rows.size(), width = columns.size();
  const std::string summary =
      formatv("{0} row{1} from line {2} on{3}{4}{5}", rows, rows > 1 ? "s" : "",
              table.rows[0].line, listFew("of column", taken),
              listFew("without column", unused),
              listFew("skipping line", table.skipped));
  const SmallVector<size_t> free = findFreeAxes(port.shape);
  if (free.size() > 1)
    return makeError("'{0}' is {1}, so the rows could lie along several axes; "
                     "fix all but one with --dim",
                     port.name, formatShape(port.shape));
  auto layout = findLayout(port.shape, free, rows, width, allowsCalls);
  const int64_t each = layout ? llvm::product_of(layout->first) / width : 0;
  // Rows that could each be a call, had no column been left out, are not to be
  // taken as the samples of one call.
  if (!layout || (free.empty() && wanted.empty() && each > 1 &&
                  each * columns.size() <= all))
    return makeError("'{0}' is {1}, but the file has {2}; give a row for each "
                     "step, or choose columns with --columns{3}",
                     port.name, formatShape(port.shape), summary,
                     table.separator == ',' && all == 2 && width == 2
                         ? ". If the commas are decimal, add 'sep=;' as line 1"
                         : "");

  auto &[shape, axis] = *layout;
  const int64_t inner =
      llvm::product_of(ArrayRef(shape).drop_front(axis)) / each;
  if (rows > each)
    shape.insert(shape.begin(), rows / each);
  HostTensor tensor = HostTensor::zeros(
      isFloat(port.dtype) ? DType::Float64 : DType::Int64, shape);
  for (const int64_t at : llvm::seq(rows * width)) {
    // The tensor is [calls, width / inner, each, inner].
    const int64_t row = at / (each * width) * each + at / inner % each;
    const int64_t place =
        at % (each * width) / (each * inner) * inner + at % inner;
    const double value = values[place][row];
    const StringRef text = table.rows[row].cells[columns[place]];
    // A double holds integers only up to 2^53.
    if (isFloat(port.dtype) ||
        (std::abs(value) < 0x1p53 && value == std::trunc(value)))
      tensor.setDouble(at, value);
    else if (int64_t integer = 0; !text.getAsInteger(10, integer))
      tensor.setInt(at, integer);
    else
      return refuseCell(table, table.rows[row], columns[place],
                        "is not an integer of 64 bits");
  }
  return Series{std::move(tensor), summary};
}

} // namespace rnnc
