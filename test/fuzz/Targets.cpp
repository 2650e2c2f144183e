#include "test/fuzz/Targets.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace rnnc {

void expectPromise(bool holds, const llvm::Twine &promise) {
  if (!holds)
    llvm::report_fatal_error("broken promise: " + promise);
}

namespace {
struct ScratchFolder {
  ScratchFolder() {
    expectPromise(!llvm::sys::fs::createUniqueDirectory("rnnc-fuzz", path),
                  "there is a folder for temporary files");
  }
  ~ScratchFolder() { llvm::sys::fs::remove_directories(path); }

  llvm::SmallString<128> path;
};
} // namespace

std::string getScratchPath(const llvm::Twine &name) {
  static const ScratchFolder kFolder;
  return (kFolder.path + "/" + name).str();
}

std::string writeScratchFile(const llvm::Twine &name, llvm::StringRef bytes) {
  std::string path = getScratchPath(name);
  std::error_code error =
      llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path));
  // Some file systems flush a file that is truncated and written again.
  if (!error)
    error = llvm::sys::fs::remove(path);
  if (!error)
    llvm::raw_fd_ostream(path, error) << bytes;
  expectPromise(!error, "a temporary file can be written");
  return path;
}

} // namespace rnnc
