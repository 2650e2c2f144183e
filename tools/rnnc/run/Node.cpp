// Runs a model's .wasm in Node, with Guest.mjs.

#include "codegen/package/files/TemporaryFolder.h"
#include "codegen/package/web/WebPackage.h"
#include "tools/rnnc/run/Guest.h"
#include "tools/rnnc/run/Remote.h"

#include "llvm/TargetParser/Triple.h"

namespace rnnc {

constexpr Tool kNode{"node", "nodejs"};

namespace {
struct NodeRunner : RemoteRunner {
  using RemoteRunner::RemoteRunner;
  /// Node is a real home for this code, so its times count.
  std::string getEmulator() const override { return ""; }
};
} // namespace

static Expected<std::unique_ptr<Runner>>
startInNode(const CompiledModel &model, const RunOptions &options) {
  // The guest has read both files by the time that it first answers.
  TemporaryFolder folder;
  if (Error error = folder.create())
    return error;
  if (Error error = writeFiles(folder.getPath(), listWebFiles(model)))
    return error;
  if (Error error = folder.write("rnnc-guest.mjs", kNodeGuestSource))
    return error;

  // Without its first tier, V8 runs at once the code that it would settle on.
  std::vector<std::string> command{kNode.program.str(), "--no-liftoff",
                                   folder.getPath("rnnc-guest.mjs"),
                                   folder.getPath(model.name + ".wasm")};
  using Entry = Runner::Entry;
  for (const Entry entry :
       {Entry::WorkspaceSize, Entry::OutputShapes, Entry::Reset, Entry::Run})
    command.push_back(getSymbol(model, entry) + "_" + model.fingerprint);
  auto runner = std::make_unique<NodeRunner>(model, "Node");
  if (Error error = runner->start(command, options))
    return error;
  return runner;
}

const RunnerKind &getNodeRunner() {
  static const RunnerKind kind{
      "in Node",
      [](const Target &target) { return llvm::Triple(target.triple).isWasm(); },
      [](const Target &target) { return requireTools(kNode, target.name); },
      startInNode};
  return kind;
}

} // namespace rnnc
