#include "tools/rnnc/data/Csv.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Regex.h"

#include <cmath>
#include <csv.h>

namespace rnnc {

std::optional<double> parseCsvNumber(StringRef cell) {
  std::string text = cell.consume_front("−") ? "-" + cell.str() : cell.lower();
  llvm::replace(text, ',', '.');
  double value = text == "true";
  if (text != "true" && text != "false" &&
      (cell.empty() || cell.trim(',') != cell || !llvm::to_float(text, value) ||
       (std::isinf(value) && llvm::any_of(text, llvm::isDigit))))
    return std::nullopt;
  return value;
}

static bool isMissingNumber(StringRef cell) {
  static const llvm::Regex kMissing(
      "^(#?n/?a|null|none|-*|\\?|#[^ ]*[!?]|err|fail(ed)?|lost|missing|"
      "invalid|timeout)$");
  return cell == "ERROR" || kMissing.match(cell.lower());
}

static bool isUnit(StringRef cell) {
  static const llvm::Regex kUnit(
      "^([[(][^0-9].*[])]|%|(°|deg).?|min|sec|dB.?|rpm|ppm|psi|"
      "(k|M|c|m|u|µ|n|h)?([smglAVWNKJT]|Wh|Nm|Hz|Pa|bar|rad))([/^].+)?$");
  return kUnit.match(cell);
}

bool isSpoiltNumber(StringRef cell) {
  // Any text around a fraction, or only symbols around an integer. An integer
  // with a word may be a label, as `1 May` and `Room 1` are, unless the word is
  // a unit or a currency.
  static const llvm::Regex kAmount(
      "^([^0-9]*[^0-9a-z_])?[0-9]+([^0-9]{1,3}[0-9]{3})*[.,][0-9]+"
      "([ed][-+]?[0-9]+)?([^0-9.][^0-9]*[23]?)?$|"
      "^[^0-9a-z#]*[0-9]+([^0-9a-z]{1,3}[0-9]{3})*( ?(%|€|°.?|[])-]))?$");
  static const llvm::Regex kCurrency(
      "^(USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|KRW|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|"
      "PLN|CZK|HUF|RUB|BRL|MXN|ZAR|(Rs|Rp|[kK]r|Fr)\\.?|zł|Kč|[A-Z]{1,2}\\$)$");
  const StringRef word = cell.trim("+-0123456789 ");
  return isMissingNumber(cell) || kAmount.match(cell.lower()) ||
         (word != cell && kCurrency.match(word)) ||
         (!cell.starts_with(word) && isUnit(word) && !word.contains('('));
}

static size_t countNumbers(const CsvRow &row) {
  return llvm::count(row.kinds, 'N');
}

/// The number of cells up to the last one that holds anything.
static size_t countFilled(const CsvRow &row) {
  return StringRef(row.kinds).rtrim('E').size();
}

/// Splits up to line `limit`. Returns false if the last row has an open quote.
static bool splitCsv(StringRef text, size_t limit, CsvTable &table) {
  auto addCell = [](void *start, size_t size, void *data) {
    auto &to = *static_cast<CsvTable *>(data);
    if (!start && to.separator == ' ')
      return; // A run of spaces is one separator.
    const StringRef cell = StringRef(static_cast<char *>(start), size).trim();
    to.rows.back().cells.push_back(cell.str());
    to.rows.back().kinds += cell.empty()             ? 'E'
                            : parseCsvNumber(cell)   ? 'N'
                            : llvm::isDigit(cell[0]) ? 'D'
                                                     : 'W';
  };
  // The last row is always the one that is being filled.
  auto addRow = [](int, void *data) {
    static_cast<CsvTable *>(data)->rows.emplace_back();
  };
  addRow(0, &table);
  csv_parser parser;
  csv_init(&parser, 0);
  csv_set_delim(&parser, table.separator);
  for (size_t number = 1; !text.empty() && number <= limit; ++number) {
    CsvRow &row = table.rows.back();
    // A stray quote within a line is text, but may not swallow further lines.
    csv_set_opts(&parser, CSV_REPALL_NL | CSV_EMPTY_IS_NULL |
                              (row.line ? CSV_STRICT : 0));
    if (!row.line)
      row = {number, text.consume_front("# "), {}, {}};
    const size_t size = std::min(text.find_first_of("\r\n"), text.size());
    if (csv_parse(&parser, text.data(), size, addCell, addRow, &table) != size)
      break;
    csv_parse(&parser, "\n", 1, addCell, addRow, &table);
    text = text.substr(size + (text.substr(size, 2) == "\r\n" ? 2 : 1));
  }
  csv_free(&parser);
  return !table.rows.back().line;
}

/// The first separator that splits a number off in most rows. Commas may be
/// decimal, so they yield even to spaces if those leave nothing but numbers.
/// Otherwise spaces come last, since they also stand inside dates and labels.
static char chooseCsvSeparator(StringRef text) {
  constexpr StringLiteral kSeparators = "\t;| ,";
  std::array<size_t, kSeparators.size()> counts{};
  int64_t votesForSpace = 0;
  for (auto [separator, count] : llvm::zip(kSeparators, counts)) {
    CsvTable table{{}, {}, {}, separator};
    splitCsv(text, /*limit=*/1000, table);
    for (const CsvRow &row : table.rows) {
      const bool isSplit = !row.isComment && row.cells.size() > 1;
      if (separator != ' ') {
        count += isSplit &&
                 (countNumbers(row) || llvm::any_of(row.cells, isSpoiltNumber));
      } else if (!row.isComment && countNumbers(row)) {
        count += isSplit && llvm::all_equal(row.kinds);
        votesForSpace += isSplit ? 1 : -1;
      }
    }
  }
  for (auto [separator, count] : llvm::zip(kSeparators, counts))
    if (2 * count > *llvm::max_element(counts))
      return separator;
  return votesForSpace > 0 ? ' ' : ',';
}

/// How many numbers the row has, if they are 0, 1, 2... as in pandas' headers.
static size_t countOrdinals(const CsvRow &row) {
  size_t count = 0;
  for (auto [cell, kind] : llvm::zip(row.cells, row.kinds))
    if (kind == 'N' && cell != std::to_string(count++))
      return 0;
  return count;
}

static bool isRule(StringRef cell) {
  return cell.size() > 2 && cell.trim("-=+:").empty();
}

/// Below a header, words in capitals are more likely a status than a name.
static bool isFailedReading(StringRef cell) {
  return isSpoiltNumber(cell) || cell.starts_with_insensitive("error") ||
         (cell.size() > 2 && llvm::all_of(cell, llvm::isUpper));
}

/// Finds the header, and gives the number of lines that lie above the data.
/// `sample` is a row of data.
static size_t readCsvHeader(ArrayRef<CsvRow> rows, const CsvRow &sample,
                            CsvTable &table) {
  const bool isSpaced = table.separator == ' ';
  size_t above = 0;
  for (auto [at, row] : llvm::enumerate(rows)) {
    const bool hasHeader = table.header.line && !table.header.isComment;
    const bool hasGap = at && !countFilled(rows[at - 1]);
    const bool fits = isSpaced ? row.cells.size() == sample.cells.size()
                               : row.cells.size() >= countFilled(sample);
    // Whether the line starts as data does, with a label or with a date.
    const bool isLabelled = fits && row.kinds[0] == sample.kinds[0];
    // The cells where the sample has numbers. An index may lack a name.
    SmallVector<StringRef> names;
    for (auto [column, cell] : llvm::enumerate(row.cells))
      if (!fits || (StringRef(sample.kinds).substr(column, 1) == "N" &&
                    (column || !cell.empty())))
        names.push_back(cell);
    const size_t numbers = llvm::count_if(
        names, [](StringRef name) { return parseCsvNumber(name).has_value(); });
    const bool isText = !numbers && !(isLabelled && row.kinds[0] == 'D');
    // Between commas, dashes are missing values.
    const bool mayBeRule =
        isSpaced || table.separator == '|' || row.cells.size() == 1;
    const bool hasUnits =
        isText && (llvm::any_of(names, isUnit) ||
                   (mayBeRule && llvm::any_of(names, isRule)));
    bool isHeading = fits && !llvm::is_contained(names, "") &&
                     (isText ? !llvm::all_of(names, isMissingNumber)
                             : !hasHeader && !isLabelled &&
                                   row.kinds[0] == 'E' && countOrdinals(row));
    if (isHeading && hasHeader && !hasUnits)
      isHeading = llvm::none_of(names, isFailedReading) &&
                  (names.size() == 1 || !llvm::all_equal(names)) &&
                  (hasGap || !(isLabelled || row.cells.size() == 1));

    const StringRef kinds = StringRef(row.kinds).trim('E');
    // A spreadsheet saves the blank row below a title as bare separators.
    const bool isBelowTitle = kinds.empty() && at && !table.header.line;
    if (hasHeader && hasUnits && at == above && !hasGap) {
      ++above;
    } else if (isHeading && (!row.isComment || (!hasHeader && at == above))) {
      table.header = row;
      above = at + 1;
    } else if (row.cells.empty() || row.isComment || isBelowTitle ||
               (!table.header.line && isText &&
                !isMissingNumber(row.cells[0]) &&
                (isSpaced ? !fits : kinds == "W" && !isLabelled))) {
      above += at == above; // This is no data, even if no header follows.
    } else if (kinds.starts_with("N") || kinds.contains("NN") ||
               kinds.contains("DN") ||
               (row.kinds[0] == 'W' && isMissingNumber(row.cells[0])) ||
               (isLabelled && (hasHeader || row.kinds[0] == 'D' ||
                               numbers == names.size()))) {
      break; // This is no title and no setting, even if a header follows.
    }
  }
  return above;
}

/// A line that is not blank becomes a row, is noted as skipped, or is refused.
static llvm::Error readCsvRows(std::vector<CsvRow> rows, CsvTable &table) {
  // The last of the lines with the most numbers shows what data looks like.
  CsvRow sample;
  size_t lastLine = 0;
  for (CsvRow &row : rows) {
    if (row.isComment)
      continue;
    if (countNumbers(row) >= std::max<size_t>(countNumbers(sample), 1))
      sample = row;
    if (countNumbers(row))
      lastLine = row.line;
    else if (!row.cells.empty() && row.cells[0][0] == '#')
      row.isComment =
          !llvm::isDigit(row.cells[0][1]) && !isMissingNumber(row.cells[0]);
  }
  if (!sample.line) {
    const auto last = llvm::find_if(llvm::reverse(rows), countFilled);
    return last == rows.rend()
               ? makeError("the file is blank")
               : makeError("the file holds no numbers such as -1234.5; line "
                           "{0} ends in '{1}'",
                           last->line, last->cells[countFilled(*last) - 1]);
  }
  const size_t above = readCsvHeader(rows, sample, table);

  const bool isWider = countFilled(table.header) >= sample.cells.size();
  const size_t width = std::max(countFilled(table.header), sample.cells.size());
  table.header.cells.resize(width);
  for (auto [at, row] : llvm::enumerate(rows)) {
    const size_t size = row.cells.size(), filled = countFilled(row);
    if (at < above || row.isComment ||
        (row.line > lastLine && size > 1 && !filled)) {
      if (size && row.line != table.header.line)
        table.skipped.push_back(std::to_string(row.line));
    } else if (size >= width && filled <= width) {
      table.rows.push_back(std::move(row));
    } else if (size) {
      return makeError("line {0} has {1} cell{2}, but line {3} has {4}; mend "
                       "the row, or delete it if it is no step",
                       row.line, size, size > 1 ? "s" : "",
                       (isWider ? table.header : sample).line, width);
    } else if (width == 1 && row.line && row.line < lastLine) {
      return makeError("line {0} is blank, as a missing value is in a table of "
                       "one column; fill it in, or delete it",
                       row.line);
    }
  }
  if (table.rows.empty())
    return makeError("the file holds a header, but no numbers");
  // A lone 0 may be a name only if it stands out from the fractions below.
  const bool isLone = width == 1 && StringRef(sample.cells[0]).contains('.');
  if (!table.header.line && table.rows.size() > 1 &&
      countOrdinals(table.rows[0]) >= (isLone ? 1 : 2))
    return makeError("line {0} could be data, or a header with numbers for "
                     "names; delete it, or if it is data, put names above it",
                     table.rows[0].line);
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
    return makeError("the file has NUL bytes, which text does not; save it as "
                     "CSV in UTF-8, or end its name in .npy, .npz or .pb");
  CsvTable table;
  const bool hasHint =
      text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
  table.separator = hasHint ? text[4] : chooseCsvSeparator(text);
  if (!splitCsv(text.rtrim('\x1a'), SIZE_MAX, table))
    return makeError("line {0} has a quote that is not closed",
                     table.rows.back().line);
  if (hasHint)
    table.rows[0] = {};
  if (llvm::Error error = readCsvRows(std::exchange(table.rows, {}), table))
    return error;
  return table;
}

} // namespace rnnc
