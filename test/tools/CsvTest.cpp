#include "tools/rnnc/data/Series.h"

#include <gmock/gmock.h>

using namespace rnnc;
using testing::HasSubstr;

/// The shape and the elements, or else the error.
static std::string readCsvAs(StringRef text, const Shape &shape,
                             ArrayRef<std::string> columns = {},
                             DType dtype = DType::Float32) {
  llvm::Expected<CsvTable> table = parseCsv(text);
  if (!table)
    return toString(table.takeError());
  llvm::Expected<Series> series =
      readSeries(*table, {"x", "x", dtype, shape, 0}, columns, true);
  if (!series)
    return toString(series.takeError());
  const HostTensor &tensor = series->tensor;
  std::string result = formatShape(toShape(tensor.shape));
  llvm::raw_string_ostream os(result);
  for (const int64_t at : llvm::seq(tensor.getNumElements()))
    if (isFloat(dtype))
      os << llvm::format(" %g", tensor.getDouble(at));
    else
      os << ' ' << tensor.getInt(at);
  return result;
}

static Extent getTimeExtent() { return Extent::symbol("time"); }

TEST(Csv, ReadsATableHoweverItWasSaved) {
  for (const StringRef text : {
           "1.5,-2\n0.25,4\n",
           "\xef\xbb\xbf"
           "1.5,-2\r\n\r\n0.25,4",
           "a,b\r1.5, -2,\r0.25, 4,\r,,\r",
           "a\tb\n1.5\t-2\n0.25\t4\n",
           "a;b\n1,5;\xe2\x88\x92"
           "2\n0,25;4\n",
           "sep=|\n1.5|-2\n0.25|4\n",
           "\"a, left\",\"b\"\n\"1,5\",\"-2\"\n\"0,25\",\"4\"\n",
           "# a b\n 1.5e+00  -2.0e+00\n 2.5e-01   4.0e+00\n# 2 rows\n",
           "Run 3\nRate:,100,Hz,fast\n\na,b\nm/s,m/s\n1.5,-2\n0.25,4\n",
           ",0,1\n0,1.5,-2\n1,0.25,4\n",
           "Time (s),a,b\n0.0,1.5,-2\n0.1,0.25,4\n",
           "1,5 -2\n0,25 4,0\n",
           "a,b,note\n1.5,-2,start\n0.25,4,\n",
           "act,a,b,note\nwalk,1.5,-2,\nwalk,0.25,4,end\n",
           "Rate:,100,\n,,\nact,a,b\nwalk,1.5,-2\nwalk,0.25,4\n",
           "1.5,-2,s1\n0.25,4,rest\n",
           "2 Jan 2024 10:00,1.5,-2,walk\n2 Jan 2024 10:01,0.25,4,run\n",
       })
    EXPECT_EQ(readCsvAs(text, {getTimeExtent(), 1, 2}),
              "[2, 1, 2] 1.5 -2 0.25 4")
        << text.str();
  constexpr char kUtf16[] = "\xff\xfe"
                            "7\0\t\0"
                            "8\0";
  EXPECT_EQ(readCsvAs({kUtf16, sizeof(kUtf16) - 1}, {2}), "[2] 7 8");
}

TEST(Csv, RefusesWhatItCouldMisread) {
  const std::pair<StringRef, StringRef> cases[] = {
      {"n/a,2\n3,4\n", "line 1, column 1: 'n/a' is not a number"},
      {"#DIV/0!,2\n3,4\n", "line 1, column 1: '#DIV/0!'"},
      {"a,b\n1,2\n,\n3,4\n", "line 3, column 'a': '' is not"},
      {"1\n3,4\n", "line 1 has 1 cells, but line 2 has 2"},
      {"a,b\n,\n3,4\n", "line 2, column 'a': '' is not"},
      {"date,a,b\n1 May,,\n2 May,3,4\n", "line 2, column 'a': '' is not"},
      {"day,a,b\nMon,1,\nTue,3,4\n", "line 2, column 'b': '' is not"},
      {"0,1\n0.5,4.5\n", "a header with numbers for names"},
      {"0,1,label\n0.5,4.5,walk\n", "a header with numbers for names"},
      {"date,400,410\n1 May,3,4\n", "a header with numbers for names"},
      {"1,234\t2\n3\t4\n", "'1,234' could have a decimal mark or"},
      {"1.234;2\n3;4\n", "'1.234' could have a decimal mark or"},
      {"1,5;2\n3.5;4\n", "another decimal mark"},
      {"1e999,2\n3,4\n", "'1e999' is not a number"},
      {"day,a,b\n1 May,1,2\nTotal,1,2\n", "'Total' is no index or time"},
      {"time,a\n1,2\n", "1 row of column 'a', without column 'time'"},
      {"1,2,3\n", "choose columns with --columns"},
      {"a,b\n", "holds no numbers"}};
  for (auto [text, message] : cases)
    EXPECT_THAT(readCsvAs(text, {getTimeExtent(), 2}), HasSubstr(message));
  EXPECT_THAT(readCsvAs("[1,2,3]\n[4,5,6]\n[7,8,9]\n", {1, 3}),
              HasSubstr("without columns 1, 3; give a row for each step"));
  EXPECT_THAT(readCsvAs("1\n\n2\n", {getTimeExtent()}),
              HasSubstr("line 2 is empty"));
  EXPECT_THAT(readCsvAs("0,5\n1,25\n", {getTimeExtent()}), HasSubstr("sep=;"));
}

TEST(Csv, LaysRowsAlongTime) {
  const StringRef text = "1,2\n3,4\n5,6\n";
  const Extent time = getTimeExtent(), batch = Extent::symbol("batch_size");
  EXPECT_EQ(readCsvAs(text, {batch, time, 2}), "[1, 3, 2] 1 2 3 4 5 6");
  EXPECT_EQ(readCsvAs(text, {batch, 3, 2}), "[1, 3, 2] 1 2 3 4 5 6");
  EXPECT_EQ(readCsvAs(text, {1, 2, time}), "[1, 2, 3] 1 3 5 2 4 6");
  EXPECT_EQ(readCsvAs(text, {1, 2, 3}), "[1, 2, 3] 1 3 5 2 4 6");
  EXPECT_EQ(readCsvAs(text, {1, 2}), "[3, 1, 2] 1 2 3 4 5 6");
  EXPECT_EQ(readCsvAs("1\n2\n3\n4\n", {1, 2}), "[2, 1, 2] 1 2 3 4");
  EXPECT_EQ(readCsvAs("1\n2\n", {batch, 1, 2}), "[1, 1, 2] 1 2");
  EXPECT_EQ(readCsvAs(text, {Extent::symbol("n"), 3, 2}),
            "[1, 3, 2] 1 2 3 4 5 6");
  EXPECT_THAT(readCsvAs("1\n2\n", {time, 1, 2}), HasSubstr("a row for each"));
  EXPECT_EQ(readCsvAs("1,2,3\n", {1, time}), "[1, 3] 1 2 3");
  EXPECT_THAT(readCsvAs(text, {Extent::symbol("n"), time, 2}),
              HasSubstr("fix all but one with --dim"));
}

TEST(Csv, TakesTheColumnsThatAreNamed) {
  const StringRef text = "time,left,right\n1,2,3\n";
  EXPECT_EQ(readCsvAs(text, {2}, {"RIGHT", "time"}), "[2] 3 1");
  EXPECT_EQ(readCsvAs(text, {2}, {"1-2"}), "[2] 1 2");
  EXPECT_THAT(readCsvAs(text, {1}, {"rihgt"}), HasSubstr("mean 'right'?"));
  EXPECT_THAT(readCsvAs(text, {1}, {"4"}), HasSubstr("numbered 1-3"));
  EXPECT_THAT(readCsvAs(text, {1}, {"2-"}), HasSubstr("no column is named"));

  const StringRef numbered = ",0,1\n0,5,6\n";
  EXPECT_EQ(readCsvAs(numbered, {2}, {"3-3", "0"}), "[2] 6 5");
  EXPECT_THAT(readCsvAs(numbered, {1}, {"1"}), HasSubstr("such as 3-3"));
}

TEST(Csv, KeepsIntegersExact) {
  EXPECT_EQ(readCsvAs("3.0e+00,9007199254740993", {2}, {}, DType::Int64),
            "[2] 3 9007199254740993");
  EXPECT_THAT(readCsvAs("3.5", {1}, {}, DType::Int64),
              HasSubstr("is not an integer"));
}
