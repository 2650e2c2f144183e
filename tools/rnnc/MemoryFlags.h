// What `rnnc compile` says about memory, and the flags that limit and place it.

#ifndef RNNC_TOOLS_RNNC_MEMORYFLAGS_H
#define RNNC_TOOLS_RNNC_MEMORYFLAGS_H

#include "codegen/Compile.h"
#include "tools/rnnc/CommandLine.h"

namespace rnnc {

/// Constructing this adds the flags to a command.
class MemoryFlags {
public:
  explicit MemoryFlags(CommandLine &line);

  /// Reads the flags, once the line is parsed.
  Error apply(CompileOptions &options);
  bool hasLimits() const { return flashLimit || ramLimit; }
  /// Refuses a model that is over a limit, and says where the bytes go.
  Error check(const CompiledModel &model, const CompileOptions &options,
              StringRef path) const;

private:
  cl::opt<std::string> maxFlash, maxRam, section;
  std::optional<int64_t> flashLimit, ramLimit;
};

/// Reads `65536`, `0x10000`, `64K` or `1M`, as a linker script would.
std::optional<int64_t> parseBytes(StringRef text);

/// As in `976 B` or `13.3 kB`.
std::string formatBytes(int64_t bytes);

/// Prints the lines of the summary that are about memory.
void printMemory(const CompiledModel &model, raw_ostream &os);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_MEMORYFLAGS_H
