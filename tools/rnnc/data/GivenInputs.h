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

/// Splits `FILE.npz:ARRAY`. Any other path has no array.
std::pair<StringRef, StringRef> splitArrayName(StringRef path);
/// Whether the values of `--data` each give one tensor, as those of `--input`
/// do. Otherwise there is one value, the path of whole data sets.
bool namesTensors(ArrayRef<std::string> flags);

/// Every name that the values of `--input` may mean for an input.
std::vector<std::string> findGivenInputs(ArrayRef<std::string> flags);

/// Adds the inputs that the values of `--data` give to `options`. Returns the
/// inputs that the numbers of their files count.
Expected<std::vector<std::string>>
findRecordedInputs(const ModelDescription &model, ArrayRef<std::string> flags,
                   ImportOptions &options);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_GIVENINPUTS_H
