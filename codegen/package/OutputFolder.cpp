#include "codegen/package/OutputFolder.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace fs = llvm::sys::fs;

namespace rnnc {

using llvm::Error;
using llvm::StringRef;

static std::string join(StringRef folder, StringRef name) {
  llvm::SmallString<128> path(folder);
  llvm::sys::path::append(path, name);
  return std::string(path);
}

static Error cannotWrite(StringRef path, Error cause) {
  return llvm::createStringError("cannot write '" + path +
                                 "': " + toString(std::move(cause)));
}

/// Fills a temporary file, which is appended to `staged` even on failure.
static Error stage(StringRef path, const OutputFile &file,
                   std::vector<fs::TempFile> &staged) {
  // The one likely way for a rename to fail, found before anything is renamed.
  if (fs::is_directory(path))
    return llvm::errorCodeToError(make_error_code(std::errc::is_a_directory));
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

Error writeFiles(StringRef folder, llvm::ArrayRef<OutputFile> files) {
  llvm::SmallVector<StringRef> created;
  for (StringRef path = folder; !path.empty() && !fs::exists(path);
       path = llvm::sys::path::parent_path(path))
    created.push_back(path);

  std::vector<fs::TempFile> staged;
  llvm::scope_exit undo([&] {
    for (fs::TempFile &file : staged)
      consumeError(file.discard());
    for (StringRef path : created)
      consumeError(llvm::errorCodeToError(fs::remove(path)));
  });

  if (const std::error_code error = fs::create_directories(folder))
    return cannotWrite(folder, llvm::errorCodeToError(error));
  for (const OutputFile &file : files) {
    const std::string path = join(folder, file.name);
    if (Error error = stage(path, file, staged))
      return cannotWrite(path, std::move(error));
  }
  for (const OutputFile &file : llvm::reverse(files)) {
    const std::string path = join(folder, file.name);
    Error error = staged.back().keep(path);
    staged.pop_back();
    if (error)
      return cannotWrite(path, std::move(error));
  }
  undo.release();
  return Error::success();
}

} // namespace rnnc
