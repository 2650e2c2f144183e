#include "tools/rnnc/MemoryFlags.h"

#include "codegen/package/Bounds.h"
#include "codegen/target/Architecture.h"

#include "llvm/Support/Regex.h"

namespace rnnc {

MemoryFlags::MemoryFlags(CommandLine &line)
    : maxFlash(line.flag("max-flash BYTES",
                         "Fail if code and constants take more, as in 64K")),
      maxRam(line.flag("max-ram BYTES",
                       "Fail if state, workspace and stack take more")),
      section(line.flag("weights-section S",
                        "The linker section for the weights, as in .qspi")) {}

std::optional<int64_t> parseBytes(StringRef text) {
  int64_t unit = 1, count = 0;
  if (text.consume_back("KiB") || text.consume_back_insensitive("K"))
    unit = 1 << 10;
  else if (text.consume_back("MiB") || text.consume_back_insensitive("M"))
    unit = 1 << 20;
  const unsigned radix = text.consume_front_insensitive("0x") ? 16 : 10;
  if (text.getAsInteger(radix, count) || count < 0 || count > INT64_MAX / unit)
    return std::nullopt;
  return count * unit;
}

std::string formatBytes(int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (bytes < 1000)
    return llvm::formatv("{0} B", bytes);
  if (bytes < 1000000)
    return llvm::formatv("{0:f1} kB", value / 1e3);
  return llvm::formatv("{0:f1} MB", value / 1e6);
}

static Error readLimit(const cl::opt<std::string> &flag,
                       std::optional<int64_t> &limit) {
  if (flag.getNumOccurrences() && !(limit = parseBytes(flag)))
    return usageError("--" + flag.ArgStr + " cannot be '" + flag + "'",
                      "give bytes, as in 65536, 0x10000, 64K or 1M");
  return Error::success();
}

static Error checkSectionName(StringRef name) {
  if (!llvm::Regex("^[.A-Za-z_][-.A-Za-z0-9_$]*$").match(name))
    return usageError("'" + name + "' cannot be the name of a section");
  // These names say that a section is zeros, code, or the linker's own.
  if (llvm::Regex("^\\.(data|eh_frame|comment|(sym|str|shstr)tab)$|"
                  "^\\.([stl]?bss|tdata|text|rela?|(pre)?init_array|fini_array|"
                  "ARM|gnu|llvm)($|\\.)|^\\.(note|debug)")
          .match(name))
    return usageError("the section '" + name + "' cannot hold the weights",
                      "choose a name of your own; most linker scripts copy "
                      ".data.weights to RAM");
  return Error::success();
}

Error MemoryFlags::apply(CompileOptions &options) {
  if (Error error = readLimit(maxFlash, flashLimit))
    return error;
  if (Error error = readLimit(maxRam, ramLimit))
    return error;
  const Target &target = options.target;
  if (target.gpu && hasLimits())
    return usageError("--max-flash and --max-ram are not for a GPU");
  if (!section.getNumOccurrences())
    return Error::success();
  if (target.gpu || !llvm::Triple(target.triple).isOSBinFormatELF())
    return usageError("--weights-section needs a CPU with ELF objects, which " +
                      target.name + " is not");
  if (options.externalWeights)
    return usageError("--weights-section has nothing to place when the weights "
                      "are external");
  options.weightsSection = section;
  return checkSectionName(section);
}

/// Names the largest few.
static std::string listLargest(std::vector<MemoryShare> shares) {
  constexpr size_t kMostNamed = 5;
  llvm::sort(shares, [](const MemoryShare &a, const MemoryShare &b) {
    return std::tie(b.bytes, a.node) < std::tie(a.bytes, b.node);
  });
  SmallVector<std::string> parts;
  for (const MemoryShare &share : ArrayRef(shares).take_front(kMostNamed))
    if (share.bytes)
      parts.push_back(share.node + " " + formatBytes(share.bytes));
  return "the largest parts are " + llvm::join(parts, ", ");
}

static void addShares(std::vector<MemoryShare> &all, StringRef kind,
                      StringRef link, ArrayRef<MemoryShare> shares) {
  for (const MemoryShare &share : shares)
    all.push_back({share.node.empty()
                       ? "other " + kind.str()
                       : (kind + " " + link + " " + share.node).str(),
                   share.bytes});
}

static Error checkFlash(const CompiledModel &model, WeightType weights,
                        int64_t limit, StringRef path) {
  const int64_t bytes = model.codeBytes + model.constantBytes;
  if (bytes <= limit)
    return Error::success();
  std::vector<MemoryShare> shares{{"code", model.codeBytes}};
  // With external weights, the shares are those of the blob.
  if (!model.blob)
    addShares(shares, "weights", "of", model.constantShares);
  const bool canNarrow =
      weights != WeightType::Int8 && model.constantBytes > model.codeBytes;
  return refusal(path,
                 llvm::formatv("the model takes {0} bytes of flash, and "
                               "--max-flash allows {1}",
                               bytes, limit),
                 listLargest(shares) +
                     (canNarrow ? "; try --weights int8" : ""));
}

static Error checkRam(const CompiledModel &model, int64_t limit,
                      StringRef path) {
  const Interface &interface = model.interface;
  const std::optional<int64_t> bytes = getRamBytes(model);
  if (!bytes) {
    std::string flags;
    for (const Dim &dim : interface.dims)
      if (!dim.isBounded() && model.workspaceBytes.mentions(dim.getSymbol()))
        flags += " " + spellFlag("--dim", dim.name, "..MAX");
    return refusal(
        path, "--max-ram cannot be met, as the workspace has no bound",
        flags.empty() ? "an input's value decides it; fix that with --const"
                      : "add" + flags);
  }
  if (*bytes <= limit)
    return Error::success();
  std::vector<MemoryShare> shares{{"stack", model.stackBytes}};
  for (const State &state : interface.states)
    shares.push_back({"state '" + state.input.cName + "'",
                      state.input.getBytes().getStatic()});
  addShares(shares, "workspace", "for", model.workspaceShares);
  return refusal(
      path,
      llvm::formatv(
          "the model takes {0} bytes of RAM, and --max-ram allows {1}", *bytes,
          limit),
      listLargest(shares));
}

Error MemoryFlags::check(const CompiledModel &model,
                         const CompileOptions &options, StringRef path) const {
  return joinErrors(
      flashLimit ? checkFlash(model, options.weights, *flashLimit, path)
                 : Error::success(),
      ramLimit ? checkRam(model, *ramLimit, path) : Error::success());
}

void printMemory(const CompiledModel &model, raw_ostream &os) {
  auto format = [](std::optional<int64_t> bytes) {
    return bytes ? formatBytes(*bytes) : "unbounded";
  };
  const std::string code = formatBytes(model.codeBytes),
                    constants = formatBytes(model.constantBytes),
                    stack = formatBytes(model.stackBytes),
                    workspace = format(getUpperBound(model.workspaceBytes,
                                                     model.interface.dims));
  if (!isBareMetal(model.target)) {
    os << llvm::formatv(
        "  memory  code {0}, constants {1}, stack {2}, workspace {3}\n", code,
        constants, stack, workspace);
    return;
  }
  os << llvm::formatv("  flash   {0}: code {1}, constants {2}\n"
                      "  RAM     {3}: state {4}, workspace {5}, stack {6}\n",
                      formatBytes(model.codeBytes + model.constantBytes), code,
                      constants, format(getRamBytes(model)),
                      formatBytes(model.interface.getStateOffsets().back()),
                      workspace, stack);
  if (!getRamBytes(model))
    os << "          to allocate statically, fix or bound the free axes with "
          "--dim\n";
}

} // namespace rnnc
