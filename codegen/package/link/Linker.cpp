#include "codegen/package/link/Linker.h"

#include "codegen/package/files/TemporaryFolder.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FileSystem.h"

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(wasm)

namespace rnnc {

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
linkInProcess(llvm::StringRef linker, llvm::ArrayRef<std::string> flags,
              llvm::ArrayRef<llvm::MemoryBufferRef> inputs) {
  // lld reads and writes only files.
  TemporaryFolder folder;
  if (llvm::Error error = folder.create())
    return error;
  // lld maps its output into memory, so a full disk would crash it.
  uint64_t bytes = 1 << 17;
  for (const llvm::MemoryBufferRef &input : inputs)
    bytes += 2 * input.getBufferSize();
  // Some file systems do not say, and give no capacity.
  if (const auto space = llvm::sys::fs::disk_space(folder.getPath());
      space && space->capacity && space->available < bytes)
    return llvm::createStringError("the disk of '" + folder.getPath() +
                                   "' has no room for " + llvm::Twine(bytes) +
                                   " bytes; free some, or set TMPDIR");
  const std::string output = folder.getPath("linked");
  std::vector<std::string> words{linker.str(), "--threads=1", "-o", output};
  llvm::append_range(words, flags);
  for (const llvm::MemoryBufferRef &input : inputs) {
    const llvm::StringRef name = input.getBufferIdentifier();
    words.push_back(folder.getPath(name));
    if (llvm::Error error = writeFiles(
            folder.getPath(), OutputFile::of(name.str(), input.getBuffer())))
      return error;
  }
  std::string messages;
  llvm::raw_string_ostream os(messages);
  const lld::Result result = lld::lldMain(
      llvm::map_to_vector(words, [](auto &word) { return word.c_str(); }), os,
      os, {{lld::Gnu, &lld::elf::link}, {lld::Wasm, &lld::wasm::link}});
  if (result.retCode != 0)
    return llvm::createStringError("linking failed: " +
                                   llvm::StringRef(messages).trim());
  return llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(
      output, /*IsText=*/false, /*RequiresNullTerminator=*/false));
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
linkSharedObject(llvm::MemoryBufferRef archive, llvm::StringRef soname,
                 const llvm::Triple &triple,
                 llvm::ArrayRef<llvm::StringRef> libraries) {
  // lld lists as needed only the libraries that it is given, so each gets an
  // empty stand-in. It takes nothing from the archive but the kind of machine.
  std::vector<std::unique_ptr<llvm::MemoryBuffer>> standIns;
  std::vector<llvm::MemoryBufferRef> inputs{archive};
  for (const llvm::StringRef library : libraries) {
    if (llvm::Error error =
            linkInProcess("ld.lld", {"--shared", "--soname=" + library.str()},
                          archive)
                .moveInto(standIns.emplace_back()))
      return error;
    inputs.emplace_back(standIns.back()->getBuffer(), library);
  }
  // Android's pages may have 16 KiB on any processor, and Linux's 64 on Arm.
  const bool isArm = triple.isAArch64() || triple.isARM() || triple.isThumb();
  return linkInProcess(
      "ld.lld",
      {"--shared", "--soname=" + soname.str(), "-Bsymbolic", "--eh-frame-hdr",
       "--hash-style=both", "-znow", "-zcommon-page-size=16384",
       isArm ? "-zmax-page-size=65536" : "-zmax-page-size=16384",
       "--whole-archive"},
      inputs);
}

} // namespace rnnc
