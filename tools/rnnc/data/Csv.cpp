#include "tools/rnnc/data/Csv.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

#include <cmath>

namespace rnnc {

using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

namespace {
struct CsvLine {
  size_t number;
  StringRef text;

  /// A spreadsheet's errors, such as #N/A and #DIV/0!, start as comments do.
  bool isComment() const {
    static const llvm::Regex kError("^#(N/A|[A-Z/0]+[!?]|###+[,;\t])");
    return text.ltrim().starts_with("#") && !kError.match(text.ltrim());
  }
};
} // namespace

using CsvCells = SmallVector<StringRef, 16>;

std::optional<double> parseCsvNumber(StringRef cell) {
  if (cell.equals_insensitive("true") || cell.equals_insensitive("false"))
    return cell.equals_insensitive("true");
  constexpr StringLiteral kMinusSign = "\xe2\x88\x92";
  SmallString<32> text(cell.consume_front(kMinusSign) ? "-" : "");
  text += cell;
  // A comma at either end is a separator that some other guess has left over.
  if (cell.empty() || cell.starts_with(",") || cell.ends_with(","))
    return std::nullopt;
  llvm::replace(text, ',', '.');
  double value = 0;
  if (!llvm::to_float(text, value) ||
      (std::isinf(value) && llvm::any_of(text, llvm::isDigit)))
    return std::nullopt;
  return value;
}

static bool isCsvNumber(StringRef cell) {
  return parseCsvNumber(cell).has_value();
}

/// Whether the cell is a number, or says that one is missing.
static bool isCsvValue(StringRef cell) {
  constexpr StringLiteral kMissing[] = {"na", "n/a", "null", "none"};
  return isCsvNumber(cell) || cell.starts_with("#") ||
         llvm::is_contained(kMissing, cell.lower());
}

static Expected<std::unique_ptr<llvm::MemoryBuffer>>
decodeCsv(StringRef contents) {
  std::string decoded;
  const ArrayRef bytes(contents.data(), contents.size());
  if (llvm::hasUTF16ByteOrderMark(bytes)) {
    // The conversion needs aligned units.
    std::vector<llvm::UTF16> units(bytes.size() / 2);
    std::memcpy(units.data(), bytes.data(), units.size() * 2);
    if (bytes.size() % 2 || !llvm::convertUTF16ToUTF8String(units, decoded))
      return createStringError("the file is cut off or damaged UTF-16");
    contents = decoded;
  }
  contents.consume_front("\xef\xbb\xbf");
  if (contents.contains('\0'))
    return createStringError("this is not text; save it as CSV in UTF-8");
  return llvm::MemoryBuffer::getMemBufferCopy(contents);
}

/// Leaves out blank lines.
static std::vector<CsvLine> splitCsvLines(StringRef text) {
  std::vector<CsvLine> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const StringRef line = text.take_front(text.find_first_of("\r\n"));
    if (!line.trim().empty())
      lines.push_back({number, line});
    text = text.drop_front(line.size());
    text = text.substr(text.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

static CsvCells splitCsvCells(StringRef line, char separator) {
  CsvCells cells;
  auto add = [&](StringRef cell) {
    cell = cell.trim();
    if (cell.empty() && separator == ' ')
      return;
    if (cell.size() > 1 && cell.front() == '"' && cell.back() == '"')
      cell = cell.drop_front().drop_back().trim();
    cells.push_back(cell);
  };
  bool isQuoted = false;
  size_t start = 0;
  for (auto [at, c] : llvm::enumerate(line)) {
    isQuoted ^= c == '"';
    if (c == separator && !isQuoted)
      add(line.slice(std::exchange(start, at + 1), at));
  }
  add(line.substr(start));
  return cells;
}

/// The separator that gives a line of data the most numbers. Commas come last,
/// since they may be decimal. Spaces only count if they leave nothing but
/// numbers, or if there is nothing else.
static char chooseCsvSeparator(StringRef line) {
  if (const CsvCells words = splitCsvCells(line, ' ');
      words.size() > 1 && llvm::all_of(words, isCsvNumber) &&
      !line.trim().contains('\t'))
    return ' ';
  char best = ' ';
  ptrdiff_t most = -1;
  for (const char separator : {'\t', ';', '|', ','}) {
    const CsvCells cells = splitCsvCells(line.trim(), separator);
    const ptrdiff_t numbers = llvm::count_if(cells, isCsvNumber);
    if (cells.size() > 1 && numbers > most)
      std::tie(best, most) = std::pair(separator, numbers);
  }
  return best;
}

/// The number of cells up to the last one that holds anything.
static size_t countFilled(ArrayRef<StringRef> cells) {
  while (!cells.empty() && cells.back().empty())
    cells = cells.drop_back();
  return cells.size();
}

/// The most cells that a row fills, since the last may be a note that only some
/// rows have. The rows are the lines at the end that have numbers and `size`
/// cells.
static size_t findCsvWidth(ArrayRef<CsvLine> lines, char separator,
                           size_t size) {
  size_t width = 0;
  for (const CsvLine &line : llvm::reverse(lines)) {
    const CsvCells cells = splitCsvCells(line.text, separator);
    if (width == size || cells.size() != size ||
        llvm::none_of(cells, isCsvNumber))
      break;
    width = std::max(width, countFilled(cells));
  }
  return width;
}

static bool startsLikeNumber(StringRef cell) {
  cell = cell.ltrim("+-.(");
  return !cell.empty() && llvm::isDigit(cell[0]);
}

/// Whether a line that might still be a title begins the data. When in doubt it
/// does, so that a spoilt first row is refused and not passed over.
static bool beginsCsvData(ArrayRef<StringRef> cells, size_t width) {
  if (cells.empty())
    return false;
  const bool startsWithDigit = startsLikeNumber(cells[0]);
  if (llvm::none_of(cells, isCsvValue))
    return width == 1 && cells.size() == 1 && startsWithDigit;
  return countFilled(cells) == width || startsWithDigit || cells[0].empty() ||
         isCsvValue(cells[0]);
}

/// Whether the cells may be a row with gaps: they hold a value, or no more than
/// a time.
static bool mayBeCsvRow(ArrayRef<StringRef> cells, size_t width) {
  const size_t filled = countFilled(cells);
  return cells.size() >= width && filled <= width &&
         (llvm::any_of(cells, isCsvValue) || filled == 0 ||
          (filled == 1 && startsLikeNumber(cells[0])));
}

/// Whether the cells are 0, 1, 2..., which is how pandas heads columns.
static bool countsColumns(ArrayRef<StringRef> cells) {
  return !cells.empty() && llvm::all_of(llvm::enumerate(cells), [](auto cell) {
    return cell.value() == std::to_string(cell.index());
  });
}

/// Takes the lines before the data off `lines`, and keeps the header's. What
/// may be a row with gaps is a title only if another title or a header follows.
static void readCsvHeader(ArrayRef<CsvLine> &lines, CsvTable &table) {
  const size_t width = table.getNumColumns();
  for (ArrayRef<CsvLine> rest = lines; !rest.empty();) {
    const CsvLine &line = rest.consume_front();
    const bool isComment = line.isComment();
    const CsvCells cells =
        splitCsvCells(line.text.ltrim(isComment ? " #" : ""), table.separator);
    const size_t filled = countFilled(cells);
    const bool isOfPandas = filled == width && width > 1 && cells[0].empty() &&
                            countsColumns(ArrayRef(cells).slice(1, width - 1));
    if (!isComment && !isOfPandas) {
      if (beginsCsvData(cells, width))
        return;
      if (mayBeCsvRow(cells, width))
        continue;
    }
    lines = rest;
    if (filled == width || (filled > width && table.separator != ' '))
      for (auto [names, cell] : llvm::zip(table.names, cells))
        names.push_back(cell);
  }
}

static Error readCsvRows(ArrayRef<CsvLine> lines, CsvTable &table) {
  const size_t width = table.getNumColumns();
  for (auto [index, line] : llvm::enumerate(lines)) {
    // With one column, nothing tells an empty cell from an empty line.
    if (width == 1 && index && line.number != lines[index - 1].number + 1)
      return createStringError(llvm::formatv(
          "line {0} is empty; fill it in, or delete it", line.number - 1));
    if (line.isComment())
      continue;
    const CsvCells cells = splitCsvCells(line.text, table.separator);
    if (cells.size() < width || countFilled(cells) > width)
      return createStringError(llvm::formatv(
          "line {0} has {1} cells, but line {2} has {3}; every row needs the "
          "same number",
          line.number, countFilled(cells), lines.back().number, width));
    table.lines.push_back(line.number);
    llvm::append_range(table.cells, ArrayRef(cells).take_front(width));
  }
  return Error::success();
}

/// Whether the first row may be a header in which columns are named by numbers.
static bool mayBeCsvHeader(const CsvTable &table) {
  const size_t rows = table.getNumRows(), width = table.getNumColumns();
  if (rows == 1 || !table.names[0].empty())
    return false;
  auto isStamped = [&](size_t row) { return table.isStamped(row); };
  if (!isStamped(0) && !isCsvValue(table.cells[0]) && !table.cells[0].empty() &&
      startsLikeNumber(table.getCell(1, 0)) &&
      llvm::all_of(llvm::seq<size_t>(1, rows), isStamped))
    return true;
  const auto numbers = llvm::filter_to_vector(
      ArrayRef(table.cells).take_front(width), isCsvNumber);
  return countsColumns(numbers) &&
         (numbers.size() > 1 || (width == 1 && table.cells[1].contains('.')));
}

bool CsvTable::isStamped(size_t row) const {
  const StringRef cell = getCell(row, 0);
  return llvm::any_of(cell, llvm::isDigit) || isCsvNumber(cell);
}

Expected<CsvTable> parseCsv(StringRef contents) {
  CsvTable table;
  if (Error error = decodeCsv(contents).moveInto(table.text))
    return error;
  const std::vector<CsvLine> all = splitCsvLines(table.text->getBuffer());
  ArrayRef<CsvLine> lines(all);
  // Spreadsheets end a table with bare separators, and NumPy with a comment.
  while (!lines.empty() && (lines.back().text.trim(" \t;|,\x1a").empty() ||
                            lines.back().isComment()))
    lines = lines.drop_back();
  if (lines.empty())
    return createStringError("the file holds no numbers");

  // The last line is the one that is surest to be data.
  const CsvLine last = lines.back();
  table.separator = chooseCsvSeparator(last.text);
  if (StringRef hint = lines[0].text;
      hint.consume_front("sep=") && hint.size() == 1 && lines.size() > 1) {
    table.separator = hint[0];
    lines = lines.drop_front();
  }
  const CsvCells sample = splitCsvCells(last.text, table.separator);
  if (llvm::none_of(sample, isCsvNumber))
    return createStringError(llvm::formatv(
        "line {0}, the last, holds no numbers; the file must end with a row "
        "of data",
        last.number));
  table.names.resize(findCsvWidth(lines, table.separator, sample.size()));

  readCsvHeader(lines, table);
  if (lines.empty())
    return createStringError("the file holds a header, but no numbers");
  if (Error error = readCsvRows(lines, table))
    return error;

  if (mayBeCsvHeader(table))
    return createStringError(llvm::formatv(
        "line {0} could be data, or a header with numbers for names, as pandas "
        "writes; delete it, or if it is data, put column names above it",
        table.lines[0]));
  return table;
}

} // namespace rnnc
