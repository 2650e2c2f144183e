#include "codegen/package/files/OutputFolder.h"

#include "codegen/package/files/Interrupts.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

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

namespace {
/// A file on its way to replacing another.
struct StagedFile {
  std::string destination;
  /// Names beside the destination: that of the new file, and a second one for
  /// the old file.
  llvm::SmallString<0> fresh, backup;
};
} // namespace

static void removeIfThere(StringRef path) {
  if (!path.empty())
    consumeError(llvm::errorCodeToError(fs::remove(path)));
}

static Error stage(const OutputFile &file, StagedFile &staged) {
  // LLVM would also replace each % in the folder's name.
  int descriptor = -1;
  std::error_code code = make_error_code(std::errc::file_exists);
  while (code == std::errc::file_exists) {
    llvm::SmallString<16> suffix;
    fs::createUniquePath(".%%%%%%", suffix, /*MakeAbsolute=*/false);
    const std::string stem = staged.destination + suffix.c_str();
    code = fs::openFileForWrite(stem + ".tmp", descriptor, fs::CD_CreateNew);
    if (!code)
      std::tie(staged.fresh, staged.backup) =
          std::pair(stem + ".tmp", stem + ".old");
  }
  if (code)
    return llvm::errorCodeToError(code);
  // This is for a crash, which runs no destructors.
  llvm::sys::RemoveFileOnSignal(staged.fresh);

  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  Error error = file.write(os);
  // A file server may report a full disk only now.
  os.close();
  error = joinErrors(std::move(error), llvm::errorCodeToError(os.error()));
  os.clear_error();
  return error;
}

/// Takes turns with other commands that replace files in the folder, and gives
/// a descriptor to close. Some file systems have no locks, and whoever started
/// rnnc may hold this one, so the work goes on without it in the end.
static int lockFolder(StringRef folder) {
  using namespace std::chrono_literals;
  const int descriptor = open(folder.str().c_str(), O_RDONLY | O_CLOEXEC);
  for (auto waited = 0ms; waited < 5s; waited += 2ms) {
    if (!flock(descriptor, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK)
      break;
    std::this_thread::sleep_for(2ms);
  }
  return descriptor;
}

/// Puts every new file in place, or if one cannot be, the old ones back.
static Error commit(StringRef folder, llvm::ArrayRef<StagedFile> files) {
  const llvm::scope_exit unlock([lock = lockFolder(folder)] { close(lock); });
  if (Error error = InterruptGuard::check())
    return error;
  // The first file is the one that build tools watch, so it comes last.
  for (size_t left = files.size(); left--;) {
    const StagedFile &file = files[left];
    consumeError(llvm::errorCodeToError(
        fs::create_hard_link(file.destination, file.backup)));
    const std::error_code error = fs::rename(file.fresh, file.destination);
    if (!error)
      continue;
    for (const StagedFile &done : files.drop_front(left + 1))
      if (fs::rename(done.backup, done.destination))
        removeIfThere(done.destination);
    return cannotWrite(file.destination, llvm::errorCodeToError(error));
  }
  return Error::success();
}

Error writeFiles(StringRef folder, llvm::ArrayRef<OutputFile> files,
                 llvm::ArrayRef<std::string> inputs) {
  const InterruptGuard guard;
  std::vector<std::string> created;
  std::vector<StagedFile> staged;
  const llvm::scope_exit cleanUp([&] {
    for (const StagedFile &file : staged) {
      removeIfThere(file.fresh);
      removeIfThere(file.backup);
      llvm::sys::DontRemoveFileOnSignal(file.fresh);
    }
    llvm::for_each(llvm::reverse(created), removeIfThere);
  });

  if (Error error = createFolders(folder, created))
    return error;
  llvm::StringSet<> destinations;
  for (const OutputFile &file : files) {
    if (Error error = InterruptGuard::check())
      return error;
    const std::string path = join(folder, file.name);
    if (Error error =
            createFolders(llvm::sys::path::parent_path(path), created))
      return error;
    llvm::Expected<std::string> destination = findDestination(path, inputs);
    if (!destination)
      return cannotWrite(path, destination.takeError());
    if (!destinations.insert(*destination).second)
      return cannotWrite(path, llvm::createStringError(
                                   "another output goes to the same file"));
    staged.push_back({*destination, {}, {}});
    if (Error error = stage(file, staged.back()))
      return cannotWrite(path, std::move(error));
  }
  if (Error error = commit(folder, staged))
    return error;
  created.clear();
  return Error::success();
}

} // namespace rnnc
