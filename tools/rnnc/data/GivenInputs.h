// Finds which inputs a command has data for, before the model is imported. An
// input that has an initializer stays an input only if it is among them.

#ifndef RNNC_TOOLS_RNNC_DATA_GIVENINPUTS_H
#define RNNC_TOOLS_RNNC_DATA_GIVENINPUTS_H

#include "frontend/Import.h"
#include "tools/rnnc/Errors.h"

#include <map>

namespace rnnc {

using NumberedPaths = std::multimap<size_t, std::string>;

/// The entries of a folder whose stem is `prefix` and a number, by that number.
Expected<NumberedPaths> listNumbered(StringRef folder, StringRef prefix);
/// `path/test_data_set_N`, or else `path` itself.
Expected<NumberedPaths> listDataSets(StringRef path);

/// Every name that the values of `--input` may mean for an input.
std::vector<std::string> findGivenInputs(ArrayRef<std::string> flags);

/// Adds the inputs that the data sets at `path` hold to `options`. Returns the
/// inputs that the numbers of their files count.
Expected<std::vector<std::string>>
findRecordedInputs(const ModelDescription &model, StringRef path,
                   ImportOptions &options);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_GIVENINPUTS_H
