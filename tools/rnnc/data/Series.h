// Makes a tensor of a table whose rows are the steps of a series.

#ifndef RNNC_TOOLS_RNNC_DATA_SERIES_H
#define RNNC_TOOLS_RNNC_DATA_SERIES_H

#include "ir/eval/HostTensor.h"
#include "tools/rnnc/data/Csv.h"

namespace rnnc {

struct Series {
  /// Has float64 or int64 elements. Its shape is the port's, with one more axis
  /// in front if the rows make several calls.
  HostTensor tensor;
  /// Which lines and columns were taken and which not, for the user to check.
  std::string summary;
};

/// Each of `columns` is a name, a number from 1, or a range such as `2-4`. If
/// there are none, all columns are taken but those of words, indices or times.
/// Only with `allowsCalls` may the table have more rows than one call takes.
llvm::Expected<Series> readSeries(const CsvTable &table, const Port &port,
                                  ArrayRef<std::string> columns,
                                  bool allowsCalls);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_SERIES_H
