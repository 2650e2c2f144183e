#include "codegen/files/TemporaryFolder.h"

#include "llvm/Support/FileSystem.h"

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
