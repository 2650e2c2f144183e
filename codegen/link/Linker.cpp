#include "codegen/link/Linker.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(wasm)

namespace rnnc {

static llvm::Error runLld(llvm::ArrayRef<std::string> words) {
  const auto arguments = llvm::map_to_vector(
      words, [](const std::string &word) { return word.c_str(); });
  std::string messages;
  llvm::raw_string_ostream os(messages);
  const lld::Result result = lld::lldMain(
      arguments, os, os,
      {{lld::Gnu, &lld::elf::link}, {lld::Wasm, &lld::wasm::link}});
  if (result.retCode == 0)
    return llvm::Error::success();
  return llvm::createStringError("linking failed: " +
                                 llvm::StringRef(messages).trim());
}

static llvm::Error saveLinkInput(llvm::StringRef path, llvm::StringRef bytes) {
  std::error_code error;
  llvm::raw_fd_ostream os(path, error);
  if (!error) {
    os << bytes;
    os.close();
    error = os.error();
    os.clear_error();
  }
  return error ? llvm::createFileError(path, error) : llvm::Error::success();
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
linkInProcess(LinkFormat format, llvm::ArrayRef<std::string> flags,
              llvm::ArrayRef<llvm::MemoryBufferRef> inputs) {
  // lld reads and writes only files.
  llvm::SmallString<128> folder;
  if (const std::error_code error =
          llvm::sys::fs::createUniqueDirectory("rnnc-link", folder))
    return llvm::createStringError("cannot make a folder to link in (" +
                                   error.message() +
                                   "); set TMPDIR to a writable one");
  const llvm::scope_exit removeFolder([&] {
    llvm::consumeError(
        llvm::errorCodeToError(llvm::sys::fs::remove_directories(folder)));
  });
  auto getPath = [&](llvm::StringRef name) {
    llvm::SmallString<128> path(folder);
    llvm::sys::path::append(path, name);
    return std::string(path);
  };

  const std::string output = getPath("linked");
  std::vector<std::string> words{format == LinkFormat::Elf ? "ld.lld"
                                                           : "wasm-ld",
                                 "--threads=1", "-o", output};
  llvm::append_range(words, flags);
  for (const llvm::MemoryBufferRef &input : inputs) {
    words.push_back(getPath(input.getBufferIdentifier()));
    if (llvm::Error error = saveLinkInput(words.back(), input.getBuffer()))
      return error;
  }
  if (llvm::Error error = runLld(words))
    return error;
  return llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(
      output, /*IsText=*/false, /*RequiresNullTerminator=*/false));
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
linkSharedObject(llvm::MemoryBufferRef archive, llvm::StringRef soname) {
  // What a thread pool needs of the C library stays undefined, and is found in
  // the process that loads the object.
  return linkInProcess(LinkFormat::Elf,
                       {"--shared", "--soname=" + soname.str(), "-Bsymbolic",
                        "--eh-frame-hdr", "--hash-style=both", "-znow",
                        "--whole-archive"},
                       archive);
}

} // namespace rnnc
