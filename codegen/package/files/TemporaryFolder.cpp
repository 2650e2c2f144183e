#include "codegen/package/files/TemporaryFolder.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace rnnc {

TemporaryFolder::~TemporaryFolder() {
  if (!path.empty())
    (void)llvm::sys::fs::remove_directories(path);
}

llvm::Error TemporaryFolder::create() {
  llvm::SmallString<128> created;
  if (const std::error_code error =
          llvm::sys::fs::createUniqueDirectory("rnnc", created))
    return llvm::createStringError("cannot make a temporary folder (" +
                                   error.message() +
                                   "); set TMPDIR to a writable one");
  path = created;
  return llvm::Error::success();
}

llvm::Error TemporaryFolder::expectRoomFor(uint64_t bytes) const {
  // Some file systems do not say, and give no capacity.
  const auto space = llvm::sys::fs::disk_space(path);
  if (!space || !space->capacity || space->available >= bytes)
    return llvm::Error::success();
  return llvm::createStringError("the disk of '" +
                                 llvm::sys::path::parent_path(path) +
                                 "' has no room for " + llvm::Twine(bytes) +
                                 " bytes; free some, or set TMPDIR");
}

std::string TemporaryFolder::getPath(const llvm::Twine &file) const {
  return (path + "/" + file).str();
}

llvm::Error TemporaryFolder::write(llvm::StringRef file,
                                   llvm::StringRef contents) const {
  std::error_code error;
  llvm::raw_fd_ostream os(getPath(file), error);
  if (!error) {
    os << contents;
    os.close();
    error = os.error();
    os.clear_error();
  }
  return error ? llvm::createFileError(getPath(file), error)
               : llvm::Error::success();
}

} // namespace rnnc
