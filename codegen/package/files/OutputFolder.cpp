#include "codegen/package/files/OutputFolder.h"

#include "codegen/package/files/Interrupts.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ToolOutputFile.h"

#include <fcntl.h>
#include <filesystem>
#include <list>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

namespace fs = llvm::sys::fs;

namespace rnnc {

using llvm::Error;
using llvm::StringRef;

OutputFile OutputFile::of(std::string name, StringRef bytes) {
  return {std::move(name), [bytes](llvm::raw_ostream &os) {
            os << bytes;
            return Error::success();
          }};
}

/// The real path of the file that writing to `path` replaces or makes. A rename
/// would replace anything at all, so this is where the rest is refused.
static llvm::Expected<std::string>
findDestination(StringRef path, llvm::ArrayRef<std::string> inputs) {
  fs::file_status status;
  std::error_code error = fs::status(path, status);
  if (error && error != std::errc::no_such_file_or_directory)
    return llvm::errorCodeToError(error);
  if (!error && !fs::is_regular_file(status))
    return llvm::createStringError("it is not a regular file");
  for (const std::string &input : inputs)
    if (fs::equivalent(path, input))
      return llvm::createStringError(
          "it is an input of this command; choose another name or folder");

  // A link may name a file that is yet to be made, and LLVM cannot read links.
  std::filesystem::path end(path.str());
  for (error = {}; !error && fs::is_symlink_file(end.string());)
    end = end.parent_path() / std::filesystem::read_symlink(end, error);
  if (!error)
    end = std::filesystem::weakly_canonical(end, error);
  if (error)
    return llvm::errorCodeToError(error);
  return end.string();
}

namespace {
/// A file on its way to replacing another. Both names beside the destination,
/// the new file's and a second one for the old file, are removed in the end.
struct StagedFile {
  StagedFile(StringRef destination, StringRef suffix)
      : destination(destination), fresh((destination + suffix + ".tmp").str()),
        backup((destination + suffix + ".old").str()) {}

  std::string destination, fresh, backup;
  llvm::CleanupInstaller removeFresh{fresh}, removeBackup{backup};
};
} // namespace

static Error stage(StringRef path, const OutputFile &file,
                   llvm::ArrayRef<std::string> inputs,
                   std::list<StagedFile> &staged) {
  std::string destination;
  if (Error error = findDestination(path, inputs).moveInto(destination))
    return error;
  for (const StagedFile &other : staged)
    if (other.destination == destination)
      return llvm::createStringError("another output goes to the same file");
  // `fs::TempFile` would also replace each % in the folder's name.
  llvm::SmallString<16> suffix;
  fs::createUniquePath(".%%%%%%%%", suffix, /*MakeAbsolute=*/false);
  staged.emplace_front(destination, suffix);

  std::error_code code;
  llvm::raw_fd_ostream os(staged.front().fresh, code, fs::CD_CreateNew);
  if (code)
    return llvm::errorCodeToError(code);
  Error error = file.write(os);
  // A file server may report a full disk only now.
  os.close();
  error = joinErrors(std::move(error), llvm::errorCodeToError(os.error()));
  os.clear_error();
  return joinErrors(std::move(error), InterruptGuard::check());
}

static Error cannotWrite(StringRef path, Error cause) {
  return llvm::createStringError("cannot write '" + path +
                                 "': " + toString(std::move(cause)));
}

/// Puts every new file in place, or if one cannot be, the old ones back.
static Error commit(StringRef folder, const std::list<StagedFile> &files) {
  // Commands take turns in a folder. Some file systems have no locks, and
  // whoever started rnnc may hold this one, so the wait ends after 5 seconds.
  const int lock = open(folder.str().c_str(), O_RDONLY | O_CLOEXEC);
  const llvm::scope_exit unlock([&] { close(lock); });
  for (int tries = 2500;
       tries && flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; --tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  if (Error error = InterruptGuard::check())
    return error;
  for (auto file = files.begin(); file != files.end(); ++file) {
    std::ignore = fs::create_hard_link(file->destination, file->backup);
    if (const std::error_code error =
            fs::rename(file->fresh, file->destination)) {
      for (const StagedFile &done : llvm::make_range(files.begin(), file))
        if (fs::rename(done.backup, done.destination))
          std::ignore = fs::remove(done.destination);
      return cannotWrite(file->destination, llvm::errorCodeToError(error));
    }
  }
  return Error::success();
}

Error writeFiles(StringRef folder, llvm::ArrayRef<OutputFile> files,
                 llvm::ArrayRef<std::string> inputs) {
  using llvm::sys::path::parent_path;
  const InterruptGuard guard;
  // The folders that are new, the innermost first.
  std::list<std::string> created;
  const llvm::scope_exit cleanUp([&] {
    for (const std::string &path : created)
      rmdir(path.c_str());
  });
  // This is in reverse: build tools watch the first file, so it appears last.
  std::list<StagedFile> staged;
  for (const OutputFile &file : files) {
    const std::string path = std::filesystem::path(folder.str()) / file.name;
    const auto outer = created.begin();
    for (StringRef at = parent_path(path); !at.empty() && !fs::exists(at);
         at = parent_path(at))
      created.emplace(outer, at);
    const std::error_code code = fs::create_directories(
        parent_path(path), /*IgnoreExisting=*/true, fs::all_all);
    if (Error error = code ? llvm::errorCodeToError(code)
                           : stage(path, file, inputs, staged))
      return cannotWrite(path, std::move(error));
  }
  Error error = commit(folder, staged);
  if (!error)
    created.clear();
  return error;
}

} // namespace rnnc
