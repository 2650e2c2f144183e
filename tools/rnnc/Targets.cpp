// rnnc targets

#include "tools/rnnc/CommandLine.h"
#include "tools/rnnc/run/Runner.h"

#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

constexpr StringLiteral kTargetsHelp = R"(
Usage: rnnc targets

Lists what --target takes. run, verify and bench need a target that runs here.
)";

static StringRef getRunnerLabel(const Target &target) {
  const RunnerKind *kind = findRunner(target);
  return kind ? kind->label : StringLiteral("no");
}

Error targetsCommand(CommandLine &line) {
  if (Error error = line.parse(kTargetsHelp))
    return error;
  const char *row = "{0,-14} {1,5}  {2,-9}  {3}\n";
  llvm::outs() << llvm::formatv(row, "Target", "Lanes", "Runs here", "For");
  for (const Target &target : getNamedTargets())
    llvm::outs() << llvm::formatv(row, target.name, target.lanes,
                                  getRunnerLabel(target), target.summary);
  llvm::outs()
      << "\n--target also takes LLVM's names of CPUs and triples, such as "
         "znver3,\ncortex-a76 or riscv64-linux-gnu.\n";
  return Error::success();
}

} // namespace rnnc
