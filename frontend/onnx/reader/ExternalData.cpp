// Finds the files in which a model keeps its tensors.

#include "frontend/onnx/reader/Graph.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace rnnc {

using llvm::createStringError;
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

static bool liesUnder(StringRef file, ArrayRef<std::string> folders) {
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

std::set<std::string> listModelFiles(const SourceModel &model) {
  std::set<std::string> files;
  if (SmallString<128> full(model.path);
      !full.empty() && !fs::make_absolute(full))
    files.insert(std::string(full));
  auto add = [&](const onnx::TensorProto &tensor) {
    for (const onnx::StringStringEntryProto &entry : tensor.external_data())
      if (entry.key() == "location")
        if (auto file = llvm::expectedToOptional(
                findExternalData(entry.value(), model.path)))
          files.insert(*file);
  };
  auto addSparse = [&](const onnx::SparseTensorProto &tensor) {
    add(tensor.values());
    add(tensor.indices());
  };
  const ModelParts parts(*model.proto);
  for (const onnx::GraphProto *graph : parts.graphs) {
    llvm::for_each(graph->initializer(), add);
    llvm::for_each(graph->sparse_initializer(), addSparse);
  }
  for (const onnx::AttributeProto *attribute : parts.attributes) {
    add(attribute->t());
    addSparse(attribute->sparse_tensor());
  }
  return files;
}

} // namespace rnnc
