// The rnnc command.

#include "codegen/package/files/Interrupts.h"
#include "frontend/Formats.h"
#include "tools/rnnc/CommandLine.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/Signals.h"

#include <csignal>

using namespace rnnc;

namespace {
struct Command {
  StringLiteral name, summary;
  Error (*run)(CommandLine &);
};
} // namespace

constexpr Command kCommands[] = {
    {"inspect", "Explain a model, and suggest how to compile it",
     inspectCommand},
    {"compile", "Make a C header and a static library", compileCommand},
    {"verify", "Check the compiled code's numbers", verifyCommand},
    {"run", "Run the compiled code on tensors in files", runCommand},
    {"bench", "Time a call", benchCommand},
    {"report", "Show time, memory and accuracy by layer, as a web page",
     reportCommand},
    {"weights", "Write new weights for a compiled model", weightsCommand},
    {"targets", "List the machines to compile for", targetsCommand},
    {"operators", "List the ONNX operators that can be imported",
     operatorsCommand},
};

constexpr StringLiteral kUsage =
    R"(rnnc compiles a recurrent network into a C header and a static library.
A model is a file of ONNX, TFLite, Neural Amp Modeler, RTNeural or AIDA-X.

Usage: rnnc COMMAND [FLAG...]

Commands:
{0}
A first try:
  rnnc inspect model.onnx
  rnnc verify model.onnx
  rnnc compile model.onnx -o out && cc app.c -Iout out/libmodel.a

'rnnc COMMAND --help' says more, and 'rnnc --version' gives the version.
Exit status: 0 done, 1 the model or data is refused or differs, 2 the command
line is wrong.
)";

static void printUsage(raw_ostream &os) {
  std::string list;
  for (const Command &command : kCommands)
    list += llvm::formatv("  {0,-10} {1}\n", command.name, command.summary);
  os << llvm::formatv(kUsage.data(), list);
}

static Error dispatch(SmallVector<const char *> arguments) {
  if (arguments.size() < 2) {
    printUsage(llvm::errs());
    return alreadyReported(ExitStatus::Usage);
  }
  if (StringRef(arguments[1]) == "help" && arguments.size() > 2)
    arguments = {arguments[0], arguments[2], "--help"};

  const StringRef name = arguments[1];
  if (llvm::is_contained({"help", "-h", "-help", "--help"}, name)) {
    printUsage(llvm::outs());
    return Error::success();
  }
  if (name == "--version") {
    llvm::outs() << "rnnc " RNNC_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";
    return Error::success();
  }
  SmallVector<StringRef> names;
  for (const Command &command : kCommands) {
    if (name == command.name) {
      CommandLine line(arguments);
      return command.run(line);
    }
    names.push_back(command.name);
  }
  std::string note = suggestName(name, "commands", names);
  if (name.ends_with_insensitive(".onnx") || findFormatReader(name))
    note = "try: rnnc compile " + spellArgument(name);
  if (name.starts_with("-") && !findNearestName(name, names))
    note = "the command comes before its flags; see 'rnnc --help'";
  return usageError("there is no command '" + name + "'", note);
}

/// Whatever is too large for the machine ends here. Nothing may be allocated.
static void refuseForLackOfMemory(void *, const char *reason, bool) {
  llvm::errs() << "rnnc: error: out of memory: " << reason
               << "\n  note: the model or its extents are too large for this "
                  "machine, or for the limits of this process\n";
  // These remove the files that are half written.
  llvm::sys::RunInterruptHandlers();
  std::_Exit(static_cast<int>(ExitStatus::Refused));
}

int main(int argc, const char **argv) {
  std::optional<llvm::InitLLVM> init;
  {
    // The guard undoes LLVM's handlers of interrupts, which report some as
    // crashes, and act on those that `nohup` has turned off.
    const InterruptGuard guard;
    init.emplace(argc, argv);
  }
  // A file that outgrows its limit is then an error of the write.
  std::signal(SIGXFSZ, SIG_IGN);
  llvm::install_bad_alloc_error_handler(refuseForLackOfMemory);
  llvm::setBugReportMsg(
      "rnnc: internal error. This is a fault in rnnc, and not "
      "in the model; please report it with the text below.\n");
  return static_cast<int>(report(dispatch({argv, argv + argc})));
}
