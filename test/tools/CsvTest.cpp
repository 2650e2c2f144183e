#include "tools/rnnc/data/Series.h"

#include <gmock/gmock.h>

using namespace rnnc;
using testing::HasSubstr;

/// The shape and the elements, or else the error.
static std::string readCsvAs(StringRef text, const Shape &shape,
                             ArrayRef<std::string> columns = {},
                             DType dtype = DType::Float32) {
  llvm::Expected<CsvTable> table = parseCsv(text.str());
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
           "1 May,1.5,-2\n2 May,0.25,4\n",
           "30.01.2024,1.5,-2\n31.01.2024,0.25,4\n",
           "walk 1.5 -2\nrun 0.25 4\n",
           "# one, two\nwalk 1.5 -2\nrun 0.25 4\n",
           "Run of today\n1.5,-2\n0.25,4\n",
           "Run of today,\n1.5,-2\n0.25,4\n",
           "Run of today,\n,\n1.5,-2\n0.25,4\n",
           "Room 1,1.5,-2\nRoom 2,0.25,4\n",
           "1.5,-2,a;b\n0.25,4,c;d\n",
           "Acme, Inc.\n\na,b\n1.5,-2\n0.25,4\n",
           "Acme, 2024\na;b\n1,5;-2\n0,25;4\n",
           "Rate,100\nGain,2\na,b\n1.5,-2\n0.25,4\n",
           "#Version two\n#time,a,b\n0,1.5,-2\n1,0.25,4\n",
           "#,a,b\n1,1.5,-2\n2,0.25,4\n",
           "id,a,b\n#1,1.5,-2\n#2,0.25,4\n",
           "a,b,note\n1.5,-2,\n0.25,4,\n",
           "a\tb\tlabels\n1.5\t-2\t[1,2,3,4]\n0.25\t4\t[5,6,7,8]\n",
           "note,a,b\n\"one\n2,3\",1.5,-2\n\"say \"\"x\"\"\",0.25,4\n",
           "part,a,b\n5\" disk of 3,1.5,-2\n7\" disk of 5,0.25,4\n",
           "stat,a,b\nmean,1.5,-2\nmean,0.25,4\n",
           "a (\xb0),b\n1.5,-2\n0.25,4\n",
           "quarter,a,b\n2024Q1,1.5,-2\n2024Q2,0.25,4\n",
           "Tag;a;b\n1 Mai;1,5;-2\n2 Mai;0,25;4\n",
           "run,a,b\nCAM 1,1.5,-2\nCAM 2,0.25,4\n",
           "coin,id,run,a,b\nCHF,m1,1 (a),1.5,-2\nEUR,m2,2 (b),0.25,4\n",
           "1st,1.5,-2\n2nd,0.25,4\n",
           "a,made,b,file\n1.5,2024-01-30 10:00,-2,x_1.wav\n0.25,2024-01-31 "
           "10:00,4,x_2.wav\n",
           "time,device,a,b\n0,sensor-1,1.5,-2\n1,sensor-1,0.25,4\n",
           "name,a,b\nMin,1.5,-2\nMax,0.25,4\n",
           "1min,5min\n1.5,-2\n0.25,4\n",
           "a,b\n[A],[N]\n1.5,-2\n0.25,4\n",
           "time,a,b\ns,bar,K\n0,1.5,-2\n1,0.25,4\n",
           "time,wind,wind\n,east,north\n,m/s,m/s\n0,1.5,-2\n1,0.25,4\n",
           "| a | b |\n|---|--:|\n| 1.5 | -2 |\n| 0.25 | 4 |\n",
           "a  b\n-------\n1.5 -2\n0.25 4\n",
           "Device,X\nRate,100\nGain,2\nBits,16\na,b\n1.5,-2\n0.25,4\n",
           "Rate 100\nGain 2\nBits 16\nRun 3\nDay 4\na,b\n1.5,-2\n0.25,4\n",
       })
    EXPECT_EQ(readCsvAs(text, {getTimeExtent(), 1, 2}),
              "[2, 1, 2] 1.5 -2 0.25 4")
        << text.str();
  constexpr char kUtf16[] = "\xff\xfe"
                            "7\0\t\0"
                            "8\0";
  EXPECT_EQ(readCsvAs({kUtf16, sizeof(kUtf16) - 1}, {2}), "[2] 7 8");
}

TEST(Csv, ReadsOneColumn) {
  for (const StringRef text :
       {"1.5\n2\n\n", "Report\n\nair speed\n1.5\n2\n", "# x\n\n1.5\n2\n",
        "x\n\"1,5\"\n2\n", "sep=;\n1,5\n2\n", "x\n\n1.5\n2\n",
        "sensor 1\n1.5\n2\n", "p\nbar\n1.5\n2\n", ",0\n0,1.5\n1,2\n"})
    EXPECT_EQ(readCsvAs(text, {getTimeExtent()}), "[2] 1.5 2") << text.str();
}

static void expectCsvRefusals(int64_t width,
                              ArrayRef<std::pair<StringRef, StringRef>> cases) {
  for (auto [text, message] : cases)
    EXPECT_THAT(readCsvAs(text, {getTimeExtent(), width}), HasSubstr(message))
        << text.str();
}

TEST(Csv, LosesNoRow) {
  expectCsvRefusals(
      2,
      {{"n/a,2\n3,4\n", "line 1, column 1: 'n/a' is not a number"},
       {"#DIV/0!,2\n3,4\n", "line 1, column 1: '#DIV/0!'"},
       {"oops,2\n3,4\n", "line 1, column 1: 'oops'"},
       {"1\n3,4\n", "line 1 has 1 cell, but line 2 has 2"},
       {"1,2\n3,4\n5", "line 3 has 1 cell"},
       {"a,b\n1,2\n3,4,5\n6,7\n", "line 1 has 2 cells, but line 3 has 3"},
       {"a,b\n1,2\n,\n3,4\n", "line 3, column 'a': an empty cell"},
       {"a,b\n,\n3,4\n", "line 2, column 'a': an empty cell"},
       {"a,b\nerror,error\n3,4\n", "line 2, column 'a': 'error'"},
       {"day,a,b\nMon,,\nTue,3,4\n", "line 2, column 'a': an empty cell"},
       {"day,a,b\nMon,1,\nTue,3,4\n", "line 2, column 'b': an empty cell"},
       {"Mon,,\nTue,3,4\n", "line 1, column 2: an empty cell"},
       {"Mon,n/a,n/a\nTue,3,4\n", "line 1, column 2: 'n/a'"},
       {"10:00,lost,lost\n10:01,3,4\n", "line 1, column 2: 'lost'"},
       {"a,b,note\n1,2,\"x\ny\"\n3,,z\n", "line 4, column 'b'"},
       {"a,b,note\n1,2,\"x\n3,4,y\n", "line 2 has a quote that is not closed"},
       {"a,b,note\n1,2,\"x\n3,4,\"y\"\n", "line 2 has a quote"},
       {"# a,b\nreset\n1,2\n", "line 2 has 1 cell"},
       {"a,b\n\nERR,ERR\n3,4\n", "line 3, column 'a': 'ERR'"},
       {"a,b\n\nkaputt,kaputt\n3,4\n", "line 3, column 'a': 'kaputt'"},
       {"a,b\nOVER,UNDER\n3,4\n", "line 2, column 'a': 'OVER'"},
       {"a,b\n---,---\n3,4\n", "line 2, column 'a': '---'"},
       {"a,b\n1 kg,2 kg\n3,4\n", "line 2, column 'a': '1 kg'"},
       {"a,b\n$1,$2\n3,4\n", "line 2, column 'a': '$1'"},
       {"day,a,b\nMon,ill,away\nTue,off,out\nWed,3,4\n", "line 2, column 'a'"},
       {"1,2\n3,4\na,b,c\n5,6,7\n8,9,1\n", "line 1 has 2 cells"},
       {"P,1,2\nid,kind,a,b\nQ,u,5,6\nR,v,8,9\n", "line 1 has 3 cells"},
       {"a,b\n1,\nc,d\n5,6\n", "line 2, column 'b': an empty cell"},
       {"a,b\n", "holds no numbers"}});
  expectCsvRefusals(1, {{"id,a,note\nP,2,u\nP,4,u\nP,6",
                         "line 4 has 2 cells, but line 1 has 3"},
                        {"1\n\n2\n", "line 2 is blank"},
                        {"a\noops\n1\n", "line 2, column 'a': 'oops'"},
                        {"ERR\n1\n", "line 1, column 1: 'ERR'"},
                        {"day,a\nMon,1\nday,a\nTue,5\n", "line 3, column 'a'"},
                        {"a\n1\n\"\"\n", "line 3, column 'a': an empty cell"}});
}

TEST(Csv, ReadsEveryBegunRowOfALogOrRefusesIt) {
  const StringRef header = "tag,a,b,note\n";
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    std::string log = header.str() + "P,2,3,u\nQ,4,5,v\nR,6,7,w\n";
    llvm::replace(log, ',', separator);
    for (const size_t size :
         llvm::seq_inclusive(header.size() + 1, log.size())) {
      const StringRef cut = StringRef(log).take_front(size);
      const size_t rows = cut.drop_back().count('\n');
      const std::string whole = "[" + std::to_string(rows) + ", 2]" +
                                std::string(" 2 3 4 5 6 7", 4 * rows);
      const std::string refused =
          rows > 1 ? "line " + std::to_string(rows + 1) : "line|no numbers";
      EXPECT_THAT(readCsvAs(cut, {getTimeExtent(), 2}),
                  testing::AnyOf(whole, testing::ContainsRegex(refused)))
          << cut.str();
    }
  }
}

TEST(Csv, TakesNoOtherRowForAStep) {
  expectCsvRefusals(
      2, {{"0,1\n0.5,4.5\n", "a header with numbers for names"},
          {"0,1,label\n0.5,4.5,walk\n", "a header with numbers for names"},
          {"date,400,410\n1 May,3,4\n", "line 1, column 1: 'date' is no index"},
          {"a,b\n1,2\na,b\n3,4\n", "line 3, column 'a': 'a' is not a number"},
          {",0,1\n0,5,6\n,0,1\n0,7,8\n1,9,9\n2,9,9\n",
           "line 3, column 1: an empty cell is no"},
          {"day,a,b\nMon,1,2\nTue,1,2\nTotal,2,4\n", "'Total' marks a summary"},
          {"a,b,day\n1,2,Mon\n1,2,Subtotal\n3,4,Tue\n", "line 3, column 'day'"},
          {"day,a,b\nMon,1,2\nAverage:,1,2\n", "'Average:' marks a summary"},
          {"day,a,b\n1 May,1,2\nTotaal,1,2\n", "'Totaal' is no index or time"},
          {"10:00,1,2\n10:01,1,2\n,2,4\n",
           "line 3, column 1: an empty cell is no"},
          {"time,a,b\n0,1,2\n#1,3,4\n2,5,6\n", "'#1' is no index or time"},
          {"a,b\n1,2\n3,4\nEnd of log\n", "line 4 has 1 cell"}});
  expectCsvRefusals(1, {{"0\n0.5\n", "a header with numbers for names"}});
}

TEST(Csv, TakesNoTotalForAStep) {
  const std::string rows = "month,a,b\nJan,5,1.5\nFeb,7,2\n";
  for (const char *label :
       {"Total Jan 2024", "2024 Total", "Sum of", "All", "Overall", ""})
    expectCsvRefusals(2,
                      {{rows + label + ",6,1.75\n", "line 4, column 'month'"}});
  expectCsvRefusals(2, {{rows + "Yhteensä,12,3.5\n", "line 4 is the sum"},
                        {rows + "Max,7,2\n", "'Max' marks a summary"},
                        {"5,1\n7,2\n12,3\n", "line 3 is the sum"}});
  // Such sums come by chance.
  EXPECT_EQ(readCsvAs("1\n2\n3\n", {3}), "[3] 1 2 3");
  EXPECT_EQ(readCsvAs("1\n-1\n1\n1\n", {4}), "[4] 1 -1 1 1");
  EXPECT_EQ(readCsvAs("1,0\n0,1\n1,1\n", {3, 2}), "[3, 2] 1 0 0 1 1 1");
}

TEST(Csv, LetsNoRowNumberStandInForValues) {
  for (const std::string cell : {"CHF 20", "Rs. 20", "20 kg", "1:20.5"})
    for (const std::string header : {"n,v\n1,", "lap,time\n1,"})
      expectCsvRefusals(1, {{header + cell, "'" + cell + "' is not a number"}});
  for (const std::string cell :
       {"CHF 20.5", "CHF 20", "-20 EUR", "Rs. 20", "US$20", "20 kg", "20ms"})
    expectCsvRefusals(1, {{"v,n\n" + cell + ",1\n", "line 2, column 'v'"}});
}

TEST(Csv, LetsNoColumnStandInForAnother) {
  for (const std::string cell :
       {"$20.5",     "45%",   "20.5 kg",  "€ 3",         "CHF 20.5",
        "₩2050",     "'20.5", "1.2e3 Pa", "1.2D+03",     "tensor(0.5)",
        "(5)",       "5-",    "9.8 m/s2", "\"1,234.5\"", "1 234.5",
        "1.234.567", "n/a",   "#N/A",     "ERR",         ""})
    expectCsvRefusals(2, {{"a,cost,b\n9," + cell + ",7\n2," + cell + ",4\n",
                           "line 2, column 'cost'"}});
  EXPECT_EQ(readCsvAs("n,cost,b\n1,$2,3\n", {2}, {"n", "b"}), "[2] 1 3");
  expectCsvRefusals(2,
                    {{"time,a\n1,2\n", "of column 'a', without column 'time'"},
                     {"1,2,3\n", "choose columns with --columns"}});
  expectCsvRefusals(1, {{"day,cost\n2 Jan 2024,$20\n", "line 2 ends in '$20'"},
                        {"cost;day\n20,5 €;2024-01-02\n", "holds no numbers"}});
  // A model of one step may be meant to get the time too.
  EXPECT_THAT(readCsvAs("time,a\n0,5\n1,6\n", {1, 2}),
              HasSubstr("without column 'time'"));
  EXPECT_THAT(readCsvAs("[1,2,3]\n[4,5,6]\n[7,8,9]\n", {1, 3}),
              HasSubstr("'[1' is not a number"));
}

TEST(Csv, RefusesNumbersThatCouldBeOthers) {
  expectCsvRefusals(
      2, {{"1,234\t2\n3\t4\n", "'1,234' could have a decimal mark or"},
          {"1.234;2\n3;4\n", "'1.234' could have a decimal mark or"},
          {"1,234;2\n3;4\n", "'1,234' could have a decimal mark or"},
          {"1,5;2\n3.5;4\n", "another decimal mark"},
          {"a,b\n1,234.5,2\n2,345.5,3\n", "line 1 has 2 cells"},
          {"1e999,2\n3,4\n", "'1e999' is not a number"}});
  expectCsvRefusals(1, {{"0,5\n1,25\n", "sep=;"}});
}

TEST(Csv, SaysWhatItLeftOut) {
  const CsvTable table =
      cantFail(parseCsv("Run\ntime,a\ns,m/s\n0,1\n# 1,2\n\n2,3\n,\n"));
  const Port port{"x", "x", DType::Float32, {getTimeExtent()}, 0};
  EXPECT_EQ(cantFail(readSeries(table, port, {}, false)).summary,
            "2 rows from line 4 on, of column 'a', without column 'time', "
            "skipping lines 1, 3, 5, 8");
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
