#include "frontend/onnx/reader/ExternalData.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace rnnc {

using llvm::createStringError;
using llvm::SmallString;
using llvm::StringRef;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

/// The two folders of a model, without links. They are usually one.
static llvm::ErrorOr<std::array<std::string, 2>>
findModelFolders(StringRef model) {
  SmallString<128> absolute(model), folder, target;
  std::error_code error;
  if ((error = fs::make_absolute(absolute)) ||
      (error = fs::real_path(path::parent_path(absolute), folder)) ||
      (error = fs::real_path(absolute, target)))
    return error;
  return std::array{std::string(folder), path::parent_path(target).str()};
}

static bool liesUnder(StringRef file, llvm::ArrayRef<std::string> folders) {
  for (; !file.empty(); file = path::parent_path(file))
    if (llvm::is_contained(folders, file))
      return true;
  return false;
}

llvm::Expected<std::string> findExternalData(StringRef location,
                                             StringRef model) {
  if (model.empty())
    return createStringError("but the model was not read from a file");
  // The system would read the name only up to a zero.
  if (location.empty() || location.contains('\0'))
    return createStringError("which is not the name of a file");
  SmallString<128> relative(location);
  path::remove_dots(relative, /*remove_dot_dot=*/true);
  if (path::has_root_path(relative) || *path::begin(relative) == "..")
    return createStringError("which is outside the model's folder");
  const auto folders = findModelFolders(model);
  if (!folders)
    return createStringError("which cannot be found: " +
                             folders.getError().message());

  for (const std::string &folder : *folders) {
    SmallString<128> file(folder), real;
    path::append(file, relative);
    const std::error_code error = fs::real_path(file, real);
    if (error == std::errc::no_such_file_or_directory)
      continue;
    if (error)
      return createStringError("which cannot be read: " + error.message());
    if (!liesUnder(real, *folders))
      return createStringError("which leads outside the model's folder; copy "
                               "the file in place of the link");
    if (!fs::is_regular_file(real))
      return createStringError("which is not a regular file");
    return std::string(file);
  }
  return createStringError("which is missing; copy it beside the model");
}

} // namespace rnnc
