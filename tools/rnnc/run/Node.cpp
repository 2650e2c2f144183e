// Runs a model's .wasm in Node, with Guest.mjs.

#include "codegen/package/Package.h"
#include "codegen/package/files/TemporaryFolder.h"
#include "tools/rnnc/run/Guest.h"
#include "tools/rnnc/run/Remote.h"

#include "llvm/TargetParser/Triple.h"

namespace rnnc {

constexpr Tool kNode{"node", "nodejs"};

namespace {
struct NodeRunner : RemoteRunner {
  using RemoteRunner::RemoteRunner;
  Error start(double timeoutSeconds) override;
  /// Node is a real home for this code, so its times count.
  std::string getEmulator() const override { return ""; }
};
} // namespace

Error NodeRunner::start(double timeoutSeconds) {
  name = "Node";
  std::vector<OutputFile> files = listWebFiles(model);
  files.push_back(OutputFile::of("rnnc-guest.mjs", kNodeGuestSource));
  // The guest has read its files by the time that it first answers.
  TemporaryFolder folder;
  if (Error error = folder.create(files))
    return error;

  // Without its first tier, V8 runs at once the code that it would settle on.
  std::vector<std::string> command{kNode.program.str(), "--no-liftoff",
                                   folder.getPath("rnnc-guest.mjs"),
                                   folder.getPath(model.name + ".wasm")};
  for (const std::string &symbol : getSymbols())
    command.push_back(symbol + "_" + model.fingerprint);
  return startGuest(command, timeoutSeconds);
}

const RunnerKind kNodeRunner{
    "in Node",
    [](const Target &target) { return llvm::Triple(target.triple).isWasm(); },
    [](const Target &target) { return requireTools(kNode, target.name); },
    makeRunner<NodeRunner>};

} // namespace rnnc
