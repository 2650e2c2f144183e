// rnnc compile

#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Package.h"
#include "tools/rnnc/AxisNames.h"
#include "tools/rnnc/Depfile.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/MemoryFlags.h"
#include "tools/rnnc/ModelName.h"
#include "tools/rnnc/Survey.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Triple.h"

namespace rnnc {

constexpr StringLiteral kCompileHelp = R"(
Usage: rnnc compile MODEL [-o DIR] [FLAG...]

Writes NAME.h, libNAME.a, rnnc_runtime.h and the manifest NAME.json. The library
needs nothing else, and the header shows how to call it.

Examples:
  rnnc compile tagger.onnx -o out
  rnnc compile tagger.onnx -o out --dim batch=1 --dim time=..200
      Fixed and bounded axes give size macros, for buffers that are static.
  rnnc compile vad.onnx -o out --state h0=hn --state c0=cn --target x86-64-v3
      The state stays in a vad_state between calls of vad_step.
)";

constexpr std::pair<StringLiteral, Level> kLevels[] = {
    {"layers", Level::Layers}, {"scans", Level::Scans},
    {"stages", Level::Stages}, {"plan", Level::Plan},
    {"vector", Level::Vector}, {"llvm", Level::LLVM},
    {"asm", Level::Assembly}};

static Expected<Level> parseLevel(StringRef text) {
  if (StringRef rewrite = text; rewrite.consume_front("plan:")) {
    if (llvm::is_contained(getPlanRewrites(), rewrite))
      return Level::Plan;
    return usageError("a plan has no rewrite '" + rewrite + "'",
                      "choose one of " + llvm::join(getPlanRewrites(), ", "));
  }
  for (auto [name, level] : kLevels)
    if (name == text)
      return level;
  return usageError("--emit cannot print '" + text + "'",
                    "choose one of " +
                        llvm::join(llvm::make_first_range(kLevels), ", "));
}

static std::string getPathIn(StringRef folder, const Twine &file) {
  SmallString<128> path(folder);
  llvm::sys::path::append(path, file);
  llvm::sys::path::remove_dots(path);
  return std::string(path);
}

static void printSummary(const CompiledModel &model, StringRef folder,
                         bool isShared, raw_ostream &os) {
  const Interface &interface = model.interface;
  const std::string header = getPathIn(folder, model.name + ".h");
  os << llvm::formatv("Wrote {0} and lib{1}.a for {2}\n", toPrintable(header),
                      model.name, describeTarget(model.target));

  auto printPort = [&](StringRef kind, const Port &port) {
    os << llvm::formatv("  {0,-7} {1}: {2} {3}\n", kind, port.cName,
                        getName(port.dtype),
                        toPrintable(formatNamedShape(port.shape, interface)));
  };
  for (const Port &port : interface.inputs)
    printPort("input", port);
  for (const Port &port : interface.outputs)
    printPort("output", port);
  int64_t foundBytes = 0;
  for (const State &state : interface.states)
    if (state.input.name.empty() && !interface.hasVariables)
      foundBytes += state.input.getBytes().getStatic();
    else
      printPort("state", state.input);
  if (foundBytes)
    os << "  state   " << formatBytes(foundBytes) << " that rnnc found\n";

  printMemory(model, os);
  for (const std::string &scan : model.gpuScans)
    os << "  scan    " << scan << '\n';
  if (model.blob)
    os << llvm::formatv("  weights {0}.weights: {1}, for {0}_load_weights\n",
                        model.name, formatBytes(model.blob->bytes.size()));
  if (isShared)
    os << llvm::formatv("  shared  lib{0}.so\n", model.name);
  if (llvm::Triple(model.target.triple).isWasm())
    os << llvm::formatv("  import  {0}.mjs, which loads {0}.wasm\n",
                        model.name);
  if (interface.states.empty())
    os << llvm::formatv("  call    {0}_run\n", model.name);
  else
    os << llvm::formatv(
        "  call    {0}_reset, then {0}_step{1}{2}\n", model.name,
        model.batchWorkspaceBytes ? " or " + model.name + "_step_batch" : "",
        interface.flushes()
            ? ", and " + model.name + "_flush in its place for the last chunk"
            : "");
  if (interface.lag)
    os << "  latency " << describeLatency(interface) << '\n';
  if (model.hasPool)
    os << llvm::formatv("  threads {0}{1}\n", model.threads,
                        model.threads > 1 ? "" : ": more would not be faster");
}

/// Points out what would mislead the build that uses the folder.
static void warnOfFolder(StringRef folder, const std::string &name,
                         ArrayRef<OutputFile> written) {
  if (isStandardHeaderName(name))
    warn(getPathIn(folder, name + ".h"), "on the include path, this hides <" +
                                             name +
                                             ".h>; choose another --name");
  // Such a file may be the user's own work, so it is not removed.
  auto warnIfLeft = [&](const std::string &file, const Twine &advice) {
    if (llvm::sys::fs::exists(getPathIn(folder, file)) &&
        llvm::none_of(written, [&](auto &ours) { return ours.name == file; }))
      warn(getPathIn(folder, file),
           "this file still holds the old model" + advice);
  };
  warnIfLeft("lib" + name + ".so",
             ", and -l" + name + " prefers it; delete it, or add --shared");
  warnIfLeft(name + ".wasm", "; delete it, or give each target its own -o");
}

Error compileCommand(CommandLine &line) {
  Loader loader(line);
  cl::opt<std::string> folder(
      line.flag("o DIR", "The folder to write to; by default the current one"),
      cl::init("."));
  cl::opt<std::string> name(line.flag(
      "name NAME", "The prefix of files and C names; by default MODEL's stem"));
  cl::opt<std::string> emit(line.flag(
      "emit LEVEL", "Write no files, and print the model as layers, scans,\n"
                    "stages, plan, vector, llvm or asm"));
  cl::opt<bool> shared(line.flag(
      "shared", "Also write libNAME.so, for a target that runs Linux"));
  cl::opt<std::string> depfile(
      line.flag("depfile FILE",
                "List the model and its external data, for Make or Ninja"));
  MemoryFlags memory(line);
  if (Error error = loader.parse(kCompileHelp))
    return error;
  if (Error error = memory.apply(loader.compileOptions))
    return error;

  if (name.getNumOccurrences()) {
    if (!isValidModelName(name))
      return usageError("'" + name + "' cannot be a model's name in C",
                        "try --name " + getDefaultModelName(name + ".onnx"));
    loader.compileOptions.name = name;
  }
  if (folder.empty())
    return usageError("-o needs a folder");
  if (depfile.getNumOccurrences() && depfile.empty())
    return usageError("--depfile needs a file");
  const Target &target = loader.compileOptions.target;
  if (shared && !llvm::Triple(target.triple).isOSLinux())
    return usageError("--shared needs a target that runs Linux, and " +
                      target.name + " does not");
  std::optional<Level> level;
  if (emit.getNumOccurrences()) {
    if (folder.getNumOccurrences() || shared)
      return usageError("--emit prints to standard output, and takes no " +
                        Twine(shared ? "--shared" : "-o"));
    if (memory.hasLimits() || !depfile.empty())
      return usageError("--emit makes no library, and so takes no --max-flash, "
                        "--max-ram or --depfile");
    if (Error error = parseLevel(emit).moveInto(level))
      return error;
  }

  if (Error error = loader.import())
    return error;
  if (level)
    return loader.print(*level, StringRef(emit).split(':').second,
                        llvm::outs());
  Expected<CompiledModel> model = loader.compile();
  if (!model)
    return model.takeError();
  if (Error error = memory.check(*model, loader.compileOptions, loader.path))
    return error;
  std::vector<OutputFile> files = listPackageFiles(*model, shared);
  if (!depfile.empty())
    if (Error error = makeDepfile(depfile, loader.modelFiles,
                                  getPathIn(folder, "lib" + model->name + ".a"))
                          .moveInto(files.emplace_back()))
      return error;
  if (Error error = loader.writeOutputs(folder, files))
    return error;
  warnOfFolder(folder, model->name, files);
  printSummary(*model, folder, shared, llvm::errs());
  return Error::success();
}

} // namespace rnnc
