// A place where compiled code runs: this process, or an emulator.

#ifndef RNNC_TOOLS_RNNC_RUN_RUNNER_H
#define RNNC_TOOLS_RNNC_RUN_RUNNER_H

#include "codegen/Compile.h"
#include "tools/rnnc/Errors.h"

namespace rnnc {

/// A pointer as the model's code sees it.
using Address = uint64_t;

/// A trace of more instructions would take minutes.
constexpr uint64_t kMostTracedInstructions = 100'000'000;

/// The work of one call on a microcontroller.
struct CallCount {
  uint64_t instructions = 0;
  /// An estimate, for a core whose timings are published.
  std::optional<uint64_t> cycles = {};
  /// The calls of the compiler's routines, if `instructions` leaves those out.
  uint64_t uncountedCalls = 0;
  /// The cycles, or else the instructions, of each of `CompiledModel::layers`
  /// up to the last that ran. Empty if the call could not be traced.
  std::vector<uint64_t> layers = {};
};

/// One model, loaded and ready for any number of calls. A runner offers only
/// memory and calls; `Call` lays the C interface's structs out in that memory.
class Runner {
public:
  /// `Run` is `NAME_step` in a model with state.
  enum class Entry : uint8_t {
    WorkspaceSize,
    OutputShapes,
    Reset,
    Run,
    Flush,
    BatchWorkspaceSize,
    StepBatch
  };
  static constexpr size_t kEntries = 7;

  /// The fields of `rnnc_context` that are the runner's to fill in.
  struct Context {
    Address threads = 0, weights = 0;
  };

  /// The model must outlive the runner.
  explicit Runner(const CompiledModel &model) : model(model) {}
  virtual ~Runner() = default;

  /// Loads the model. Another process may stay silent for `timeoutSeconds`.
  virtual Error start(double timeoutSeconds) = 0;

  /// Never null, even for no bytes. Each byte is set to `fill`.
  virtual Expected<Address> allocate(uint64_t bytes, char fill) = 0;
  virtual void release(Address block) = 0;
  virtual Error write(Address to, ArrayRef<char> bytes) = 0;
  virtual Error read(Address from, MutableArrayRef<char> bytes) = 0;

  /// Calls a function `times` times, and gives what the last call returned.
  /// Bits beyond the width of its result may be anything.
  virtual Expected<uint64_t> call(Entry entry, ArrayRef<Address> arguments,
                                  uint64_t times) = 0;
  virtual Context getContext() const { return {}; }
  /// How long the latest calls of `Entry::Run` took, from a runner that has
  /// copies of its own to leave out of that.
  virtual std::optional<double> getSeconds() const { return std::nullopt; }

  /// As in `QEMU's mps2-an386`; empty for real hardware.
  virtual std::string getEmulator() const { return ""; }
  /// Calls the entry once, if this runner can count its instructions.
  virtual Expected<std::optional<CallCount>>
  countInstructions(Entry entry, ArrayRef<Address> arguments) {
    return std::nullopt;
  }
  /// The most bytes of stack that any call has used, if that is measured.
  virtual std::optional<int64_t> getStackUsed() const { return std::nullopt; }

protected:
  /// The symbol of each entry. One that the model lacks has that of `Run`.
  std::array<std::string, kEntries> getSymbols() const;

  const CompiledModel &model;
};

constexpr double kDefaultTimeoutSeconds = 300;

/// A kind of runner. Each is one file, and one row in Runner.cpp.
struct RunnerKind {
  /// What `rnnc targets` says under "Runs here".
  StringLiteral label;
  bool (*accepts)(const Target &);
  /// Names any program that is missing. Null for a runner in this process.
  Error (*findTools)(const Target &);
  std::unique_ptr<Runner> (*make)(const CompiledModel &);
};

template <typename T>
std::unique_ptr<Runner> makeRunner(const CompiledModel &model) {
  return std::make_unique<T>(model);
}

extern const RunnerKind kGpuRunner, kInProcessRunner, kNodeRunner, kQemuRunner;
/// Takes a model only once it has been compiled with `Gpu::emulated`.
extern const RunnerKind kGpuEmulatorRunner;

/// The first kind that accepts the target, or null.
const RunnerKind *findRunner(const Target &target);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_RUN_RUNNER_H
