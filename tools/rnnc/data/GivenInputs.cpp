#include "tools/rnnc/data/GivenInputs.h"

#include "tools/rnnc/data/TensorFile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

namespace fs = llvm::sys::fs;

namespace rnnc {

Expected<NumberedPaths> listNumbered(StringRef folder, StringRef prefix) {
  constexpr StringLiteral kExtensions[] = {"",     ".pb",  ".npy", ".npz",
                                           ".csv", ".tsv", ".txt", ".wav"};
  NumberedPaths paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    StringRef stem = llvm::sys::path::stem(entry->path());
    const StringRef extension = llvm::sys::path::extension(entry->path());
    if (size_t number = 0; stem.consume_front(prefix) &&
                           !stem.getAsInteger(10, number) &&
                           llvm::is_contained(kExtensions, extension.lower()))
      paths.emplace(number, entry->path());
  }
  if (error)
    return refusal(folder, "cannot read the folder: " + error.message());
  return paths;
}

Expected<NumberedPaths> listDataSets(StringRef path) {
  NumberedPaths places;
  if (!fs::is_regular_file(path))
    if (Error error = listNumbered(path, "test_data_set_").moveInto(places))
      return error;
  if (places.empty())
    places.emplace(0, path);
  return places;
}

std::pair<StringRef, StringRef> splitArrayName(StringRef path) {
  const size_t at = path.rfind_insensitive(".npz:");
  if (at == StringRef::npos || fs::exists(path))
    return {path, ""};
  return {path.take_front(at + 4), path.substr(at + 5)};
}

bool namesTensors(ArrayRef<std::string> flags) {
  const StringRef first = flags[0];
  return flags.size() > 1 || !splitArrayName(first).second.empty() ||
         (first.contains('=') && !fs::exists(first));
}

/// A pipe can be read only once, and a table is slow to read and has no names.
/// A bad file is reported when it is read.
static void addTensorNames(StringRef path, std::vector<std::string> &names) {
  if (!fs::is_regular_file(path) ||
      llvm::Regex("\\.(npy|csv|tsv|txt|wav)$").match(path.lower()))
    return;
  if (const auto file = llvm::expectedToOptional(TensorFile::open(path)))
    llvm::append_range(names, file->getNames());
}

std::vector<std::string> findGivenInputs(ArrayRef<std::string> flags) {
  std::vector<std::string> names;
  for (const std::string &flag : flags) {
    addTensorNames(flag, names);
    if (const StringRef array = splitArrayName(flag).second;
        !array.empty() && !StringRef(flag).contains('='))
      names.push_back(array.str());
    for (size_t at = flag.find('='); at != std::string::npos;
         at = flag.find('=', at + 1))
      names.push_back(flag.substr(0, at));
  }
  return names;
}

Expected<std::vector<std::string>>
findRecordedInputs(const ModelDescription &model, ArrayRef<std::string> flags,
                   ImportOptions &options) {
  const bool isByName = namesTensors(flags);
  if (isByName)
    llvm::append_range(options.givenInputs, findGivenInputs(flags));
  Expected<NumberedPaths> places =
      isByName ? NumberedPaths() : listDataSets(flags[0]);
  if (!places)
    return places.takeError();
  auto isInput = [&](const ModelDescription::Tensor &input) {
    return !input.isOptional || options.namesInput(input.name);
  };
  const auto &inputs = model.inputs;

  size_t mostFiles = 0;
  if (!llvm::all_of(inputs, isInput)) {
    for (const std::string &place : llvm::make_second_range(*places)) {
      addTensorNames(place, options.givenInputs);
      const NumberedPaths files =
          llvm::expectedToOptional(listNumbered(place, "input_"))
              .value_or(NumberedPaths());
      for (const std::string &file : llvm::make_second_range(files))
        addTensorNames(file, options.givenInputs);
      mostFiles = std::max(mostFiles, files.size());
    }
  }

  // Files beyond those are for the first optional inputs.
  size_t count = llvm::count_if(inputs, isInput);
  std::vector<std::string> order;
  for (const ModelDescription::Tensor &input : inputs) {
    if (!isInput(input) && count < mostFiles) {
      options.givenInputs.push_back(input.name);
      ++count;
    }
    if (isInput(input))
      order.push_back(input.name);
  }
  return order;
}

} // namespace rnnc
