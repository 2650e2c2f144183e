#include "codegen/link/Linker.h"

#include "codegen/files/TemporaryFolder.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallVectorExtras.h"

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

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
linkInProcess(LinkFormat format, llvm::ArrayRef<std::string> flags,
              llvm::ArrayRef<llvm::MemoryBufferRef> inputs) {
  // lld reads and writes only files.
  TemporaryFolder folder;
  if (llvm::Error error = folder.create())
    return error;
  // lld maps its output into memory, so a full disk would crash it.
  uint64_t bytes = 1 << 17;
  for (const llvm::MemoryBufferRef &input : inputs)
    bytes += 2 * input.getBufferSize();
  if (llvm::Error error = folder.expectRoomFor(bytes))
    return error;
  const std::string output = folder.getPath("linked");
  std::vector<std::string> words{format == LinkFormat::Elf ? "ld.lld"
                                                           : "wasm-ld",
                                 "--threads=1", "-o", output};
  llvm::append_range(words, flags);
  for (const llvm::MemoryBufferRef &input : inputs) {
    const llvm::StringRef name = input.getBufferIdentifier();
    words.push_back(folder.getPath(name));
    if (llvm::Error error = folder.write(name, input.getBuffer()))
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
