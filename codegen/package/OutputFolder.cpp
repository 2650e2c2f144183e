#include "codegen/package/OutputFolder.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <filesystem>

namespace fs = llvm::sys::fs;

namespace rnnc {

using llvm::Error;
using llvm::StringRef;

static std::string join(StringRef folder, StringRef name) {
  llvm::SmallString<128> path(llvm::sys::path::is_absolute(name) ? "" : folder);
  llvm::sys::path::append(path, name);
  return std::string(path);
}

static Error cannotWrite(StringRef path, Error cause) {
  return llvm::createStringError("cannot write '" + path +
                                 "': " + toString(std::move(cause)));
}

/// Appends the folders that it makes to `created`, the outermost first.
static Error createFolders(StringRef folder,
                           std::vector<std::string> &created) {
  if (folder.empty() || fs::exists(folder))
    return Error::success();
  if (Error error =
          createFolders(llvm::sys::path::parent_path(folder), created))
    return error;
  const std::error_code error =
      fs::create_directory(folder, /*IgnoreExisting=*/false);
  if (!error)
    created.push_back(folder.str());
  else if (!fs::is_directory(folder))
    return cannotWrite(folder, llvm::errorCodeToError(error));
  return Error::success();
}

/// The real path of the file that writing to `path` replaces or makes. A rename
/// would replace anything at all, so this is where the rest is refused.
static llvm::Expected<std::string>
findDestination(StringRef path, llvm::ArrayRef<std::string> inputs) {
  fs::file_status status;
  std::error_code error = fs::status(path, status);
  if (error && error != std::errc::no_such_file_or_directory)
    return llvm::errorCodeToError(error);
  if (fs::is_directory(status))
    return llvm::errorCodeToError(make_error_code(std::errc::is_a_directory));
  if (!error && !fs::is_regular_file(status))
    return llvm::createStringError("it is not a regular file");
  for (const std::string &input : inputs)
    if (fs::equivalent(path, input))
      return llvm::createStringError("it is an input of this command");

  // A link may name a file that is yet to be made, and LLVM cannot read links.
  std::filesystem::path end(path.str());
  while (fs::is_symlink_file(end.string())) {
    end = end.parent_path() / std::filesystem::read_symlink(end, error);
    if (error)
      return llvm::errorCodeToError(error);
  }
  end = std::filesystem::weakly_canonical(end, error);
  if (error)
    return llvm::errorCodeToError(error);
  return end.string();
}

/// Fills a temporary file, which is appended to `staged` even on failure.
static Error stage(StringRef path, const OutputFile &file,
                   std::vector<fs::TempFile> &staged) {
  llvm::Expected<fs::TempFile> temporary =
      fs::TempFile::create(path + ".%%%%%%.tmp");
  if (!temporary)
    return temporary.takeError();
  staged.push_back(std::move(*temporary));

  llvm::raw_fd_ostream os(staged.back().FD, /*shouldClose=*/false);
  Error error = file.write(os);
  os.flush();
  error = joinErrors(std::move(error), llvm::errorCodeToError(os.error()));
  os.clear_error();
  return error;
}

Error writeFiles(StringRef folder, llvm::ArrayRef<OutputFile> files,
                 llvm::ArrayRef<std::string> inputs) {
  std::vector<std::string> created, destinations;
  std::vector<fs::TempFile> staged;
  llvm::scope_exit undo([&] {
    for (fs::TempFile &file : staged)
      consumeError(file.discard());
    for (StringRef path : llvm::reverse(created))
      consumeError(llvm::errorCodeToError(fs::remove(path)));
  });

  if (Error error = createFolders(folder, created))
    return error;
  for (const OutputFile &file : files) {
    const std::string path = join(folder, file.name);
    if (Error error =
            createFolders(llvm::sys::path::parent_path(path), created))
      return error;
    llvm::Expected<std::string> destination = findDestination(path, inputs);
    if (!destination)
      return cannotWrite(path, destination.takeError());
    if (llvm::is_contained(destinations, *destination))
      return cannotWrite(path, llvm::createStringError(
                                   "another output goes to the same file"));
    destinations.push_back(*destination);
    if (Error error = stage(*destination, file, staged))
      return cannotWrite(path, std::move(error));
  }
  for (StringRef path : llvm::reverse(destinations)) {
    Error error = staged.back().keep(path);
    staged.pop_back();
    if (error)
      return cannotWrite(path, std::move(error));
  }
  undo.release();
  return Error::success();
}

} // namespace rnnc
