#include "ir/eval/HostMemory.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace rnnc {

/// Smaller blocks are not worth the reading of files.
constexpr uint64_t kLargeBlockBytes = 16 << 20;

static std::string readKernelFile(const llvm::Twine &path) {
  auto file = llvm::MemoryBuffer::getFileAsStream(path);
  return file ? (*file)->getBuffer().str() : "";
}

/// The rest of the first line that starts with `key`.
static llvm::StringRef findKernelField(llvm::StringRef text,
                                       llvm::StringRef key) {
  for (llvm::StringRef line : llvm::split(text, '\n'))
    if (line.consume_front(key))
      return line.ltrim();
  return "";
}

static uint64_t parseKernelNumber(llvm::StringRef text, uint64_t otherwise) {
  uint64_t number = 0;
  return text.consumeInteger(10, number) ? otherwise : number;
}

static uint64_t getFreeBytes() {
  const std::string machine = readKernelFile("/proc/meminfo");
  constexpr uint64_t kUnknown = uint64_t(1) << 50;
  uint64_t bytes =
      (parseKernelNumber(findKernelField(machine, "MemAvailable:"), kUnknown) +
       parseKernelNumber(findKernelField(machine, "SwapFree:"), 0)) *
      1024;

  const std::string groups = readKernelFile("/proc/self/cgroup");
  for (llvm::StringRef group = findKernelField(groups, "0::"); !group.empty();
       group = llvm::sys::path::parent_path(group)) {
    const std::string folder = "/sys/fs/cgroup" + group.str();
    const uint64_t limit =
        parseKernelNumber(readKernelFile(folder + "/memory.max"), UINT64_MAX);
    // Cached files also count against the limit, but they give way.
    const uint64_t used = parseKernelNumber(
        findKernelField(readKernelFile(folder + "/memory.stat"), "anon "), 0);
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
