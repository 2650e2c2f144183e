#include "ir/eval/HostMemory.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace rnnc {

/// Smaller blocks are not worth the reading of files.
constexpr uint64_t kLargeBlockBytes = 16 << 20;

/// The rest of the line that starts with `key`, in one of Linux's files.
static std::string readKernelField(const llvm::Twine &path, const char *key) {
  const auto file = llvm::MemoryBuffer::getFileAsStream(path);
  const std::string text = "\n" + (file ? (*file)->getBuffer().str() : "");
  return llvm::StringRef(text)
      .split(std::string("\n") + key)
      .second.split('\n')
      .first.ltrim()
      .str();
}

static uint64_t getFreeBytes() {
  auto read = [](const llvm::Twine &path, const char *key,
                 uint64_t otherwise) -> uint64_t {
    const std::string text = readKernelField(path, key);
    return llvm::isDigit(text[0]) ? std::stoull(text) : otherwise;
  };
  uint64_t bytes = 1024 * (read("/proc/meminfo", "MemAvailable:", 1ULL << 50) +
                           read("/proc/meminfo", "SwapFree:", 0));
  const std::string own = readKernelField("/proc/self/cgroup", "0::");
  for (llvm::StringRef group = own; !group.empty();
       group = llvm::sys::path::parent_path(group)) {
    const std::string files = "/sys/fs/cgroup" + group.str() + "/memory.";
    const uint64_t limit = read(files + "max", "", UINT64_MAX);
    // Cached files also count against the limit, but they give way.
    const uint64_t used = read(files + "stat", "anon ", 0);
    bytes = std::min(bytes, limit - std::min(limit, used));
  }
  return bytes;
}

void expectRoomFor(uint64_t bytes) {
  if (bytes < kLargeBlockBytes)
    return;
  if (const uint64_t room = getFreeBytes(); bytes > room)
    llvm::report_bad_alloc_error(
        llvm::formatv("an array needs {0} bytes, but only {1} are free", bytes,
                      room)
            .str()
            .c_str());
}

} // namespace rnnc
