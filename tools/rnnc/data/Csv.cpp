#include "tools/rnnc/data/Csv.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

#include <cmath>
#include <csv.h>

namespace rnnc {

using llvm::createStringError;
using llvm::formatv;

std::optional<double> parseCsvNumber(StringRef cell) {
  std::string text = cell.consume_front("−") ? "-" + cell.str() : cell.lower();
  llvm::replace(text, ',', '.');
  double value = text == "true";
  if (text == "true" || text == "false")
    return value;
  if (cell.empty() || cell.trim(',') != cell || !llvm::to_float(text, value) ||
      (std::isinf(value) && llvm::any_of(text, llvm::isDigit)))
    return std::nullopt;
  return value;
}

static bool hasAny(StringRef text, StringRef letters) {
  return text.find_first_of(letters) != StringRef::npos;
}

/// Whether lower-case `text` is one number with a sign or a unit, as $1,200 is.
static bool isAmount(StringRef text) {
  static const llvm::Regex kDay(
      "^-?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|[ap]m$)");
  if (!text.consume_front("usd") && !text.consume_front("eur"))
    text = text.substr(text.take_front(3).find('$') + 1);
  text = text.ltrim("+-−.([<>~ €£¥₹");
  const StringRef unit = text.ltrim("0123456789.,' \u00a0\u202f");
  const StringRef number = text.drop_back(unit.size());
  // Short groups make a date or a list, as in 1.02.2024 and 1,2,3.
  const bool isSeveral = number.split('.').second.find('.') < 3 ||
                         number.split(',').second.find(',') < 2;
  const bool hasPower = unit.size() > 1 && llvm::isAlpha(unit[0]);
  return number.find_if(llvm::isDigit) == 0 && !number.rtrim().ends_with(",") &&
         !isSeveral && !hasAny(unit.drop_back(hasPower), "0123456789,") &&
         !kDay.match(unit);
}

static char classifyCell(StringRef cell) {
  constexpr StringLiteral kMissing[] = {"na",   "n/a", "#n/a", "null",
                                        "none", "-",   "--",   "?"};
  if (cell.empty() || parseCsvNumber(cell))
    return cell.empty() ? 'E' : 'N';
  // A spreadsheet's errors are like #DIV/0! and #NAME?.
  const bool isError =
      cell[0] == '#' && hasAny(cell.take_back(), "!?") && cell.upper() == cell;
  if (isError || llvm::is_contained(kMissing, cell.lower()) ||
      isAmount(cell.lower()))
    return 'S';
  return llvm::isDigit(cell[0]) ? 'T' : 'W';
}

/// The number of cells up to the last one that holds anything.
static size_t countFilled(const CsvRow &row) {
  return StringRef(row.kinds).rtrim('E').size();
}

/// Splits up to line `limit`. Returns false if the last row has an open quote.
static bool splitCsv(StringRef text, char separator, size_t limit,
                     std::vector<CsvRow> &rows) {
  struct State {
    std::vector<CsvRow> &rows;
    char separator;
    bool isInRow;
  } state{rows, separator, false};
  auto addCell = [](void *start, size_t size, void *data) {
    const auto &to = *static_cast<State *>(data);
    if (!start && to.separator == ' ')
      return; // A run of spaces is one separator.
    const StringRef cell = StringRef(static_cast<char *>(start), size).trim();
    to.rows.back().cells.push_back(cell.str());
    to.rows.back().kinds += classifyCell(cell);
  };
  auto endRow = [](int, void *to) {
    static_cast<State *>(to)->isInRow = false;
  };
  csv_parser parser;
  csv_init(&parser, 0);
  csv_set_delim(&parser, separator);
  for (size_t number = 1; !text.empty() && number <= limit; ++number) {
    // A stray quote within a line is text, but may not swallow further lines.
    csv_set_opts(&parser, CSV_REPALL_NL | CSV_EMPTY_IS_NULL |
                              (state.isInRow ? CSV_STRICT : 0));
    if (!std::exchange(state.isInRow, true))
      rows.push_back({number, text.consume_front("# "), {}, {}});
    const size_t size = std::min(text.find_first_of("\r\n"), text.size());
    if (csv_parse(&parser, text.data(), size, addCell, endRow, &state) != size)
      break;
    csv_parse(&parser, "\n", 1, addCell, endRow, &state);
    text = text.substr(size + (text.substr(size, 2) == "\r\n" ? 2 : 1));
  }
  csv_free(&parser);
  return !state.isInRow;
}

/// The first separator that splits a number off in most rows. Commas may be
/// decimal, so they yield even to spaces if those leave nothing but numbers.
static char chooseCsvSeparator(StringRef text) {
  constexpr StringLiteral kSeparators = "\t;| , ";
  std::array<size_t, kSeparators.size()> counts{};
  for (auto [at, separator] : llvm::enumerate(kSeparators)) {
    std::vector<CsvRow> rows;
    splitCsv(text, separator, /*limit=*/1000, rows);
    for (const CsvRow &row : rows) {
      bool fits = row.cells.size() > 1 && hasAny(row.kinds, "NS");
      // Spaces also stand inside the dates and labels of other files.
      for (auto [cell, kind] : llvm::zip(row.cells, row.kinds))
        if (separator == ' ' && kind != 'N')
          fits &= at == counts.size() - 1 && !hasAny(cell, ";|,");
      counts[at] += fits && !row.isComment;
    }
  }
  for (auto [separator, count] : llvm::zip(kSeparators, counts))
    if (2 * count > *llvm::max_element(counts))
      return separator;
  return ',';
}

/// How many numbers the row has, if they are 0, 1, 2... as in pandas' headers.
static size_t countNumberedColumns(const CsvRow &row) {
  size_t count = 0;
  for (auto [cell, kind] : llvm::zip(row.cells, row.kinds))
    if (kind == 'N' && cell != std::to_string(count++))
      return 0;
  return count;
}

/// Takes the titles and the header off `rows`. `sample` is a row of data.
static void readCsvHeader(MutableArrayRef<CsvRow> &rows, const CsvRow &sample,
                          CsvTable &table) {
  const bool isSpaced = table.separator == ' ';
  // A row's kinds where the sample has values. An index may lack a name.
  auto overValues = [&](const CsvRow &row) {
    const bool fits = isSpaced ? row.cells.size() == sample.cells.size()
                               : row.cells.size() >= countFilled(sample);
    std::string kinds = fits ? "" : "E";
    for (auto [at, kind] : llvm::enumerate(row.kinds))
      if (hasAny(StringRef(sample.kinds).substr(at, 1), "NST") &&
          (at || kind != 'E'))
        kinds += kind;
    return kinds;
  };
  auto isHeading = [&](const CsvRow &row) {
    const std::string kinds = overValues(row);
    if (hasAny(kinds, "N") && row.kinds[0] == 'E' && sample.kinds[0] != 'E')
      return !hasAny(kinds, "E") && countNumberedColumns(row);
    return hasAny(kinds, "W") && !hasAny(kinds, "EN") && row.kinds[0] != 'T';
  };
  // A lone text is a title, unless it could be the label of a row with gaps.
  auto isTitle = [&](const CsvRow &row) {
    if (table.header.line)
      return row.cells.empty();
    if (row.cells.size() == sample.cells.size())
      return row.kinds[0] == 'W' && countFilled(row) == 1 &&
             sample.kinds[0] != 'W' && overValues(row).size() > 1;
    return !hasAny(row.kinds, "NST") && (isSpaced || row.cells.size() < 2);
  };
  while (rows[0].isComment || isTitle(rows[0]))
    if (const CsvRow &row = rows.consume_front(); isHeading(row))
      table.header = row;
  // Others are titles only if a header comes before the first whole row.
  CsvRow *header = llvm::find_if(rows, [&](const CsvRow &row) {
    return !row.isComment &&
           (isHeading(row) ||
            (countFilled(row) && !hasAny(overValues(row), "EW")));
  });
  if (header == rows.end() || !isHeading(*header))
    return;
  // What looks like a header is a title if a blank line and another follow.
  CsvRow *next = std::find_if(header + 1, rows.end(), countFilled);
  if (next != rows.end() && next != header + 1 && !next->isComment &&
      isHeading(*next))
    header = next;
  table.header = *header;
  rows = {header + 1, rows.end()};

  // Only its words tell a row of units from one of readings that failed.
  static const llvm::Regex kUnit(
      ",[[(]?(%|(°|deg).?|min|dB|rpm|ppm|(k|M|m|u|µ|n|h)?"
      "(s|m|g|V|W|Wh|Hz|Pa|rad)|mA)([/^][^,]*)?[])]?,");
  if (!rows.empty() && !hasAny(rows[0].kinds, "NT") &&
      kUnit.match("," + llvm::join(rows[0].cells, ",") + ","))
    table.skipped.push_back(std::to_string(rows.consume_front().line));
}

/// A line that is not blank becomes a row, is noted as skipped, or is refused.
static llvm::Error readCsvRows(MutableArrayRef<CsvRow> rows,
                               const CsvRow &sample, size_t lastLine,
                               CsvTable &table) {
  const bool isWider = countFilled(table.header) >= sample.cells.size();
  const size_t width =
      isWider ? countFilled(table.header) : sample.cells.size();
  table.header.cells.resize(width);
  for (CsvRow &row : rows) {
    const size_t size = row.cells.size(), filled = countFilled(row);
    if (row.isComment || (row.line > lastLine && size > 1 && !filled))
      table.skipped.push_back(std::to_string(row.line));
    else if (size >= width && filled <= width)
      table.rows.push_back(std::move(row));
    else if (size)
      return createStringError(
          formatv("line {0} has {1} cell{2}, but line {3} has {4}; mend the "
                  "row, or delete it if it is no step",
                  row.line, size, size > 1 ? "s" : "",
                  (isWider ? table.header : sample).line, width));
    else if (width == 1 && row.line < lastLine)
      return createStringError(
          formatv("line {0} is blank, as a missing value is in a table of one "
                  "column; fill it in, or delete it",
                  row.line));
  }
  if (table.rows.empty())
    return createStringError("the file holds a header, but no numbers");
  // A lone 0 may be a name only if it stands out from the fractions below.
  const size_t least =
      width == 1 && StringRef(sample.cells[0]).contains('.') ? 1 : 2;
  if (!table.header.line && table.rows.size() > 1 &&
      countNumberedColumns(table.rows[0]) >= least)
    return createStringError(formatv(
        "line {0} could be data, or a header with numbers for names; delete "
        "it, or if it is data, put column names above it",
        table.rows[0].line));
  return llvm::Error::success();
}

llvm::Expected<CsvTable> parseCsv(StringRef text) {
  std::string decoded;
  const ArrayRef bytes(text.data(), text.size());
  if (llvm::hasUTF16ByteOrderMark(bytes) &&
      llvm::convertUTF16ToUTF8String(bytes, decoded))
    text = decoded;
  text.consume_front("\xef\xbb\xbf");
  if (text.contains('\0'))
    return createStringError(
        "the file has NUL bytes, which text does not; save it as CSV in UTF-8");

  CsvTable table;
  const bool hasHint =
      text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
  table.separator = hasHint ? text[4] : chooseCsvSeparator(text);
  std::vector<CsvRow> all;
  if (!splitCsv(text.rtrim('\x1a'), table.separator, SIZE_MAX, all))
    return createStringError(
        formatv("line {0} has a quote that is not closed", all.back().line));
  auto rows = MutableArrayRef(all).drop_front(hasHint);
  std::vector<std::pair<size_t, const CsvRow *>> valued;
  for (CsvRow &row : rows)
    if (!row.isComment && hasAny(row.kinds, "NST"))
      valued.emplace_back(row.cells.size(), &row);
    else if (!row.cells.empty())
      row.isComment |= StringRef(row.cells[0]).starts_with("#");
  if (valued.empty())
    return createStringError("the file holds no numbers");
  // Titles and damaged rows are few, so a row of the median length is data.
  const size_t lastLine = valued.back().second->line;
  llvm::sort(valued);
  const CsvRow sample = *valued[valued.size() / 2].second;
  readCsvHeader(rows, sample, table);
  if (llvm::Error error = readCsvRows(rows, sample, lastLine, table))
    return error;
  return table;
}

} // namespace rnnc
